package insight

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/metric"
)

type resultsReply struct {
	Metrics  []metricResult `json:"metrics"`
	Absences []absence      `json:"absence_context"`
}

type metricResult struct {
	Description description      `json:",embed"`
	Computation computation      `json:"computation"`
	Scale       float64          `json:"scale,omitzero"`
	Q           float64          `json:"q,omitzero"`
	Views       []jsontext.Value `json:"views"`
	Selection   selection        `json:"selection"`
}

type selection struct {
	Key     string      `json:"metric_key"`
	Entity  entity      `json:"entity"`
	Period  metric.Span `json:"period"`
	Filters []filter    `json:"filters"`
}

// failedView stands in the place of a view that could not be computed.
type failedView struct {
	Kind    string `json:"view"`
	Code    string `json:"code,omitzero"`
	Message string `json:"message,omitzero"`
	Reason  string `json:"reason,omitzero"`
}

func (s *Server) serveResults(w http.ResponseWriter, r *http.Request) {
	knobs := s.knobs.Load()
	caller, refused := s.authenticate(r)
	if refused != nil {
		refused.write(w)
		return
	}
	asked, body, status := decode(r)
	if status != http.StatusOK {
		http.Error(w, http.StatusText(status), status)
		return
	}
	if refused := asked.validate(); refused != nil {
		refused.write(w)
		return
	}
	if knobs.OnRequest != nil {
		knobs.OnRequest(r.Context(), Call{Caller: caller, IDs: slices.Clone(asked.Entity.IDs), Body: body})
	}
	if knobs.Throttled {
		rig.TooManyRequests(w)
		return
	}
	if refused := s.authorize(r, caller, asked); refused != nil {
		refused.write(w)
		return
	}
	if knobs.MaxIDs > 0 && len(asked.Entity.IDs) > knobs.MaxIDs {
		internalError().write(w)
		return
	}
	j := &job{options: s.options, knobs: knobs, caller: caller, request: asked}
	reply, refused := j.reply(r.Context())
	if refused != nil {
		refused.write(w)
		return
	}
	writeJSON(w, reply)
}

// decode reads a request. Any status but 200 refuses it.
func decode(r *http.Request) (asked *request, body []byte, status int) {
	if !strings.HasPrefix(r.Header.Get("Content-Type"), "application/json") {
		return nil, nil, http.StatusUnsupportedMediaType
	}
	body, err := io.ReadAll(r.Body)
	if err != nil || !jsontext.Value(body).IsValid() {
		return nil, nil, http.StatusBadRequest
	}
	asked = &request{}
	if err := json.Unmarshal(body, asked); err != nil {
		return nil, nil, http.StatusUnprocessableEntity
	}
	return asked, body, http.StatusOK
}

func (j *job) reply(ctx context.Context) (resultsReply, *problem) {
	outcomes := j.computeViews(ctx)
	reply := resultsReply{Absences: j.absences(ctx)}
	for _, m := range j.request.Metrics {
		result := metricResult{
			Description: m.definition.describe(),
			Computation: m.definition.computation,
			Selection:   selection{Key: m.Key, Entity: j.request.Entity, Period: j.request.Period, Filters: m.Filters},
		}
		switch m.definition.computation {
		case ratio:
			result.Scale = ratioScale
		case percentile:
			result.Q = percentileLevel
		}
		for i := range m.Views {
			v := &m.Views[i]
			if outcomes[v].rows > maxRows {
				return resultsReply{}, tooLarge(v.field)
			}
			result.Views = append(result.Views, j.show(v, outcomes[v]))
		}
		reply.Metrics = append(reply.Metrics, result)
	}
	return reply, nil
}

// show returns what stands in a view's place. A view that a knob fails was still computed,
// so that the knob changes no other view of its batch.
func (j *job) show(v *view, computed outcome) jsontext.Value {
	name := MetricView{Metric: v.metric.Key, Kind: v.Kind}
	switch {
	case slices.Contains(j.knobs.NotReady, name):
		return metric.Marshal(failedView{Kind: "not_ready", Reason: "source_relation_missing"})
	case slices.Contains(j.knobs.Failing, name):
		return j.errorView("DB::Exception: a detail that only admins may read")
	case computed.err != nil:
		return j.errorView(computed.err.Error())
	default:
		return computed.body
	}
}

func (j *job) errorView(cause string) jsontext.Value {
	failed := failedView{Kind: "error", Code: "QUERY_FAILED", Message: "This view could not be computed."}
	if isAdmin(j.caller) {
		failed.Message = cause
	}
	return metric.Marshal(failed)
}
