package insight

import (
	"encoding/json/v2"
	"net/http"
	"slices"

	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/metric"
)

func isAdmin(caller rig.Caller) bool { return slices.Contains(caller.Roles, "admin") }

func (s *Server) authenticate(r *http.Request) (rig.Caller, *problem) {
	authorization := r.Header.Get("Authorization")
	if authorization == "" {
		return rig.Caller{}, unauthenticated("MISSING_BEARER")
	}
	caller, err := s.options.Gateway.Verify(authorization)
	if err != nil {
		return rig.Caller{}, unauthenticated("AUTHN_FAILED")
	}
	return caller, nil
}

// authorize refuses a request that names a hidden person, or a view that is for admins.
func (s *Server) authorize(r *http.Request, caller rig.Caller, asked *request) *problem {
	if asked.Entity.Type == personEntity && caller.SubType != rig.Service {
		if refused := s.checkVisible(r, asked.Entity.IDs); refused != nil {
			return refused
		}
	}
	for _, v := range asked.views() {
		if v.Kind == unattributedView && !isAdmin(caller) {
			return denied("admin_required")
		}
	}
	return nil
}

// checkVisible asks the identity service, with the caller's own token.
func (s *Server) checkVisible(r *http.Request, ids []string) *problem {
	url := s.options.Gateway.Identity.URL + "/v1/visible-persons"
	body := metric.Marshal(map[string][]string{"person_ids": ids})
	reply, err := rig.Do(r.Context(), http.MethodPost, url, body, "Authorization", r.Header.Get("Authorization"))
	if err != nil || reply.Status != http.StatusOK {
		return internalError()
	}
	var answer struct {
		Visible []string `json:"visible"`
	}
	if err := json.Unmarshal(reply.Body, &answer); err != nil {
		return internalError()
	}
	for _, id := range ids {
		if !slices.Contains(answer.Visible, id) {
			return denied("entity_not_visible")
		}
	}
	return nil
}
