// Package auth decides who is asking and whom they may see. It fails closed.
package auth

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/metricache/metricache/internal/metric"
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

// Gateway trusts the headers that a gateway sets: X-Tenant-ID, and X-User-ID if it has one.
type Gateway struct{}

// Authenticate implements Authenticator.
func (Gateway) Authenticate(_ context.Context, header http.Header) (Caller, error) {
	values := header[TenantHeader]
	if len(values) == 0 {
		return Caller{}, fmt.Errorf("%w: X-Tenant-ID is missing", ErrNoCredentials)
	}
	tenant, ok := metric.ParseID(values[0])
	if !ok || len(values) > 1 {
		return Caller{}, fmt.Errorf("%w: X-Tenant-ID must be one UUID", ErrBadCredentials)
	}
	return Caller{Tenant: tenant, Subject: header.Get("X-User-Id")}, nil
}

// NewClient returns a client for the issuer and the identity service. It trusts
// roots, or the system's CAs if that is nil, and sends credentials nowhere else.
func NewClient(roots *x509.CertPool) *http.Client {
	return &http.Client{
		Transport: &http.Transport{
			MaxIdleConnsPerHost: 256, IdleConnTimeout: time.Minute, ForceAttemptHTTP2: true,
			TLSClientConfig: &tls.Config{RootCAs: roots},
		},
		Timeout:       10 * time.Second,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}
