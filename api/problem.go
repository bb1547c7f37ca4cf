package api

import (
	"errors"
	"maps"
	"net/http"
	"strconv"
	"time"

	"github.com/metricache/metricache/api/auth"
	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/flow"
	"github.com/metricache/metricache/internal/metric"
)

// problem is an error as an RFC 9457 document, in Insight's dialect.
type problem struct {
	status       int
	kind, detail string
	context      details
}

type details struct {
	ResourceType    string              `json:"resource_type,omitzero"`
	Reason          string              `json:"reason,omitzero"`
	FieldViolations []*metric.Violation `json:"field_violations,omitzero"`
	Violations      []precondition      `json:"violations,omitzero"`
}

type precondition struct {
	Type        string `json:"type"`
	Subject     string `json:"subject"`
	Description string `json:"description"`
}

func newProblem(status int, kind, detail string) problem {
	return problem{status: status, kind: kind, detail: detail}
}

var (
	errNoRoute      = newProblem(http.StatusNotFound, "not_found", "there is no such route")
	errMediaType    = newProblem(http.StatusUnsupportedMediaType, "invalid_argument", "the Content-Type must be application/json")
	errBodyTooLarge = newProblem(http.StatusRequestEntityTooLarge, "out_of_range", "the body is larger than the limit of 1 MiB")
	errHoldsOff     = newProblem(http.StatusBadRequest, "failed_precondition", "read holds are turned off (--hold-database)")
	errUnreachable  = newProblem(http.StatusBadGateway, "service_unavailable", fragment.ErrUnreachable.Error())
	errInternal     = newProblem(http.StatusInternalServerError, "internal", "the request could not be answered")
)

// publicErrors are those whose own text the caller may read.
var publicErrors = []struct {
	err          error
	status       int
	kind, reason string
}{
	{auth.ErrNoCredentials, http.StatusUnauthorized, "unauthenticated", "MISSING_BEARER"},
	{auth.ErrBadCredentials, http.StatusUnauthorized, "unauthenticated", "AUTHN_FAILED"},
	{auth.ErrNotVisible, http.StatusForbidden, "permission_denied", "entity_not_visible"},
	{auth.ErrThrottled, http.StatusServiceUnavailable, "service_unavailable", ""},
	{flow.ErrCrowded, http.StatusServiceUnavailable, "service_unavailable", ""},
	{metric.ErrTenantMetricsOff, http.StatusForbidden, "permission_denied", "tenant_metrics_disabled"},
	{epoch.ErrNoHold, http.StatusNotFound, "not_found", "hold_not_found"},
	{epoch.ErrHoldMoved, http.StatusConflict, "aborted", "hold_moved"},
	{epoch.ErrTooManyHolds, http.StatusTooManyRequests, "resource_exhausted", "too_many_holds"},
	{metric.ErrMalformed, http.StatusBadRequest, "invalid_argument", ""},
	{metric.ErrShape, http.StatusUnprocessableEntity, "invalid_argument", ""},
}

func (p problem) Error() string { return p.detail }

func (p problem) write(w http.ResponseWriter) {
	switch p.status {
	case http.StatusBadRequest, http.StatusForbidden:
		p.context.ResourceType = "gts.cf.insight.analytics_api.metric.v1~"
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	}
	writeJSON(w, p.status, "application/problem+json", metric.Marshal(struct {
		Type    string  `json:"type"`
		Title   string  `json:"title"`
		Status  int     `json:"status"`
		Detail  string  `json:"detail"`
		Context details `json:"context"`
	}{"gts://gts.cf.core.errors.err.v1~cf.core.err." + p.kind + ".v1~", http.StatusText(p.status), p.status, p.detail, p.context}))
}

// problemOf says what the caller may know of err. Of an error that it does not recognize, that is nothing.
func problemOf(err error) problem {
	if p, ok := errors.AsType[problem](err); ok {
		return p
	}
	if violation, ok := errors.AsType[*metric.Violation](err); ok {
		p := newProblem(http.StatusBadRequest, "invalid_argument", violation.Error())
		p.context.FieldViolations = []*metric.Violation{violation}
		return p
	}
	if missing, ok := errors.AsType[*metric.MissingRelationError](err); ok {
		p := newProblem(http.StatusBadRequest, "failed_precondition", missing.Error())
		p.context.Violations = []precondition{{"SOURCE_RELATION_MISSING", missing.Metric, missing.Error()}}
		return p
	}
	if limit, ok := errors.AsType[busy](err); ok {
		return newProblem(http.StatusServiceUnavailable, "service_unavailable", limit.Error())
	}
	for _, public := range publicErrors {
		if errors.Is(err, public.err) {
			p := newProblem(public.status, public.kind, err.Error())
			p.context.Reason = public.reason
			return p
		}
	}
	p := errInternal
	if errors.Is(err, fragment.ErrUnreachable) {
		p = errUnreachable
	}
	if errors.Is(err, flow.ErrTooLarge) {
		p.detail = "the reply needs more memory than the limit of this process allows; ask for less at once"
	}
	if query, ok := errors.AsType[*metric.QueryError](err); ok {
		p.detail = query.Summary()
	}
	if limit, ok := errors.AsType[*metric.LimitError](err); ok {
		p.detail = limit.Error()
	}
	return p
}

// statusCallerLeft is nginx's status for a caller who hung up. It is counted, and sent to nobody who listens.
const statusCallerLeft = 499

// refuse answers with an error, and returns its status.
func (s *server) refuse(w http.ResponseWriter, r *http.Request, err error) int {
	s.addUpstreamHeaders(w, r)
	// net/http reads what is left of a body before it replies, and would wait for that without end.
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(min(s.options.ReadTimeout/2, time.Second)))
	if verdict, ok := errors.AsType[*fragment.Verdict](err); ok {
		maps.Copy(w.Header(), verdict.Header)
		w.WriteHeader(verdict.Status)
		_, _ = w.Write(verdict.Body)
		s.counts.refusals.WithLabelValues(strconv.Itoa(verdict.Status)).Inc()
		return verdict.Status
	}
	p := problemOf(err)
	if p.status >= http.StatusInternalServerError && r.Context().Err() != nil {
		p.status = statusCallerLeft
	}
	p.write(w)
	s.counts.refusals.WithLabelValues(strconv.Itoa(p.status)).Inc()
	return p.status
}
