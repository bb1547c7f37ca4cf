package api

import (
	"context"
	"net/http"
	"time"

	"github.com/metricache/metricache/api/auth"
	"github.com/metricache/metricache/api/traffic"
	"github.com/metricache/metricache/fragment"
)

const (
	correlationHeader = "X-Correlation-Id"
	requestIDHeader   = "X-Request-Id"
)

// exchange is one request on its way through.
type exchange struct {
	w       http.ResponseWriter
	r       *http.Request
	arrived time.Time
	held    permits

	// receive sets these.
	user   auth.Caller
	caller fragment.Caller
	body   []byte
	csv    bool // whether to reply with that. An upstream has none

	// These tell how it went, as far as it got.
	plan                                *fragment.Plan
	answer                              fragment.Answer
	receiveTime, planTime, identityTime time.Duration
	// result is set if the request was refused or forwarded whole, and err is then the cause.
	result traffic.Result
	err    error
}

// receive finds out who is asking, then admits the request and reads its body.
func (s *server) receive(ctx context.Context, x *exchange) error {
	defer func() { x.receiveTime = time.Since(x.arrived) }()
	user, err := s.options.Auth.Authenticate(ctx, x.r.Header)
	if err != nil {
		return err
	}
	x.user = user
	x.csv = !s.hasUpstream() && prefersCSV(x.r)
	x.held = s.admission.open(user.Tenant)
	x.caller = fragment.Caller{Tenant: user.Tenant, Header: credentials(x.r, user)}
	return s.readBody(ctx, x)
}

// credentials returns what goes with a request that we make for the caller. No
// other header does, so none can change a result that is then shared.
func credentials(r *http.Request, user auth.Caller) http.Header {
	header := http.Header{auth.TenantHeader: {user.Tenant}}
	for _, name := range [...]string{"Authorization", "Origin", correlationHeader, requestIDHeader, "Traceparent", "Tracestate"} {
		if values := r.Header[name]; len(values) > 0 {
			header[name] = values[:1]
		}
	}
	return header
}
