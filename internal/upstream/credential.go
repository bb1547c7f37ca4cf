package upstream

import (
	"context"
	"crypto/ecdsa"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/maypok86/otter/v2"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/metricache/metricache/internal/flow"
)

const (
	assertionType = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
	// assertionLasts is below the authenticator's limit of a minute, so that clocks may differ a little.
	assertionLasts = 45 * time.Second
	// A token is replaced this long before it expires, so that it outlasts the request that carries it.
	tokenMargin = time.Minute
	// refusalLasts is how long a failure to get a token is repeated without asking again.
	refusalLasts = 5 * time.Second
)

// CredentialOptions configures a Credential.
type CredentialOptions struct {
	TokenURL string
	Name     string
	ReadKey  func() (*ecdsa.PrivateKey, error)
	Client   *http.Client // which must bound the time of a request
	Log      *slog.Logger
}

// Credential gets our own tokens, which may see everyone in a tenant. No caller's request may ever carry one.
type Credential struct {
	options CredentialOptions
	tenants *otter.Cache[string, *tenantToken]
	key     atomic.Pointer[ecdsa.PrivateKey]
	refusal atomic.Pointer[error] // of the last request for a token
}

// tenantToken is the outcome of the last request for one tenant's token.
type tenantToken struct {
	mu      sync.Mutex
	bearer  string
	err     error
	renewAt time.Time
}

// NewCredential returns a Credential without waiting for the authenticator.
func NewCredential(o CredentialOptions) *Credential {
	return &Credential{options: o, tenants: otter.Must(&otter.Options[string, *tenantToken]{MaximumSize: 512})}
}

// LoadKey reads the key. If that fails, the last good one stays.
func (c *Credential) LoadKey() error {
	key, err := c.options.ReadKey()
	if err == nil {
		c.key.Store(key)
	}
	return err
}

// FollowKey picks up a key that is added or replaced, until ctx ends.
func (c *Credential) FollowKey(ctx context.Context) {
	for ; ctx.Err() == nil; flow.Sleep(ctx, 2*time.Second) {
		_ = c.LoadKey() // the status page shows a key that is missing or bad
	}
}

// HasKey reports whether Bearer may be called.
func (c *Credential) HasKey() bool { return c.key.Load() != nil }

// Refusal returns why the last request for a token failed, or nil.
func (c *Credential) Refusal() error {
	if err := c.refusal.Load(); err != nil {
		return *err
	}
	return nil
}

// Bearer returns the value of an Authorization header for a tenant.
func (c *Credential) Bearer(ctx context.Context, tenant string) (string, error) {
	t, _ := c.tenants.ComputeIfAbsent(tenant, func() (*tenantToken, bool) { return &tenantToken{}, false })
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Now().Before(t.renewAt) {
		return t.bearer, t.err
	}
	token, err := c.request(ctx, tenant)
	c.refusal.Store(&err)
	if err == nil {
		t.bearer = "Bearer " + token.AccessToken
		t.err = nil
		t.renewAt = token.Expiry.Add(-min(tokenMargin, time.Until(token.Expiry)/2))
		return t.bearer, nil
	}
	if t.err == nil && ctx.Err() == nil {
		c.options.Log.Warn("there is no service token, so first visits are not sped up", "tenant", tenant, "error", err)
	}
	t.bearer = ""
	t.err = err
	t.renewAt = time.Now().Add(refusalLasts)
	return "", err
}

func (c *Credential) request(ctx context.Context, tenant string) (*oauth2.Token, error) {
	assertion, err := c.sign(time.Now())
	if err != nil {
		return nil, err
	}
	exchange := clientcredentials.Config{
		TokenURL:  c.options.TokenURL,
		AuthStyle: oauth2.AuthStyleInParams,
		EndpointParams: url.Values{
			"tenant_id":             {tenant},
			"client_assertion_type": {assertionType},
			"client_assertion":      {assertion},
		},
	}
	token, err := exchange.Token(context.WithValue(ctx, oauth2.HTTPClient, c.options.Client))
	if refusal, refused := errors.AsType[*oauth2.RetrieveError](err); refused { // its text holds the whole reply
		return nil, fmt.Errorf("the authenticator answered %d to service %q", refusal.Response.StatusCode, c.options.Name)
	}
	return token, err
}

func (c *Credential) sign(now time.Time) (string, error) {
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: c.key.Load()}, nil)
	if err != nil {
		return "", err
	}
	return jwt.Signed(signer).Claims(jwt.Claims{
		Issuer:   c.options.Name,
		Subject:  c.options.Name,
		Audience: jwt.Audience{c.options.TokenURL},
		IssuedAt: jwt.NewNumericDate(now),
		Expiry:   jwt.NewNumericDate(now.Add(assertionLasts)),
		ID:       rand.Text(),
	}).Serialize()
}
