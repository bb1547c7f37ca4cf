package metric

// Rebind returns a copy of a view that was validated against an earlier catalog, with the metrics of
// this one. It returns false if this one would refuse the view.
func (c *Catalog) Rebind(old *View, policy Policy) (*View, bool) {
	m := c.Metrics[old.Metric.Key]
	if m == nil {
		return nil, false
	}
	draft := draftView{kind: old.Kind, bucket: old.Bucket, dimensions: old.Dimensions, cohortKey: old.Relay.CohortKey, withParts: old.WithParts}
	if old.Limit != nil {
		if c.Metrics[old.Limit.RankBy.Key] == nil {
			return nil, false
		}
		draft.limit = &draftLimit{count: uint64(old.Limit.Count), rankBy: &old.Limit.RankBy.Key, remainder: old.Limit.Remainder}
	}
	view := old.As(old.Kind)
	view.Metric = m
	view.Top = old.Top
	view.Quantiles = old.Quantiles
	return view, m.measures(view.EntityType()) && view.fill(draft, c, policy) == nil
}
