package metric

import "slices"

// fill completes a view that has only what all of its metric's views share.
func (v *View) fill(d draftView, catalog *Catalog, policy Policy) error {
	m := v.Metric
	v.Kind = d.kind
	v.Bucket = d.bucket
	v.Relay.Name = d.name
	v.Relay.Raw = d.raw
	for _, text := range d.dimensions {
		dimension, err := m.dimension("metrics.views.dimensions", text, v.Dimensions)
		if err != nil {
			return err
		}
		v.Dimensions = append(v.Dimensions, dimension)
	}
	switch v.Kind {
	case PeerView:
		return v.fillCohort(d.cohortKey, policy)
	case BreakdownView, RollupView:
		isTotal := v.Kind == RollupView && !policy.Relayed
		if len(v.Dimensions) == 0 && !isTotal {
			return Invalid("metrics.views.dimensions", "a %s needs a dimension", v.Kind)
		}
	case HistogramView:
		if m.Defined() && !m.Computation.HasHistogram() {
			return Invalid("metrics.views", "metric %s has no histogram, because it is a %s", m.Key, m.Computation.Aggregate)
		}
	}
	if d.withParts && m.Computation.Aggregate != Ratio {
		return Invalid("metrics.views.include_parts", "metric %s has no numerator and denominator, because it is no ratio", m.Key)
	}
	v.WithParts = d.withParts
	if d.limit != nil {
		return v.fillLimit(*d.limit, catalog)
	}
	return nil
}

func (v *View) fillCohort(named *string, policy Policy) error {
	m := v.Metric
	if !m.Defined() {
		if named != nil && len(*named) > maxFilterBytes {
			return Invalid("metrics.views.cohort_key", "a cohort key takes at most %d bytes", maxFilterBytes)
		}
		v.Relay.CohortKey = named
		return nil
	}
	namesAnother := named != nil && fold(*named) != m.CohortKey
	if m.CohortKey == "" || namesAnother {
		return Invalid("metrics.views.cohort_key", "metric %s does not declare that cohort", m.Key)
	}
	if !policy.TenantPeers {
		v.CohortKey = m.CohortKey
	}
	return nil
}

func (v *View) fillLimit(d draftLimit, catalog *Catalog) error {
	if len(v.Dimensions) == 0 {
		return Invalid("metrics.views.group_limit", "a group limit needs a dimension")
	}
	if d.count < 1 || d.count > maxGroups {
		return Invalid("metrics.views.group_limit.count", "the count must be 1 to %d", maxGroups)
	}
	rankBy := v.Metric
	if d.rankBy != nil {
		rankBy = catalog.Metrics[fold(*d.rankBy)]
	}
	if !rankBy.measures(v.EntityType()) {
		return Invalid(rankingField, "metric %s measures a %s", rankBy.Key, rankBy.EntityType)
	}
	needed := slices.Clone(v.Dimensions)
	for _, filter := range v.Filters {
		needed = append(needed, filter.Dimension)
	}
	for _, dimension := range needed {
		if _, err := rankBy.dimension(rankingField, dimension, nil); err != nil {
			return err
		}
	}
	v.Limit = &GroupLimit{Count: int(d.count), RankBy: rankBy, Remainder: d.remainder}
	return nil
}

// fillExtensions takes what Insight does not have.
func (v *View) fillExtensions(d draftView, entities int) error {
	v.Top = d.top
	if v.Kind == TopView && (v.Top.Count < 1 || v.Top.Count > MaxEntities) {
		return Invalid("metrics.views.count", "the count must be 1 to %d", MaxEntities)
	}
	if d.quantiles != nil {
		if err := v.fillQuantiles(*d.quantiles); err != nil {
			return err
		}
	}
	if d.page != nil {
		if err := v.fillPage(*d.page, entities); err != nil {
			return err
		}
	}
	if v.Bucket == auto {
		// Every page must have the same bucket, so there the data gets no say.
		v.Auto = v.Page == nil
		v.Bucket = Minute
		for v.Bucket != Month && (v.ProjectedRows(entities) > MaxRows || !v.canFit(entities)) {
			v.Bucket = v.Bucket.Coarser()
		}
	}
	return nil
}

func (v *View) fillQuantiles(levels []*float64) error {
	outOfRange := func(level *float64) bool { return level == nil || *level < 0 || *level > 1 }
	if len(levels) > maxQuantiles || slices.ContainsFunc(levels, outOfRange) {
		return Invalid("metrics.views.quantiles", "it takes at most %d levels, each from 0 to 1", maxQuantiles)
	}
	for _, level := range levels {
		v.Quantiles = append(v.Quantiles, *level)
	}
	return nil
}

func (v *View) fillPage(d draftPage, entities int) error {
	if d.size < 1 || d.size > MaxRows {
		return Invalid("metrics.views.page.size", "the size must be 1 to %d", MaxRows)
	}
	v.Page = &Page{Size: int(d.size)}
	if d.cursor == nil {
		return nil
	}
	cursor, ok := parseCursor(*d.cursor)
	if !ok || cursor.Offset == 0 || int(cursor.Offset) >= entities {
		return Invalid("metrics.views.page.cursor", "not a cursor of this request")
	}
	v.Page.Cursor = cursor
	return nil
}

// canFit reports whether the view may stay within its limit of rows, as far as is known before computing.
func (v *View) canFit(entities int) bool {
	if v.Page != nil {
		return v.SeriesRows() <= v.Page.Size
	}
	return v.ProjectedRows(entities) <= MaxRows
}
