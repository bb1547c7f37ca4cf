package rig

import (
	"net/http"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4/jwt"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startGateway(t *testing.T) *Gateway {
	gateway, err := NewGateway(t.TempDir())
	must(t, err)
	t.Cleanup(gateway.Close)
	return gateway
}

func TestAServiceGetsATokenForOneTenant(t *testing.T) {
	gateway := startGateway(t)
	credential, err := gateway.NewCredential(t.TempDir(), "cache")
	must(t, err)
	bearer, err := credential.Bearer(t.Context(), "acme")
	must(t, err)
	caller, err := gateway.Verify(bearer)
	must(t, err)
	if caller.SubType != Service || caller.Tenant != "acme" {
		t.Errorf("the token is for %+v", caller)
	}
}

func TestBadAssertionsAreRefused(t *testing.T) {
	gateway := startGateway(t)
	replaced, err := gateway.NewCredential(t.TempDir(), "cache")
	must(t, err)
	credential, err := gateway.NewCredential(t.TempDir(), "cache")
	must(t, err)
	send := func(signer Credential, claims jwt.Claims) error {
		assertion, err := signer.sign(claims)
		must(t, err)
		_, err = signer.exchange(t.Context(), assertion, "acme")
		return err
	}
	used := credential.claims(time.Now())
	must(t, send(credential, used))

	for name, spoil := range map[string]func(*jwt.Claims){
		"a used jti":       func(c *jwt.Claims) { c.ID = used.ID },
		"another issuer":   func(c *jwt.Claims) { c.Issuer = "other" },
		"another subject":  func(c *jwt.Claims) { c.Subject = "other" },
		"another audience": func(c *jwt.Claims) { c.Audience = jwt.Audience{Audience} },
		"a long life":      func(c *jwt.Claims) { c.Expiry = jwt.NewNumericDate(time.Now().Add(time.Hour)) },
		"a past exp":       func(c *jwt.Claims) { *c = credential.claims(time.Now().Add(-time.Hour)) },
	} {
		claims := credential.claims(time.Now())
		spoil(&claims)
		if err := send(credential, claims); err == nil {
			t.Errorf("an assertion with %s was accepted", name)
		}
	}
	if err := send(replaced, replaced.claims(time.Now())); err == nil {
		t.Error("a key that is no longer registered was accepted")
	}
}

func TestTheRateLimitTakesABurstAndThenFiftyASecond(t *testing.T) {
	var limit rateLimit
	limit.enable()
	start := limit.filled
	for second, want := range []int{100, 50, 50} {
		passed := 0
		for limit.take(start.Add(time.Duration(second) * time.Second)) {
			passed++
		}
		if passed != want {
			t.Errorf("%d requests passed in second %d, want %d", passed, second, want)
		}
	}
}

func TestALimitedIdentityServiceAnswers429(t *testing.T) {
	gateway := startGateway(t)
	gateway.LimitIdentity()
	gateway.identityLimit.tokens = 0
	gateway.identityLimit.filled = time.Now().Add(time.Hour) // so that it does not refill meanwhile
	reply, err := Do(t.Context(), http.MethodPost, gateway.Identity.URL+"/v1/visible-persons", nil)
	must(t, err)
	if reply.Status != http.StatusTooManyRequests || reply.Header.Get("Retry-After") != "0" {
		t.Errorf("status %d with %v", reply.Status, reply.Header)
	}
	if gateway.IdentityCalls() != 1 {
		t.Errorf("%d calls were counted", gateway.IdentityCalls())
	}
}
