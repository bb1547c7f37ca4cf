package api

import (
	"errors"
	"maps"
	"net/http"
	"strconv"
	"time"

	"github.com/metricache/metricache/api/auth"
	"github.com/metricache/metricache/fragment"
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

var (
	errMediaType    = problem{http.StatusUnsupportedMediaType, "invalid_argument", "the Content-Type must be application/json", details{}}
	errBodyTooLarge = problem{http.StatusRequestEntityTooLarge, "out_of_range", "the body is larger than the limit of 1 MiB", details{}}
	errUnreachable  = problem{http.StatusBadGateway, "service_unavailable", fragment.ErrUnreachable.Error(), details{}}
)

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
		return problem{http.StatusBadRequest, "invalid_argument", violation.Error(), details{FieldViolations: []*metric.Violation{violation}}}
	}
	if missing, ok := errors.AsType[*metric.MissingRelationError](err); ok {
		return problem{http.StatusBadRequest, "failed_precondition", missing.Error(), details{Violations: []precondition{{"SOURCE_RELATION_MISSING", missing.Metric, missing.Error()}}}}
	}
	if limit, ok := errors.AsType[busy](err); ok {
		return problem{http.StatusServiceUnavailable, "service_unavailable", limit.Error(), details{}}
	}
	for _, known := range []struct {
		err          error
		status       int
		kind, reason string
	}{
		{auth.ErrNoCredentials, http.StatusUnauthorized, "unauthenticated", "MISSING_BEARER"},
		{auth.ErrBadCredentials, http.StatusUnauthorized, "unauthenticated", "AUTHN_FAILED"},
		{auth.ErrNotVisible, http.StatusForbidden, "permission_denied", "entity_not_visible"},
		{metric.ErrTenantMetricsOff, http.StatusForbidden, "permission_denied", "tenant_metrics_disabled"},
		{fragment.ErrNoHold, http.StatusNotFound, "not_found", "hold_not_found"},
		{fragment.ErrHoldMoved, http.StatusConflict, "aborted", "hold_moved"},
		{fragment.ErrTooManyHolds, http.StatusTooManyRequests, "resource_exhausted", "too_many_holds"},
		{metric.ErrMalformed, http.StatusBadRequest, "invalid_argument", ""},
		{metric.ErrShape, http.StatusUnprocessableEntity, "invalid_argument", ""},
	} {
		if errors.Is(err, known.err) {
			return problem{known.status, known.kind, err.Error(), details{Reason: known.reason}}
		}
	}
	p := problem{http.StatusInternalServerError, "internal", "the request could not be answered", details{}}
	if errors.Is(err, fragment.ErrUnreachable) {
		p = errUnreachable
	}
	if limit, ok := errors.AsType[*metric.LimitError](err); ok {
		p.detail = limit.Error()
	}
	return p
}

// statusCallerLeft is nginx's status for a caller who hung up. It is counted, and sent to nobody who listens.
const statusCallerLeft = 499

func (s *server) refuse(w http.ResponseWriter, r *http.Request, err error) {
	// net/http reads what is left of a body before it replies, and would wait for that without end.
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(min(s.ReadTimeout, time.Second)))
	_ = control.SetWriteDeadline(time.Now().Add(3 * s.ReadTimeout))
	p := problemOf(err)
	if verdict, ok := errors.AsType[*fragment.Verdict](err); ok {
		p.status = verdict.Status
		maps.Copy(w.Header(), verdict.Header)
		w.WriteHeader(verdict.Status)
		_, _ = w.Write(verdict.Body)
	} else {
		if p.status >= 500 && r.Context().Err() != nil {
			p.status = statusCallerLeft
		} else if p.status >= 500 && p.status != http.StatusServiceUnavailable || p.context.Violations != nil {
			s.Log.Error("request failed", "error", err, "correlation_id", r.Header.Get(correlationHeader))
		}
		p.write(w)
	}
	s.refusals.WithLabelValues(strconv.Itoa(p.status)).Inc()
}
