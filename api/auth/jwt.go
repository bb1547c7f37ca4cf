package auth

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/maypok86/otter/v2"
	"golang.org/x/sync/singleflight"
)

const leeway = time.Minute

// JWT verifies bearer tokens with the keys that their issuer publishes.
type JWT struct {
	issuer   string
	tenants  Tenants
	config   oidc.Config
	client   *http.Client
	keys     atomic.Pointer[keys]
	fetching singleflight.Group
	// verified spares a reused token its signature check.
	verified *otter.Cache[[sha256.Size]byte, verdict]
}

type verdict struct {
	caller Caller
	until  time.Time
}

// NewJWT returns a JWT without waiting for the issuer.
func NewJWT(client *http.Client, issuer, audience string, algorithms []string, tenants Tenants) *JWT {
	return &JWT{
		tenants: tenants,
		issuer:  issuer,
		client:  client,
		config: oidc.Config{
			ClientID: audience, SupportedSigningAlgs: algorithms,
			Now: func() time.Time { return time.Now().Add(-leeway) },
		},
		verified: otter.Must(&otter.Options[[sha256.Size]byte, verdict]{MaximumSize: 20_000}),
	}
}

// Authenticate implements Authenticator. The tenant comes from the token alone.
func (j *JWT) Authenticate(ctx context.Context, header http.Header) (Caller, error) {
	scheme, raw, _ := strings.Cut(header.Get("Authorization"), " ")
	raw = strings.TrimSpace(raw)
	if !strings.EqualFold(scheme, "Bearer") || raw == "" {
		return Caller{}, fmt.Errorf("%w: a bearer token is required", ErrNoCredentials)
	}
	sum := sha256.Sum256([]byte(raw))
	if known, ok := j.verified.GetIfPresent(sum); ok && time.Now().Before(known.until) {
		return known.caller, nil
	}
	current, err := j.keysFor(ctx, j.keyIDOf(raw))
	if err != nil {
		return Caller{}, fmt.Errorf("%w: %w", ErrIssuerDown, err)
	}
	if named := j.issuerOf(raw); named != "" && named != j.issuer {
		return Caller{}, &IssuerError{Named: named}
	}
	token, err := current.verifier.Verify(ctx, raw)
	if err != nil { // its text can quote the token
		return Caller{}, fmt.Errorf("%w: the token's signature, issuer, audience or expiry is wrong", ErrBadCredentials)
	}
	caller, err := j.callerOf(token)
	if err != nil {
		return Caller{}, err
	}
	known := verdict{caller, token.Expiry.Add(leeway)}
	if current.until.Before(known.until) {
		known.until = current.until
	}
	j.verified.Set(sum, known)
	return caller, nil
}

func (j *JWT) callerOf(token *oidc.IDToken) (Caller, error) {
	var claims struct {
		Tenant    string  `json:"tenant_id"`
		Kind      string  `json:"sub_type"`
		NotBefore float64 `json:"nbf"`
	}
	err := token.Claims(&claims)
	tenant, hasTenant := j.tenants(claims.Tenant)
	complete := err == nil && hasTenant && token.Subject != ""
	early := claims.NotBefore > float64(time.Now().Add(leeway).Unix())
	if !complete || early {
		return Caller{}, fmt.Errorf("%w: the token lacks sub or tenant_id, or is not valid yet", ErrBadCredentials)
	}
	return Caller{Tenant: tenant, Subject: token.Subject, Service: claims.Kind == "service"}, nil
}

// IssuerError is ErrBadCredentials for a token of another issuer.
type IssuerError struct {
	// Named is what the token says, which nothing vouches for. It is a plain URL.
	Named string
}

func (e *IssuerError) Error() string {
	return ErrBadCredentials.Error() + ": the token is from another issuer"
}

func (e *IssuerError) Unwrap() error { return ErrBadCredentials }

var plainURL = regexp.MustCompile(`^https?://[\w.:/\[\]-]{1,200}$`)

// issuerOf returns the issuer that a token names, or an empty string unless that is fit to be shown.
func (j *JWT) issuerOf(raw string) string {
	var claims jwt.Claims
	token, err := j.parse(raw)
	if err != nil || token.UnsafeClaimsWithoutVerification(&claims) != nil || !plainURL.MatchString(claims.Issuer) {
		return ""
	}
	return claims.Issuer
}

// keyIDOf returns the key that a token says it is signed with, or an empty string.
func (j *JWT) keyIDOf(raw string) string {
	token, err := j.parse(raw)
	if err != nil {
		return ""
	}
	return token.Headers[0].KeyID
}

// parse verifies nothing.
func (j *JWT) parse(raw string) (*jwt.JSONWebToken, error) {
	var allowed []jose.SignatureAlgorithm
	for _, name := range j.config.SupportedSigningAlgs {
		allowed = append(allowed, jose.SignatureAlgorithm(name))
	}
	return jwt.ParseSigned(raw, allowed)
}
