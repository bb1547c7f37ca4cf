package upstream

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/metric"
)

// The upstream's reply. Each Rest holds the members that we do not know.
type (
	reply struct {
		Metrics []result       `json:"metrics"`
		Rest    jsontext.Value `json:",embed"`
	}
	result struct {
		Key string `json:"metric_key"`
		metric.Labels
		metric.Computation
		Views     []jsontext.Value `json:"views"`
		Selection struct {
			Key     string          `json:"metric_key"`
			Entity  metric.Entity   `json:"entity"`
			Period  metric.Span     `json:"period"`
			Filters []metric.Filter `json:"filters"`
			Rest    jsontext.Value  `json:",embed"`
		} `json:"selection"`
		Rest map[string]jsontext.Value `json:",embed"`
	}
	view struct {
		Kind       metric.Kind      `json:"view"`
		Bucket     metric.Bucket    `json:"bucket"`
		Dimensions []string         `json:"dimensions"`
		Values     []jsontext.Value `json:"values"`
		Series     []jsontext.Value `json:"series"`
		Rest       jsontext.Value   `json:",embed"`
	}
	row struct {
		ID     string     `json:"entity_id"`
		Value  *float64   `json:"value"`
		N      *int       `json:"n"`
		Points []struct{} `json:"points"`
		Bins   []struct{} `json:"bins"`
	}
)

// driftError says that the upstream computes a metric in another way than our catalog says.
type driftError struct{ key string }

func (e *driftError) Error() string { return "its computation differs from the catalog's" }

// split checks that body holds exactly what n asked, and cuts it into the fragments of n's wants.
func split(body []byte, call fragment.Call, n *narrowed, into [][]fragment.Fragment) error {
	var r reply
	if json.Unmarshal(body, &r) != nil { // its error can quote people's data
		return errors.New("it is not a metric-results document")
	}
	if len(r.Metrics) != len(n.metrics) {
		return errors.New("it has another number of metrics")
	}
	asked := fragment.EntitiesDigest(n.ids)
	for i, m := range n.metrics {
		got, selection := r.Metrics[i], call.Request.Metrics[m.index]
		if got.Key != selection.Key || len(got.Views) != len(m.views) || got.Selection.Period != call.Request.Period.Span() ||
			!bytes.Equal(metric.Marshal(got.Selection.Entity), metric.Marshal(call.Request.Entity(n.ids))) ||
			!bytes.Equal(metric.Marshal(got.Selection.Filters), metric.Marshal(selection.Filters)) {
			return fmt.Errorf("its result for %s is for another request", selection.Key)
		}
		if !bytes.Equal(metric.Marshal(got.Computation), metric.Marshal(selection.Metric.Computation)) {
			return &driftError{selection.Key}
		}
		extras := fragment.Extras{Asked: asked, Reply: r.Rest, Metric: got.unknown(selection.Metric), Selection: got.Selection.Rest}
		for j, raw := range got.Views {
			var err error
			want := call.Wants[m.wants[j]]
			if into[m.wants[j]], err = splitView(raw, want.View, n.ids, want.IDs, extras); err != nil {
				return fmt.Errorf("the %s view of %s: %w", want.View.Kind, selection.Key, err)
			}
		}
	}
	return nil
}

// unknown returns the result's members that the metric's head does not supply.
func (r result) unknown(m *metric.Metric) jsontext.Value {
	members := map[string]jsontext.Value{}
	maps.Copy(members, r.Rest)
	if len(r.Drilldown) > 0 && r.Drilldown.Kind() != 'n' && !m.Listed {
		members["drilldown"] = r.Drilldown
	}
	if len(members) == 0 {
		return nil
	}
	encoded, _ := json.Marshal(members, json.Deterministic(true)) // they were just decoded
	return encoded
}

func splitView(raw jsontext.Value, asked *metric.View, askedIDs, wantedIDs []string, extras fragment.Extras) ([]fragment.Fragment, error) {
	var got view
	if json.Unmarshal(raw, &got) != nil || got.Kind != asked.Kind || got.Bucket != asked.Bucket ||
		asked.Kind == metric.BreakdownView && !slices.Equal(got.Dimensions, asked.Dimensions) {
		return nil, errors.New("it is another view")
	}
	items := got.Values
	if asked.Kind == metric.TimeseriesView {
		items = got.Series
	}
	rows, err := rowsByEntity(items, asked, askedIDs)
	if err != nil {
		return nil, err
	}
	if asked.PerEntity() {
		extras.View = got.Rest
	}
	var around *fragment.Extras
	if len(extras.Reply)+len(extras.Metric)+len(extras.Selection)+len(extras.View) > 0 {
		around = &extras
	}
	if !asked.PerEntity() {
		return []fragment.Fragment{fragment.Result(raw, around)}, nil
	}
	fragments := make([]fragment.Fragment, len(wantedIDs))
	for i, id := range wantedIDs {
		fragments[i] = fragment.Result(rows[id], around)
	}
	return fragments, nil
}

// rowsByEntity checks that the rows are whole and belong to ids, and that
// everyone who must have exactly one has it.
func rowsByEntity(items []jsontext.Value, v *metric.View, ids []string) (map[string]jsontext.Value, error) {
	if items == nil {
		return nil, errors.New("it has no rows")
	}
	rows := make(map[string]jsontext.Value, len(ids))
	for _, id := range ids {
		rows[id] = nil
	}
	oneEach := len(v.Dimensions) == 0
	for _, item := range items {
		var r row
		if json.Unmarshal(item, &r) != nil || v.Kind == metric.PeerView && r.N == nil || v.Kind == metric.HistogramView && r.Bins == nil ||
			v.Kind == metric.TimeseriesView && len(r.Points) != v.Period.CountBuckets(v.Bucket) {
			return nil, errors.New("a row is malformed")
		}
		if earlier, wanted := rows[r.ID]; !wanted || oneEach && earlier != nil {
			return nil, errors.New("it has a row that was not asked for")
		}
		rows[r.ID] = item
	}
	if oneEach && v.Kind != metric.PeerView && len(items) != len(ids) {
		return nil, errors.New("it leaves an entity out")
	}
	return rows, nil
}
