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
		if m.Computation.Aggregate != Median {
			return Invalid("metrics.views", "metric %s has no histogram, because it is not a median", m.Key)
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
