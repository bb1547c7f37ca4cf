package rig

import (
	"errors"
	"strings"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

// The values of a token's sub_type.
const (
	User    = "user"
	Service = "service"
)

// Caller is what a token says of its bearer.
type Caller struct {
	Subject string   `json:"sub"`
	SubType string   `json:"sub_type"`
	Tenant  string   `json:"tenant_id"`
	Roles   []string `json:"roles"`
}

// Verify returns the caller of an Authorization value, if this gateway signed it with its current key.
func (g *Gateway) Verify(authorization string) (Caller, error) {
	token, err := jwt.ParseSigned(strings.TrimPrefix(authorization, "Bearer "), []jose.SignatureAlgorithm{jose.ES256})
	if err != nil {
		return Caller{}, err
	}
	var caller Caller
	var claims jwt.Claims
	key := g.currentKey()
	if err := token.Claims(key.Public(), &caller, &claims); err != nil {
		return Caller{}, err
	}
	if caller.Tenant == "" {
		return Caller{}, errors.New("the token names no tenant")
	}
	return caller, claims.Validate(jwt.Expected{Issuer: g.Issuer.URL, AnyAudience: jwt.Audience{Audience}})
}
