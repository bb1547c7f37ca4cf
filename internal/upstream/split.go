package upstream

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/metric"
)

// The upstream's reply as JSON spells it. Each Rest holds the members that we do not know.
type (
	replyJSON struct {
		Metrics  []jsontext.Value `json:"metrics"`
		Absences jsontext.Value   `json:"absence_context"`
		Rest     jsontext.Value   `json:",embed"`
	}
	resultJSON struct {
		Key string `json:"metric_key"`
		labelsJSON
		computationJSON
		Views     []jsontext.Value `json:"views"`
		Selection struct {
			Key     string          `json:"metric_key"`
			Entity  metric.Entity   `json:"entity"`
			Period  metric.Span     `json:"period"`
			Filters []metric.Filter `json:"filters"`
			Rest    jsontext.Value  `json:",embed"`
		} `json:"selection"`
		Rest jsontext.Value `json:",embed"`
	}
	// labelsJSON is metric.Labels as they were sent, where null differs from absent.
	labelsJSON struct {
		Label       jsontext.Value `json:"label,omitzero"`
		ShortLabel  jsontext.Value `json:"short_label,omitzero"`
		Description jsontext.Value `json:"description,omitzero"`
		Explanation jsontext.Value `json:"explanation,omitzero"`
		Unit        jsontext.Value `json:"unit,omitzero"`
		Format      jsontext.Value `json:"format,omitzero"`
		Direction   jsontext.Value `json:"direction,omitzero"`
		Drilldown   jsontext.Value `json:"drilldown,omitempty"`
	}
	computationJSON struct {
		Aggregate metric.Aggregate `json:"computation,omitzero"`
		Scale     jsontext.Value   `json:"scale,omitzero"`
		Level     jsontext.Value   `json:"level,omitzero"`
		Q         jsontext.Value   `json:"q,omitzero"`
	}
)

// reply is an upstream's reply, cut into a part for each view that was asked.
type reply struct {
	parts    map[*metric.View]*part
	absences *part
	// private says that none of it may be stored.
	private bool
}

// part is one view's share of a reply.
type part struct {
	whole     jsontext.Value
	entities  map[string]entityRows // empty if the view is pooled, opaque or failed
	envelope  fragment.Envelope
	aggregate metric.Aggregate
	// others holds the view's members that we do not know.
	others jsontext.Value

	// failure is the kind of whole if that is an error or not_ready view.
	failure metric.Kind
	// doubtful says that the part may stand for a failure, and expires when to stop trusting one that may.
	doubtful bool
	expires  time.Time
}

func (p *part) failed() bool { return p.failure != "" }

func (r *reply) partFor(view *metric.View) *part {
	if view.Kind == metric.AbsenceView {
		return r.absences
	}
	return r.parts[view]
}

// computed returns the views that we know and that did not fail, with their metric's aggregate.
func (r *reply) computed() map[*metric.View]metric.Aggregate {
	views := make(map[*metric.View]metric.Aggregate, len(r.parts))
	for view, p := range r.parts {
		if !view.Opaque() && !p.failed() {
			views[view] = p.aggregate
		}
	}
	return views
}

// split checks that a response holds exactly what was asked, and cuts it up. Its error wraps fragment.ErrOddReply.
// It never quotes the reply, which is people's data.
func split(response Response, request *metric.Request, hasAbsences bool) (*reply, error) {
	r, err := splitBody(response.Body, request, hasAbsences)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", fragment.ErrOddReply, err)
	}
	control := strings.ToLower(strings.Join(response.Header["Cache-Control"], ","))
	for _, directive := range []string{"no-store", "private", "no-cache"} {
		r.private = r.private || strings.Contains(control, directive)
	}
	return r, nil
}

