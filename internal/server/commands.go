package server

import (
	"context"
	"net/http"
	"strings"

	"github.com/metricache/metricache/api/auth"
	"github.com/metricache/metricache/fragment"
)

// Caller returns whom a command asks the upstream as. token may be empty.
func (s *Stack) Caller(_ context.Context, tenant, token string) (fragment.Caller, error) {
	header := http.Header{auth.TenantHeader: {tenant}}
	if token := strings.TrimSpace(token); token != "" {
		header.Set("Authorization", "Bearer "+token)
	}
	return fragment.Caller{Tenant: tenant, Header: header}, nil
}

// PlanOffline plans a request as a running server with the same settings would.
func (s *Stack) PlanOffline(ctx context.Context, caller fragment.Caller, body []byte) (*fragment.Plan, error) {
	return s.Engine.Plan(ctx, caller, body, fragment.AnyOrigin)
}
