package api

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/metricache/metricache/api/auth"
	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/metric"
)

func TestProblemsSayWhatTheCallerMayKnow(t *testing.T) {
	secret := errors.New("dial clickhouse://user:secret@host")
	for _, c := range []struct {
		err    error
		status int
		detail string
	}{
		{secret, http.StatusInternalServerError, ""},
		{errors.Join(fragment.ErrUnreachable, secret), http.StatusBadGateway, ""},
		{errors.Join(&metric.LimitError{Limit: "past --query-timeout"}, secret), http.StatusInternalServerError, "past --query-timeout"},
		{fmt.Errorf("plan: %w", metric.Invalid("period", "it is too long")), http.StatusBadRequest, "it is too long"},
		{auth.ErrBadCredentials, http.StatusUnauthorized, ""},
		{auth.ErrNotVisible, http.StatusForbidden, ""},
		{auth.ErrThrottled, http.StatusServiceUnavailable, "rate limit"},
	} {
		w := httptest.NewRecorder()
		problemOf(c.err).write(w)
		body := w.Body.String()
		if w.Code != c.status || !strings.Contains(body, c.detail) || strings.Contains(body, "secret") {
			t.Errorf("%v became %d %s", c.err, w.Code, body)
		}
		if retries := w.Header().Get("Retry-After") != ""; retries != (c.status == http.StatusServiceUnavailable) {
			t.Errorf("%v has the headers %v", c.err, w.Header())
		}
	}
}
