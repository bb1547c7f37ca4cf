package auth

import (
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/metric"
)

func TestLastKeysOutlastTheIssuerForADay(t *testing.T) {
	gateway, err := rig.NewGateway(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer gateway.Close()
	j := NewJWT(gateway.Issuer.Client(), gateway.Issuer.URL, rig.Audience, []string{"ES256"}, metric.ParseID)
	tokenOf := func(subject string) http.Header {
		return http.Header{"Authorization": {gateway.Bearer("7e4a4700-0000-4000-9000-000000000001", subject, nil)}}
	}
	expectAfter := func(age time.Duration, token http.Header, want error) {
		t.Helper()
		if old := j.keys.Load(); old != nil {
			old.fetched = time.Now().Add(-age)
			old.until = old.fetched.Add(keysLast)
		}
		if _, err := j.Authenticate(t.Context(), token); !errors.Is(err, want) {
			t.Fatalf("after %s: got %v, want %v", age, err, want)
		}
	}
	withdrawn := tokenOf("b")
	expectAfter(0, tokenOf("a"), nil)
	gateway.Rotate()
	expectAfter(2*keysLast, withdrawn, ErrBadCredentials)
	gateway.Issuer.Close()
	expectAfter(23*time.Hour, tokenOf("c"), nil)
	expectAfter(25*time.Hour, tokenOf("d"), ErrIssuerDown)
}
