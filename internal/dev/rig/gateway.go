package rig

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json/v2"
	"encoding/pem"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/metricache/metricache/internal/metric"
)

// Audience is that of the tokens that a Gateway signs.
const Audience = "internal-services"

// Gateway stands in for Insight's token issuer, over HTTPS with a private CA, its identity service, and the port on
// which its authenticator gives tokens to services.
type Gateway struct {
	Issuer, Identity, Authenticator *httptest.Server
	CAFile                          string

	identityCalls atomic.Int64
	identityLimit rateLimit
	services      services

	mu     sync.Mutex
	key    jose.JSONWebKey
	hidden map[[2]string]bool // subject and person
}

// NewGateway starts the services and writes the CA into dir.
func NewGateway(dir string) (*Gateway, error) {
	g := &Gateway{CAFile: filepath.Join(dir, "ca.crt"), hidden: map[[2]string]bool{}}
	g.Rotate()
	issuer := http.NewServeMux()
	issuer.HandleFunc("GET /.well-known/openid-configuration", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write(metric.Marshal(map[string]string{"issuer": g.Issuer.URL, "jwks_uri": g.Issuer.URL + "/keys"}))
	})
	issuer.HandleFunc("GET /keys", func(w http.ResponseWriter, _ *http.Request) {
		key := g.currentKey()
		_, _ = w.Write(metric.Marshal(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{key.Public()}}))
	})
	identity := http.NewServeMux()
	identity.HandleFunc("POST /v1/visible-persons", g.visiblePersons)
	g.Issuer, g.Identity = httptest.NewUnstartedServer(issuer), httptest.NewServer(identity)
	g.Issuer.Config.ErrorLog = log.New(io.Discard, "", 0)
	g.Issuer.StartTLS()
	authenticator := http.NewServeMux()
	authenticator.HandleFunc("POST "+tokenPath, g.issueServiceToken)
	g.Authenticator = httptest.NewServer(authenticator)
	return g, os.WriteFile(g.CAFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: g.Issuer.Certificate().Raw}), 0o600)
}

// Close stops the services.
func (g *Gateway) Close() {
	g.Issuer.Close()
	g.Identity.Close()
	g.Authenticator.Close()
}

// Flags makes a server trust this gateway.
func (g *Gateway) Flags() []string {
	return []string{"--auth=jwt", "--jwt-issuer=" + g.Issuer.URL, "--jwt-audience=" + Audience, "--jwt-ca-file=" + g.CAFile, "--identity-url=" + g.Identity.URL}
}

// Rotate replaces the signing key.
func (g *Gateway) Rotate() {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		panic(err)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.key = jose.JSONWebKey{Key: key, KeyID: rand.Text(), Algorithm: string(jose.ES256)}
}

func (g *Gateway) currentKey() jose.JSONWebKey {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.key
}

// Bearer returns an Authorization value for a user, good for a day. changes override its claims.
func (g *Gateway) Bearer(tenant, subject string, changes map[string]any) string {
	claims := map[string]any{
		"iss": g.Issuer.URL, "aud": Audience, "sub": subject, "tenant_id": tenant, "sub_type": "user", "exp": time.Now().Add(24 * time.Hour).Unix(),
	}
	maps.Copy(claims, changes)
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: g.currentKey()}, nil)
	if err != nil {
		panic(err)
	}
	token, err := jwt.Signed(signer).Claims(claims).Serialize()
	if err != nil {
		panic(err)
	}
	return "Bearer " + token
}

// Hide takes away a user's grant to see a person. At first everyone sees everyone.
func (g *Gateway) Hide(subject, person string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.hidden[[2]string{subject, person}] = true
}

// IdentityCalls counts the requests that have reached the identity service, refused ones included.
func (g *Gateway) IdentityCalls() int { return int(g.identityCalls.Load()) }

// LimitIdentity gives the identity service Insight's rate limit. At first it has none.
func (g *Gateway) LimitIdentity() { g.identityLimit.enable() }

func (g *Gateway) visiblePersons(w http.ResponseWriter, r *http.Request) {
	g.identityCalls.Add(1)
	allowed := g.identityLimit.take(time.Now())
	if !allowed {
		TooManyRequests(w)
		return
	}
	var claims jwt.Claims
	var asked struct {
		IDs []string `json:"person_ids"`
	}
	token, err := jwt.ParseSigned(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), []jose.SignatureAlgorithm{jose.ES256})
	if err != nil || token.UnsafeClaimsWithoutVerification(&claims) != nil || json.UnmarshalRead(r.Body, &asked) != nil {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	g.mu.Lock()
	visible := slices.DeleteFunc(asked.IDs, func(id string) bool { return g.hidden[[2]string{claims.Subject, id}] })
	g.mu.Unlock()
	_, _ = w.Write(metric.Marshal(map[string][]string{"visible": visible}))
}
