package insight

import (
	"fmt"
	"net/http"

	"github.com/metricache/metricache/internal/metric"
)

const resourceType = "gts.cf.insight.analytics_api.metric.v1~"

// problem is the body of a reply that refuses a whole request.
type problem struct {
	Type    string         `json:"type"`
	Title   string         `json:"title"`
	Status  int            `json:"status"`
	Detail  string         `json:"detail"`
	Context problemContext `json:"context"`
}

type problemContext struct {
	ResourceType string      `json:"resource_type,omitzero"`
	Reason       string      `json:"reason,omitzero"`
	Violations   []violation `json:"field_violations,omitzero"`
}

type violation struct {
	Field       string `json:"field"`
	Description string `json:"description"`
	Reason      string `json:"reason"`
}

func newProblem(status int, kind string, context problemContext) *problem {
	return &problem{
		Type:    "gts://gts.cf.core.errors.err.v1~cf.core.err." + kind + ".v1~",
		Title:   http.StatusText(status),
		Status:  status,
		Detail:  "The stand-in did not answer this request.",
		Context: context,
	}
}

func badField(field, reason, description string) *problem {
	context := problemContext{ResourceType: resourceType, Violations: []violation{{field, description, reason}}}
	return newProblem(http.StatusBadRequest, "invalid_argument", context)
}

func invalid(field, description string) *problem { return badField(field, "INVALID", description) }

func tooLarge(field string) *problem {
	return badField(field, "metric_result_too_large", fmt.Sprintf("a view holds at most %d rows", maxRows))
}

func unauthenticated(reason string) *problem {
	return newProblem(http.StatusUnauthorized, "unauthenticated", problemContext{Reason: reason})
}

func denied(reason string) *problem {
	return newProblem(http.StatusForbidden, "permission_denied", problemContext{ResourceType: resourceType, Reason: reason})
}

func internalError() *problem {
	return newProblem(http.StatusInternalServerError, "internal", problemContext{})
}

func (p *problem) write(w http.ResponseWriter) {
	if p.Status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(p.Status)
	_, _ = w.Write(metric.Marshal(p))
}
