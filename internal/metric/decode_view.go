package metric

import (
	"encoding/json/jsontext"
	"slices"
)

type draftView struct {
	kind       Kind
	cohortKey  *string
	bucket     Bucket
	dimensions []string
	limit      *draftLimit
	quantiles  *[]*float64
	top        Top
	page       *draftPage
	withParts  bool

	// These two are set for an UnknownView.
	name string
	raw  jsontext.Value
}

type draftPage struct {
	size   uint64
	cursor *string
}

type draftLimit struct {
	count     uint64
	rankBy    *string
	remainder bool
}

func (v draftView) extended() bool {
	ownBucket := v.bucket.Fine() || v.bucket == auto
	return ownBucket || v.kind == TopView || v.quantiles != nil || v.page != nil || v.withParts
}

func (d *decoder) view(raw jsontext.Value, policy Policy) draftView {
	o := d.object("metrics.views.", raw)
	v := draftView{kind: required[Kind](o, "view", "a string")}
	o.kind = "a " + string(v.kind) + " view"
	switch {
	case v.kind == PeriodView:
	case v.kind == HistogramView:
		v.dimensions = o.strings("dimensions", false)
	case v.kind == PeerView:
		v.cohortKey = optional[string](o, "cohort_key", "a string")
		v.quantiles = optional[[]*float64](o, "quantiles", "an array of numbers")
	case v.kind == TopView:
		v.top = decodeTop(o)
	case v.kind == BreakdownView:
		v.dimensions = o.strings("dimensions", true)
		v.page = d.page(o)
	case v.kind == TimeseriesView:
		v.dimensions = o.strings("dimensions", false)
		v.page = d.page(o)
		v.bucket = decodeBucket(o)
		v.limit = d.groupLimit(o)
		parts := optional[bool](o, "include_parts", "true or false")
		v.withParts = parts != nil && *parts
	case v.kind == RollupView:
		v.dimensions = o.strings("dimensions", false)
		v.limit = d.groupLimit(o)
	case !policy.Relayed:
		// Which members it takes cannot be known, unless it has no kind because "view" itself is mistyped.
		if v.kind != "" {
			clear(o.members)
		}
		o.kind = "a view"
		o.fail("view", "must be period, peer, timeseries, breakdown, histogram, rollup or top")
	default:
		clear(o.members) // they are the upstream's to judge, and go to it with the view
		return draftView{kind: UnknownView, name: string(v.kind), raw: raw}
	}
	return v
}

func decodeTop(view *object) Top {
	count := required[uint64](view, "count", "a whole number")
	top := Top{Count: int(min(count, MaxEntities+1))}
	order := optional[string](view, "order", "a string")
	switch {
	case order == nil || *order == "highest":
	case *order == "lowest":
		top.Lowest = true
	default:
		view.fail("order", "must be highest or lowest")
	}
	return top
}

func decodeBucket(view *object) Bucket {
	bucket := optional[Bucket](view, "bucket", "a string")
	if bucket == nil {
		return Day
	}
	if *bucket != auto && !slices.Contains(finestFirst, *bucket) {
		view.fail("bucket", "must be minute, five_minutes, hour, day, week, month or auto")
	}
	return *bucket
}

func (d *decoder) groupLimit(view *object) *draftLimit {
	raw := optional[jsontext.Value](view, "group_limit", "an object")
	if raw == nil {
		return nil
	}
	o := d.object("metrics.views.group_limit.", *raw)
	return &draftLimit{
		count:     required[uint64](o, "count", "a whole number"),
		rankBy:    optional[string](o, "rank_by_metric", "a string"),
		remainder: required[bool](o, "include_remainder", "true or false"),
	}
}

func (d *decoder) page(view *object) *draftPage {
	raw := optional[jsontext.Value](view, "page", "an object")
	if raw == nil {
		return nil
	}
	o := d.object("metrics.views.page.", *raw)
	return &draftPage{
		size:   required[uint64](o, "size", "a whole number"),
		cursor: optional[string](o, "cursor", "a string"),
	}
}
