package metric

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Draft is a request of the right shape whose values are not yet validated.
type Draft struct {
	// Unknown says that the request has members that the contract does not name.
	Unknown bool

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
}

type draftLimit struct {
	count     uint64
	rankBy    *string
	remainder bool
}

// Decode reads a request body. Its error wraps ErrMalformed or ErrShape.
func Decode(body []byte) (*Draft, error) {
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

// decoder takes members out of objects, so that what is left is unknown. It keeps the first error.
type decoder struct {
	objects []object
	err     error
}

type object struct {
	*decoder
	path    string
	members map[string]jsontext.Value
}

func (d *decoder) request(body jsontext.Value) *Draft {
	root := d.object("", body)
	entity := d.object("entity.", required[jsontext.Value](root, "entity", "an object"))
	period := d.object("period.", required[jsontext.Value](root, "period", "an object"))
	draft := &Draft{
		entityType: required[EntityType](entity, "type", "a string"),
		period:     Span{From: required[string](period, "from", "a string"), To: required[string](period, "to", "a string")},
	}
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
		for _, raw := range o.list("views", true, maxMetrics) {
			m.views = append(m.views, d.view(d.object("metrics.views.", raw)))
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
	case BreakdownView:
		v.dimensions = o.strings("dimensions", true)
	case TimeseriesView:
		v.bucket, v.dimensions = Day, o.strings("dimensions", false)
		if bucket := optional[Bucket](o, "bucket", "a string"); bucket != nil {
			v.bucket = *bucket
		}
		if v.bucket != Month && bucketLengths[v.bucket] == 0 {
			o.fail("bucket", "must be day, week or month")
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
		o.fail("view", "must be period, peer, timeseries, breakdown or histogram")
	}
	return v
}

func (d *decoder) object(path string, raw jsontext.Value) object {
	o := object{decoder: d, path: path}
	if raw.Kind() != '{' || json.Unmarshal(raw, &o.members) != nil {
		o.fail("*", "must be an object that names each member once")
	}
	d.objects = append(d.objects, o)
	return o
}

func (o object) fail(name, problem string) {
	if o.err == nil {
		o.err = fmt.Errorf("%w: %s%.64s %s", ErrShape, o.path, name, problem)
	}
}

// optional takes a member that may be absent or null.
func optional[T any](o object, name, want string) *T {
	raw, ok := o.members[name]
	delete(o.members, name)
	var value *T
	if ok && json.Unmarshal(raw, &value) != nil {
		o.fail(name, "must be "+want)
	}
	return value
}

func required[T any](o object, name, want string) (value T) {
	if found := optional[T](o, name, want); found != nil {
		return *found
	}
	o.fail(name, "is required and must be "+want)
	return value
}

// list takes an array. It keeps one item more than limit, which is enough for
// validation to refuse it and spares the work of decoding the rest.
func (o object) list(name string, isRequired bool, limit int) []jsontext.Value {
	raw, present := o.members[name]
	delete(o.members, name)
	if !present && !isRequired {
		return nil
	}
	if raw.Kind() != '[' {
		o.fail(name, "must be an array")
		return nil
	}
	var items []jsontext.Value
	tokens := jsontext.NewDecoder(bytes.NewBuffer(raw))
	_, err := tokens.ReadToken()
	for err == nil && tokens.PeekKind() != ']' && len(items) <= limit {
		var item jsontext.Value
		item, err = tokens.ReadValue()
		items = append(items, slices.Clone(item))
	}
	if err != nil {
		o.fail(name, "must be an array")
	}
	return items
}

func (o object) strings(name string, isRequired bool) []string {
	items := o.list(name, isRequired, maxEntities)
	texts := make([]string, len(items))
	for i, item := range items {
		text, err := jsontext.AppendUnquote(nil, item)
		if err != nil {
			o.fail(name, "must hold strings")
		}
		texts[i] = string(text)
	}
	return texts
}