func splitBody(body []byte, request *metric.Request, hasAbsences bool) (*reply, error) {
	var spelled replyJSON
	if json.Unmarshal(body, &spelled) != nil {
		return nil, errors.New("it is not a metric-results document")
	}
	if len(spelled.Metrics) != len(request.Metrics) {
		return nil, errors.New("it has another number of metrics")
	}
	r := &reply{parts: map[*metric.View]*part{}}
	if spelled.Absences != nil && !hasAbsences {
		// Until we know what the absences are read from, those of people pass through and nothing beside them is kept.
		spelled.Rest = withMember(spelled.Rest, "absence_context", spelled.Absences)
		r.private = request.EntityType == metric.Person
	}
	around := fragment.Envelope{Unknown: fragment.Unknown{Reply: spelled.Rest}}
	anyFailed := false
	for i, selection := range request.Metrics {
		parts, err := splitResult(spelled.Metrics[i], request, selection, around)
		if err != nil {
			return nil, fmt.Errorf("its result for %.100s: %w", selection.Metric.Key, err)
		}
		for j, p := range parts {
			p.noteSource(request.IDs)
			r.parts[selection.Views[j]] = p
			anyFailed = anyFailed || p.failed()
		}
	}
	if !hasAbsences {
		return r, nil
	}
	var err error
	r.absences, err = splitAbsences(spelled.Absences, request.IDs, around, anyFailed)
	return r, err
}

// splitResult returns a part for each of a selection's views. around has what stood around the result.
func splitResult(raw jsontext.Value, request *metric.Request, selection metric.Selection, around fragment.Envelope) ([]*part, error) {
	if selection.Foreign() {
		var head struct {
			Key string `json:"metric_key"`
		}
		if json.Unmarshal(raw, &head) != nil || head.Key != selection.Metric.Key {
			return nil, errors.New("it is another metric's")
		}
		return []*part{{whole: raw, envelope: around}}, nil
	}
	var result resultJSON
	if json.Unmarshal(raw, &result) != nil || !result.answers(request, selection) {
		return nil, errors.New("it is for another request")
	}
	envelope := result.envelope(selection.Metric, around)
	parts := make([]*part, len(selection.Views))
	for j, view := range selection.Views {
		p, err := splitView(result.Views[j], view, request.IDs)
		if err != nil {
			return nil, fmt.Errorf("the %s view: %w", view.Kind, err)
		}
		p.aggregate = result.Aggregate
		p.envelope = envelope
		if view.PerEntity() { // any other view is kept whole, with its members
			p.envelope.Unknown.View = p.others
		}
		parts[j] = p
	}
	return parts, nil
}

func (r *resultJSON) answers(request *metric.Request, selection metric.Selection) bool {
	sameMetric := r.Key == selection.Metric.Key && len(r.Views) == len(selection.Views)
	entity := request.Entity()
	sameEntities := r.Selection.Entity.Type == entity.Type && slices.Equal(r.Selection.Entity.IDs, entity.IDs)
	sameFilters := bytes.Equal(metric.Marshal(r.Selection.Filters), metric.Marshal(selection.Filters))
	return sameMetric && sameEntities && sameFilters && r.Selection.Period == request.Period.Span()
}

// envelope adds the result's members that we could not write from what we know of the metric.
func (r *resultJSON) envelope(m *metric.Metric, e fragment.Envelope) fragment.Envelope {
	e.Unknown.Metric = r.Rest
	e.Unknown.Selection = r.Selection.Rest
	computation := metric.Marshal(r.computationJSON)
	if !m.Defined() || metric.Differ("", computation, m.ComputationJSON()) != nil {
		e.Computation = computation
	}
	labels := r.labelsJSON
	if m.Listed || labels.Drilldown.Kind() == 'n' { // Insight leaves it out of a result when looking it up fails
		labels.Drilldown = m.Labels.Drilldown
	}
	if spelled := metric.Marshal(labels); !bytes.Equal(spelled, metric.Marshal(m.Labels)) {
		e.Labels = spelled
		e.Listed = fragment.LabelsDigest(m)
	}
	return e
}

// noteSource says in the envelope which request its unknown members came with.
func (p *part) noteSource(ids []string) {
	if p.envelope.Unknown.IsZero() {
		return
	}
	p.envelope.Source = fragment.Source{
		Entities: fragment.EntitiesDigest(ids), Count: len(ids), Named: namesAny(metric.Marshal(p.envelope.Unknown), ids),
	}
}

func namesAny(text []byte, ids []string) bool {
	return slices.ContainsFunc(ids, func(id string) bool { return bytes.Contains(text, []byte(id)) })
}

// withMember adds a member to a JSON object, which may be empty or nil.
func withMember(object jsontext.Value, name string, value jsontext.Value) jsontext.Value {
	member := slices.Concat(metric.Marshal(name), []byte(":"), value, []byte("}"))
	if len(object) <= len("{}") {
		return slices.Concat([]byte("{"), member)
	}
	return slices.Concat(metric.OpenObject(object), []byte(","), member)
}
