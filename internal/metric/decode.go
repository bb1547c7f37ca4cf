package metric

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Draft is a request of the right shape whose values are not yet validated.
type Draft struct {
	// Unknown names a member of the request that we do not know. It is empty if there is none.
	Unknown string
	// Extended says that the request uses something that we have and Insight does not.
	Extended bool

	policy     Policy
	entityType EntityType
	ids        []string
	all        bool
	period     Span
	compareTo  *Span
	metrics    []draftMetric
}

type draftMetric struct {
	key     string
	filters []Filter
	views   []draftView
	raw     jsontext.Value
}

// Decode reads a request body. Its error wraps ErrMalformed or ErrShape. Without an upstream, an unknown member is a *Violation.
func Decode(body []byte, policy Policy) (*Draft, error) {
	text, err := Text(body)
	if err == nil {
		err = checkSyntax(text)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	var d decoder
	draft := d.request(text, policy)
	// This comes first, since a mistyped member also leaves the one that was meant missing.
	if violation := d.refuseUnknown(); violation != nil && !policy.Relayed {
		return nil, violation
	}
	if d.err != nil {
		return nil, d.err
	}
	draft.Unknown = d.firstUnknown()
	if len(text) != len(body) {
		draft.Unknown = "byte_order_mark"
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

// firstUnknown names a member that no step of the decoding took.
func (d *decoder) firstUnknown() string {
	for _, o := range d.objects {
		if len(o.members) > 0 {
			return cmp.Or(slices.Min(slices.Collect(maps.Keys(o.members))), `""`)
		}
	}
	return ""
}

// refuseUnknown returns nil if every member was taken, but for those that are null and so ask for nothing.
func (d *decoder) refuseUnknown() *Violation {
	for _, o := range d.objects {
		for _, name := range slices.Sorted(maps.Keys(o.members)) {
			if o.members[name].Kind() == 'n' {
				continue
			}
			subject := cmp.Or(o.kind, "this object")
			return Invalid(fmt.Sprintf("%s%.64s", o.path, name), "%s takes no member %.64q; the nearest that it takes is %q, of: %s",
				subject, name, Nearest(name, o.known), strings.Join(o.known, ", "))
		}
	}
	return nil
}

func (d *decoder) request(body jsontext.Value, policy Policy) *Draft {
	root := d.object("", body)
	entity := d.object("entity.", required[jsontext.Value](root, "entity", "an object"))
	draft := &Draft{
		policy:     policy,
		entityType: required[EntityType](entity, "type", "a string"),
		period:     d.span("period.", required[jsontext.Value](root, "period", "an object")),
	}
	hasInstants := strings.Contains(draft.period.From+draft.period.To, ":")
	draft.Extended = hasInstants
	draft.decodeEntities(entity)
	if raw := optional[jsontext.Value](root, "compare_to", "an object"); raw != nil {
		draft.compareTo = new(d.span("compare_to.", *raw))
	}
	for _, raw := range root.list("metrics", true, MaxMetrics) {
		m := d.metric(raw, policy)
		draft.metrics = append(draft.metrics, m)
		draft.Extended = draft.Extended || slices.ContainsFunc(m.views, draftView.extended)
	}
	return draft
}

func (d *Draft) decodeEntities(entity *object) {
	switch {
	case d.entityType == Tenant:
		if _, present := entity.take("ids"); present {
			entity.fail("ids", "is not a member of this entity")
		}
	case d.policy.Relayed:
		d.ids = entity.strings("ids", d.entityType == Person)
	default:
		all := optional[bool](entity, "all", "true or false")
		d.all = all != nil && *all
		d.ids = entity.ids("ids", d.entityType == Person && !d.all)
	}
	if d.policy.Relayed {
		for name := range entity.members {
			entity.fail(name, "is not a member of this entity")
		}
	}
}

func (d *decoder) span(path string, raw jsontext.Value) Span {
	o := d.object(path, raw)
	return Span{From: required[string](o, "from", "a string"), To: required[string](o, "to", "a string")}
}

func (d *decoder) metric(raw jsontext.Value, policy Policy) draftMetric {
	o := d.object("metrics.", raw)
	m := draftMetric{key: required[string](o, "metric_key", "a string"), raw: raw}
	for _, raw := range o.list("filters", false, maxFilters) {
		filter := d.object("metrics.filters.", raw)
		m.filters = append(m.filters, Filter{
			Dimension: required[string](filter, "dimension", "a string"),
			Values:    filter.strings("values", true),
		})
	}
	for _, raw := range o.list("views", true, maxViews) {
		m.views = append(m.views, d.view(raw, policy))
	}
	return m
}
