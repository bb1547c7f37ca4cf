package rig

import (
	"context"
	"crypto/rand"
	"crypto/x509"
	"encoding/json/v2"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

// Credential is what a service needs to get tokens, from a Gateway or from Insight's own authenticator.
type Credential struct {
	TokenURL string `json:"token_url"`
	Name     string `json:"name"`
	KeyFile  string `json:"key_file"`
}

// Flags gives a server this credential.
func (c Credential) Flags() []string {
	return []string{"--service-token-url=" + c.TokenURL, "--service-name=" + c.Name, "--service-key-file=" + c.KeyFile}
}

// Bearer gets a new token for a tenant, and returns it as an Authorization value.
func (c Credential) Bearer(ctx context.Context, tenant string) (string, error) {
	assertion, err := c.sign(c.claims(time.Now()))
	if err != nil {
		return "", err
	}
	return c.exchange(ctx, assertion, tenant)
}

func (c Credential) claims(now time.Time) jwt.Claims {
	return jwt.Claims{
		Issuer:   c.Name,
		Subject:  c.Name,
		Audience: jwt.Audience{c.TokenURL},
		IssuedAt: jwt.NewNumericDate(now),
		Expiry:   jwt.NewNumericDate(now.Add(assertionLifetime)),
		ID:       rand.Text(),
	}
}

func (c Credential) sign(claims jwt.Claims) (string, error) {
	text, err := os.ReadFile(c.KeyFile)
	if err != nil {
		return "", err
	}
	block, _ := pem.Decode(text)
	if block == nil {
		return "", fmt.Errorf("%s holds no PEM block", c.KeyFile)
	}
	key, err := x509.ParsePKCS8PrivateKey(block.Bytes)
	if err != nil {
		return "", err
	}
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: key}, nil)
	if err != nil {
		return "", err
	}
	return jwt.Signed(signer).Claims(claims).Serialize()
}

func (c Credential) exchange(ctx context.Context, assertion, tenant string) (string, error) {
	form := url.Values{
		"grant_type":            {grantType},
		"tenant_id":             {tenant},
		"client_assertion_type": {assertionType},
		"client_assertion":      {assertion},
	}
	body := []byte(form.Encode())
	reply, err := Do(ctx, http.MethodPost, c.TokenURL, body, "Content-Type", "application/x-www-form-urlencoded")
	if err != nil {
		return "", err
	}
	if reply.Status != http.StatusOK {
		return "", fmt.Errorf("the authenticator answered %d: %.300s", reply.Status, reply.Body)
	}
	var token tokenReply
	if err := json.Unmarshal(reply.Body, &token); err != nil {
		return "", err
	}
	return "Bearer " + token.AccessToken, nil
}
