// Package auth decides who is asking and whom they may see. It fails closed.
package auth

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"
)

// TenantHeader names the caller's tenant where a gateway vouches for it.
const TenantHeader = "X-Tenant-Id"

// The ways to be refused. Any other error is trouble on our side, and refuses too.
var (
	ErrNoCredentials  = errors.New("the request carries no credentials")
	ErrBadCredentials = errors.New("the credentials are not valid")
	ErrNotVisible     = errors.New("the caller may not see every requested person")
	ErrThrottled      = errors.New("the identity service is at its rate limit")
)

// ErrIssuerDown says that a token could not be checked.
var ErrIssuerDown = errors.New("the issuer's keys are unavailable")

// Caller is who sent a request.
type Caller struct {
	Tenant, Subject string
	// Service callers see everyone in their tenant.
	Service bool
}

// Authenticator tells who sent a request's headers.
type Authenticator interface {
	Authenticate(ctx context.Context, header http.Header) (Caller, error)
}

// Tenants returns the tenant that a header or a claim stands for. The text is empty if there is none.
type Tenants func(text string) (tenant string, ok bool)

// Gateway trusts the headers that a gateway sets: X-Tenant-ID, and X-User-ID if it has one.
type Gateway struct{ Tenants Tenants }

// Authenticate implements Authenticator.
func (g Gateway) Authenticate(_ context.Context, header http.Header) (Caller, error) {
	values := header[TenantHeader]
	tenant, ok := g.Tenants(header.Get(TenantHeader))
	if !ok && len(values) == 0 {
		return Caller{}, fmt.Errorf("%w: X-Tenant-ID is missing", ErrNoCredentials)
	}
	if !ok || len(values) > 1 {
		return Caller{}, fmt.Errorf("%w: X-Tenant-ID must be one UUID, or a plain name where the catalog maps tenants", ErrBadCredentials)
	}
	return Caller{Tenant: tenant, Subject: header.Get("X-User-Id")}, nil
}

// NewClient returns a client for the issuer and the identity service. It trusts
// what roots returns for each connection, and sends credentials nowhere else.
func NewClient(roots func() *x509.CertPool) *http.Client {
	const timeout = 10 * time.Second
	return &http.Client{
		Transport: &http.Transport{
			MaxIdleConnsPerHost: 256, IdleConnTimeout: time.Minute, ForceAttemptHTTP2: true,
			DialTLSContext: func(ctx context.Context, network, address string) (net.Conn, error) {
				config := &tls.Config{RootCAs: roots(), NextProtos: []string{"h2", "http/1.1"}}
				return (&tls.Dialer{NetDialer: &net.Dialer{Timeout: timeout}, Config: config}).DialContext(ctx, network, address)
			},
		},
		Timeout:       timeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}
