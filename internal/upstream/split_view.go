package upstream

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"slices"
	"time"

	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/metric"
)

type (
	viewJSON struct {
		Kind       metric.Kind      `json:"view"`
		Bucket     metric.Bucket    `json:"bucket"`
		Dimensions []string         `json:"dimensions"`
		Values     []jsontext.Value `json:"values"`
		Series     []jsontext.Value `json:"series"`
		Rest       jsontext.Value   `json:",embed"`
	}
	rowJSON struct {
		ID     string     `json:"entity_id"`
		Value  *float64   `json:"value"`
		N      *int       `json:"n"`
		Points []struct{} `json:"points"`
		Bins   []struct{} `json:"bins"`
	}
)

// entityRows is one entity's rows of a view, and what they count toward the view's limit.
type entityRows struct {
	rows [][]byte
	size int
}

func splitView(raw jsontext.Value, asked *metric.View, ids []string) (*part, error) {
	p := &part{whole: raw}
	if asked.Kind == metric.UnknownView {
		return p, nil
	}
	var view viewJSON
	if json.Unmarshal(raw, &view) != nil {
		return nil, errors.New("it is malformed")
	}
	if view.Kind.Failure() {
		p.failure = view.Kind
		return p, nil
	}
	if !view.answers(asked) {
		return nil, errors.New("it is another view")
	}
	rows := view.Values
	if asked.Kind == metric.TimeseriesView {
		rows = view.Series
	}
	if rows == nil {
		return nil, errors.New("it has no rows")
	}
	p.others = view.Rest
	if asked.Pooled() {
		return p, nil
	}
	var err error
	p.entities, err = rowsByEntity(rows, asked, ids)
	return p, err
}

func (v *viewJSON) answers(asked *metric.View) bool {
	echoesDimensions := asked.Kind == metric.BreakdownView || asked.Kind == metric.RollupView
	if echoesDimensions && !slices.Equal(v.Dimensions, asked.Dimensions) {
		return false
	}
	return v.Kind == asked.Kind && v.Bucket == asked.Bucket
}

func noRowsYet(ids []string) map[string]entityRows {
	entities := make(map[string]entityRows, len(ids))
	for _, id := range ids {
		entities[id] = entityRows{}
	}
	return entities
}

// rowsByEntity checks that the rows are whole and belong to ids, and that everyone who must have exactly one has it.
func rowsByEntity(rows []jsontext.Value, view *metric.View, ids []string) (map[string]entityRows, error) {
	entities := noRowsYet(ids)
	oneEach := len(view.Dimensions) == 0
	for _, raw := range rows {
		var row rowJSON
		if json.Unmarshal(raw, &row) != nil || !row.wholeFor(view) {
			return nil, errors.New("a row is malformed")
		}
		entity, asked := entities[row.ID]
		if !asked || oneEach && len(entity.rows) > 0 {
			return nil, errors.New("it has a row that was not asked for")
		}
		entity.rows = append(entity.rows, raw)
		entity.size += view.SeriesRows()
		entities[row.ID] = entity
	}
	mayLeaveOut := !oneEach || view.Kind == metric.PeerView
	if !mayLeaveOut && len(rows) != len(ids) {
		return nil, errors.New("it leaves an entity out")
	}
	return entities, nil
}

func (r *rowJSON) wholeFor(view *metric.View) bool {
	switch view.Kind {
	case metric.PeerView:
		return r.N != nil
	case metric.HistogramView:
		return r.Bins != nil
	case metric.TimeseriesView:
		return len(r.Points) == view.Period.CountBuckets(view.Bucket)
	default:
		return true
	}
}

// emptyAbsencesLast is how long an empty absence_context is trusted. Insight also sends one when its query fails.
const emptyAbsencesLast = 58 * time.Second

// splitAbsences cuts an absence_context up by person. raw is nil if the reply had none.
func splitAbsences(raw jsontext.Value, ids []string, around fragment.Envelope, besideFailure bool) (*part, error) {
	p := &part{entities: noRowsYet(ids), envelope: around}
	p.envelope.NoAbsences = raw == nil
	p.noteSource(ids)
	if raw == nil {
		return p, nil
	}
	var rows []jsontext.Value
	if raw.Kind() != '[' || json.Unmarshal(raw, &rows) != nil {
		return nil, errors.New("its absence_context is no list")
	}
	for _, raw := range rows {
		var row struct {
			ID string `json:"person_id"`
		}
		err := json.Unmarshal(raw, &row)
		if earlier, asked := p.entities[row.ID]; err != nil || !asked || earlier.rows != nil {
			return nil, errors.New("its absence_context has a row that was not asked for")
		}
		p.entities[row.ID] = entityRows{rows: [][]byte{raw}}
	}
	if len(rows) == 0 {
		p.expires = time.Now().Add(emptyAbsencesLast)
		p.doubtful = besideFailure
	}
	return p, nil
}
