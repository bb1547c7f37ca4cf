package server

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/metricache/metricache/api/auth"
	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/upstream"
)

var errNoCredential = errors.New("there is no service credential")

// OpenCredential reads the service's key, if the settings name one. A key that is missing or bad may still come later.
func (s *Stack) OpenCredential() error {
	c := s.config
	if !c.HasCredential() || s.credential != nil {
		return nil
	}
	if err := c.CheckCredential(); err != nil {
		return err
	}
	client, err := s.AuthClient()
	if err != nil {
		return err
	}
	s.credential = upstream.NewCredential(upstream.CredentialOptions{
		TokenURL: c.ServiceTokenURL, Name: c.ServiceName, ReadKey: c.ServiceKey, Client: client, Log: s.log,
	})
	return s.credential.LoadKey()
}

// canBuildNow reports whether the upstream can be asked for populations at this moment.
func (s *Stack) canBuildNow() bool { return s.hasKey() || s.config.Auth == "header" }

func (s *Stack) hasKey() bool { return s.credential != nil && s.credential.HasKey() }

// canAskAsService reports whether ServiceCaller can ever succeed.
func (s *Stack) canAskAsService() bool { return s.credential != nil || s.config.Auth == "header" }

// ServiceCaller returns whom background work asks the upstream as. Behind a gateway, the tenant's header is enough.
func (s *Stack) ServiceCaller(ctx context.Context, tenant string) (fragment.Caller, error) {
	if !s.canBuildNow() {
		return fragment.Caller{}, errNoCredential
	}
	caller := fragment.Caller{Tenant: tenant, Header: http.Header{auth.TenantHeader: {tenant}}}
	if !s.hasKey() {
		return caller, nil
	}
	bearer, err := s.credential.Bearer(ctx, tenant)
	caller.Header.Set("Authorization", bearer)
	return caller, err
}

// Caller returns whom a command asks the upstream as: the owner of a token if one is given, or else the service.
func (s *Stack) Caller(ctx context.Context, tenant, token string) (fragment.Caller, error) {
	token = strings.TrimSpace(token)
	if token == "" && s.config.HasCredential() {
		if err := s.OpenCredential(); err != nil {
			return fragment.Caller{}, err
		}
		return s.ServiceCaller(ctx, tenant)
	}
	header := http.Header{auth.TenantHeader: {tenant}}
	if token != "" {
		header.Set("Authorization", "Bearer "+token)
	}
	return fragment.Caller{Tenant: tenant, Header: header}, nil
}
