package metric

import "slices"

func (v *View) fill(d draftView, catalog *Catalog, policy Policy) error {
	m := v.Metric
	for _, text := range d.dimensions {
		dimension, err := m.dimension("metrics.views.dimensions", text, v.Dimensions)
		if err != nil {
			return err
		}
		v.Dimensions = append(v.Dimensions, dimension)
	}
	switch v.Kind {
	case PeerView:
		if m.CohortKey == "" || d.cohortKey != nil && fold(*d.cohortKey) != m.CohortKey {
			return Invalid("metrics.views.cohort_key", "metric %s does not declare that cohort", m.Key)
		}
		if !policy.TenantPeers {
			v.CohortKey = m.CohortKey
		}
	case BreakdownView:
		if len(v.Dimensions) == 0 {
			return Invalid("metrics.views.dimensions", "a breakdown needs a dimension")
		}
	case HistogramView:
		if !m.Computation.HasHistogram() {
			return Invalid("metrics.views", "metric %s has no histogram, because it is a %s", m.Key, m.Computation.Aggregate)
		}
	case TimeseriesView:
		v.Bucket = d.bucket
		if d.limit != nil {
			return v.fillLimit(*d.limit, catalog)
		}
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
	if rankBy.EntityType != v.Metric.EntityType {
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
	if v.Kind == TopView && (v.Top.Count < 1 || v.Top.Count > maxEntities) {
		return Invalid("metrics.views.count", "the count must be 1 to %d", maxEntities)
	}
	if d.quantiles != nil {
		for _, level := range *d.quantiles {
			if level == nil || *level < 0 || *level > 1 || len(v.Quantiles) == maxQuantiles {
				return Invalid("metrics.views.quantiles", "it takes at most %d levels, each from 0 to 1", maxQuantiles)
			}
			v.Quantiles = append(v.Quantiles, *level)
		}
	}
	if d.page != nil {
		if d.page.size < 1 || d.page.size > MaxRows {
			return Invalid("metrics.views.page.size", "the size must be 1 to %d", MaxRows)
		}
		v.Page = &Page{Size: int(d.page.size)}
		if d.page.cursor != nil {
			var ok bool
			if v.Page.Cursor, ok = parseCursor(*d.page.cursor); !ok || v.Page.Cursor.Offset == 0 || int(v.Page.Cursor.Offset) >= entities {
				return Invalid("metrics.views.page.cursor", "not a cursor of this request")
			}
		}
	}
	if v.Bucket == auto {
		// Every page must have the same bucket, so there the data gets no say.
		v.Bucket, v.Auto = Minute, v.Page == nil
		for v.Bucket != Month && (v.ProjectedRows(entities) > MaxRows || v.Page != nil && v.SeriesRows() > v.Page.Size) {
			v.Bucket = v.Bucket.Coarser()
		}
	}
	return nil
}
