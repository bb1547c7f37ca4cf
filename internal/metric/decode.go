package metric

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Draft is a request of the right shape whose values are not yet validated.
type Draft struct {
	// Unknown says that the request has members that the contract does not name, or a byte-order mark.
	Unknown bool
	// Extended says that it uses something that we have and Insight does not.
	Extended bool

	entityType EntityType
	ids        []string
	period     Span
	metrics    []draftMetric
}

type draftMetric struct {
	key     string
	filters []Filter
	views   []draftView
	raw     jsontext.Value
}

type draftView struct {
	kind       Kind
	cohortKey  *string
	bucket     Bucket
	dimensions []string
	limit      *draftLimit
	quantiles  *[]*float64
	count      uint64
	lowest     bool
	page       *draftPage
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

// Decode reads a request body. Its error wraps ErrMalformed or ErrShape.
func Decode(body []byte) (*Draft, error) {
	sent := len(body)
	body, err := Text(body)
	if err == nil {
		err = checkSyntax(body)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	var d decoder
	draft := d.request(body)
	if d.err != nil {
		return nil, d.err
	}
	draft.Unknown = len(body) != sent
	for _, o := range d.objects {
		draft.Unknown = draft.Unknown || len(o.members) > 0
	}
	return draft, nil
}

// Text returns a file's content as UTF-8 without a byte-order mark.
func Text(content []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	return text, err
}

func checkSyntax(body []byte) error {
	tokens := jsontext.NewDecoder(bytes.NewBuffer(body), jsontext.AllowDuplicateNames(true))
	for {
		if _, err := tokens.ReadToken(); err != nil {
			return err
		}
		if tokens.StackDepth() > maxDepth {
			return fmt.Errorf("it nests deeper than the limit of %d levels", maxDepth)
		}
		if tokens.StackDepth() > 0 {
			continue
		}
		if _, err := tokens.ReadToken(); !errors.Is(err, io.EOF) {
			return errors.New("text follows the request")
		}
		return nil
	}
}

func (d *decoder) request(body jsontext.Value) *Draft {
	root := d.object("", body)
	entity := d.object("entity.", required[jsontext.Value](root, "entity", "an object"))
	period := d.object("period.", required[jsontext.Value](root, "period", "an object"))
	draft := &Draft{
		entityType: required[EntityType](entity, "type", "a string"),
		period:     Span{From: required[string](period, "from", "a string"), To: required[string](period, "to", "a string")},
	}
	draft.Extended = strings.Contains(draft.period.From+draft.period.To, ":")
	if draft.entityType != Tenant {
		draft.ids = entity.strings("ids", draft.entityType == Person)
	}
	for name := range entity.members {
		entity.fail(name, "is not a member of this entity")
	}
	for _, raw := range root.list("metrics", true, maxMetrics) {
		o := d.object("metrics.", raw)
		m := draftMetric{key: required[string](o, "metric_key", "a string"), raw: raw}
		for _, raw := range o.list("filters", false, maxFilters) {
			f := d.object("metrics.filters.", raw)
			m.filters = append(m.filters, Filter{required[string](f, "dimension", "a string"), f.strings("values", true)})
		}
		for _, raw := range o.list("views", true, maxViews) {
			v := d.view(d.object("metrics.views.", raw))
			m.views = append(m.views, v)
			draft.Extended = draft.Extended || v.kind == TopView || v.quantiles != nil || v.page != nil || v.bucket.Fine() || v.bucket == auto
		}
		draft.metrics = append(draft.metrics, m)
	}
	return draft
}

func (d *decoder) view(o object) draftView {
	v := draftView{kind: required[Kind](o, "view", "a string")}
	switch v.kind {
	case PeriodView, HistogramView:
	case PeerView:
		v.cohortKey = optional[string](o, "cohort_key", "a string")
		v.quantiles = optional[[]*float64](o, "quantiles", "an array of numbers")
	case TopView:
		v.count = required[uint64](o, "count", "a whole number")
		if order := optional[string](o, "order", "a string"); order != nil {
			if v.lowest = *order == "lowest"; !v.lowest && *order != "highest" {
				o.fail("order", "must be highest or lowest")
			}
		}
	case BreakdownView:
		v.dimensions, v.page = o.strings("dimensions", true), d.page(o)
	case TimeseriesView:
		v.bucket, v.dimensions, v.page = Day, o.strings("dimensions", false), d.page(o)
		if bucket := optional[Bucket](o, "bucket", "a string"); bucket != nil {
			v.bucket = *bucket
		}
		if v.bucket != auto && !slices.Contains(finestFirst, v.bucket) {
			o.fail("bucket", "must be minute, five_minutes, hour, day, week, month or auto")
		}
		if raw := optional[jsontext.Value](o, "group_limit", "an object"); raw != nil {
			limit := d.object("metrics.views.group_limit.", *raw)
			v.limit = &draftLimit{
				count:     required[uint64](limit, "count", "a whole number"),
				rankBy:    optional[string](limit, "rank_by_metric", "a string"),
				remainder: required[bool](limit, "include_remainder", "true or false"),
			}
		}
	default:
		o.fail("view", "must be period, peer, timeseries, breakdown, histogram or top")
	}
	return v
}

func (d *decoder) page(view object) *draftPage {
	raw := optional[jsontext.Value](view, "page", "an object")
	if raw == nil {
		return nil
	}
	o := d.object("metrics.views.page.", *raw)
	return &draftPage{required[uint64](o, "size", "a whole number"), optional[string](o, "cursor", "a string")}
}
