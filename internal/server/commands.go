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

// OpenOffline is Open for a command that computes nothing, and so can do without the upstream's listing.
func (s *Stack) OpenOffline() error {
	s.offline = true
	return s.Open()
}
