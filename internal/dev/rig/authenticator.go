package rig

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/metricache/metricache/internal/metric"
)

const (
	tokenPath         = "/internal/token"
	grantType         = "client_credentials"
	assertionType     = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
	assertionLifetime = time.Minute
	tokenLifetime     = 5 * time.Minute
)

// services is what the authenticator knows of the services that may ask for tokens.
type services struct {
	mu   sync.Mutex
	keys map[string]*ecdsa.PublicKey // by the service's name
	used map[string]bool             // the jti of each accepted assertion
}

// tokenReply is the authenticator's answer to a good request.
type tokenReply struct {
	AccessToken string `json:"access_token"`
	TokenType   string `json:"token_type"`
	ExpiresIn   int    `json:"expires_in"`
}

// TokenURL is where a service asks for a token.
func (g *Gateway) TokenURL() string { return g.Authenticator.URL + tokenPath }

// RegisterService lets the holder of a key get tokens under a name. It replaces that name's earlier key.
func (g *Gateway) RegisterService(name string, key *ecdsa.PublicKey) {
	g.services.mu.Lock()
	defer g.services.mu.Unlock()
	if g.services.keys == nil {
		g.services.keys = map[string]*ecdsa.PublicKey{}
		g.services.used = map[string]bool{}
	}
	g.services.keys[name] = key
}

// NewCredential registers a service with a new key, which it writes into dir as PKCS#8.
func (g *Gateway) NewCredential(dir, name string) (Credential, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Credential{}, err
	}
	encoded, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return Credential{}, err
	}
	g.RegisterService(name, &key.PublicKey)
	credential := Credential{TokenURL: g.TokenURL(), Name: name, KeyFile: filepath.Join(dir, name+".pem")}
	text := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encoded})
	return credential, os.WriteFile(credential.KeyFile, text, 0o600)
}

func (g *Gateway) issueServiceToken(w http.ResponseWriter, r *http.Request) {
	tenant := r.PostFormValue("tenant_id")
	knownGrant := r.PostFormValue("grant_type") == grantType && r.PostFormValue("client_assertion_type") == assertionType
	if !knownGrant || tenant == "" {
		refuseToken(w, http.StatusBadRequest, "invalid_request", "the form lacks its grant, assertion type or tenant")
		return
	}
	name, err := g.services.accept(r.PostFormValue("client_assertion"), g.TokenURL())
	if err != nil {
		refuseToken(w, http.StatusUnauthorized, "invalid_client", err.Error())
		return
	}
	bearer := g.Bearer(tenant, name, map[string]any{"sub_type": Service, "exp": time.Now().Add(tokenLifetime).Unix()})
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(metric.Marshal(tokenReply{
		AccessToken: strings.TrimPrefix(bearer, "Bearer "),
		TokenType:   "Bearer",
		ExpiresIn:   int(tokenLifetime.Seconds()),
	}))
}

func refuseToken(w http.ResponseWriter, status int, code, description string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(metric.Marshal(map[string]string{"error": code, "error_description": description}))
}

// accept checks an assertion, uses it up, and returns the name of the service that signed it.
func (s *services) accept(assertion, audience string) (string, error) {
	token, err := jwt.ParseSigned(assertion, []jose.SignatureAlgorithm{jose.ES256})
	if err != nil {
		return "", err
	}
	var claims jwt.Claims
	if err := token.UnsafeClaimsWithoutVerification(&claims); err != nil {
		return "", err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	key := s.keys[claims.Issuer]
	if key == nil {
		return "", errors.New("no such service is registered")
	}
	if err := token.Claims(key, &claims); err != nil {
		return "", err
	}
	expected := jwt.Expected{Subject: claims.Issuer, AnyAudience: jwt.Audience{audience}}
	if err := claims.ValidateWithLeeway(expected, 0); err != nil {
		return "", err
	}
	switch {
	case claims.IssuedAt == nil || claims.Expiry == nil:
		return "", errors.New("the assertion needs iat and exp")
	case claims.Expiry.Time().Sub(claims.IssuedAt.Time()) > assertionLifetime:
		return "", errors.New("the assertion lasts longer than a minute")
	case claims.ID == "" || s.used[claims.ID]:
		return "", errors.New("the assertion needs a new jti")
	}
	s.used[claims.ID] = true
	return claims.Issuer, nil
}
