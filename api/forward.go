package api

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"net/http"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/metricache/metricache/api/auth"
	"github.com/metricache/metricache/api/traffic"
	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/metric"
)

var errTooLargeForUs = &fragment.ForwardError{Reason: "too_large"}

// forward gives the upstream a metric-results request as it came, but for a tenant header that the token contradicts.
func (s *server) forward(x *exchange, why *fragment.ForwardError, cause error) fragment.Status {
	if x.namesHold() {
		return s.refuseExchange(x, metric.Invalid(holdHeader,
			"only the analytics service could answer this request (%s), and it cannot be held", why.Reason))
	}
	if errors.Is(why, fragment.ErrOddReply) {
		s.options.Log.Warn("forwarding a request whole", "error", cause, "correlation_id", x.r.Header.Get(correlationHeader))
	}
	if why.Unknown != "" {
		s.counts.unknownName(why.Unknown)
	}
	x.held.account.Keep(requestBytes(len(x.body)))
	if err := s.admission.admitMiss(x.r.Context(), &x.held); err != nil {
		return s.refuseExchange(x, err)
	}

	ctx, cancel := s.engine.Limit(x.r.Context())
	defer cancel()
	r := x.r.Clone(ctx)
	if errors.Is(cause, errBodyTooLarge) { // some of it is still unread
		r.Body = io.NopCloser(io.MultiReader(bytes.NewReader(x.body), x.r.Body))
	} else {
		r.Body = io.NopCloser(bytes.NewReader(x.body))
		r.ContentLength = int64(len(x.body))
		r.TransferEncoding = nil
	}
	r.Header.Set(auth.TenantHeader, x.user.Tenant)
	return s.relay(x, r, why.Reason)
}

// relay passes r on in place of the exchange's own request, and notes how the upstream answered.
func (s *server) relay(x *exchange, r *http.Request, reason string) fragment.Status {
	status := s.engine.Bypassed(fragment.Bypass(reason))
	x.w.Header().Set("Cache-Status", cacheStatus(status))
	began := time.Now()
	watched := &statusWatcher{ResponseWriter: x.w, tell: func(code int) { x.result = upstreamResult(code, reason) }}
	s.options.Upstream.ServeHTTP(watched, r)
	x.answer.OriginTime += time.Since(began)
	if x.r.Context().Err() != nil {
		x.result = traffic.Result{Outcome: traffic.Refused}
	}
	if x.result.Outcome == traffic.Failed {
		return refused
	}
	return status
}

// forwardUnauthenticated leaves a request to the upstream, which checks tokens by itself, because we cannot.
// Nothing of the cache is used, and nobody vouches for a tenant header.
func (s *server) forwardUnauthenticated(x *exchange, cause error) fragment.Status {
	if s.logPace.Allow() {
		s.options.Log.Error("forwarding a request whole", "error", cause, "correlation_id", x.r.Header.Get(correlationHeader))
	}
	r := x.r.Clone(x.r.Context())
	r.Header.Del(auth.TenantHeader)
	return s.relay(x, r, "issuer_unavailable")
}

// passThrough proxies every route but ours, and notices writes to metric definitions.
func (s *server) passThrough(w http.ResponseWriter, r *http.Request) {
	reads := r.Method == http.MethodGet || r.Method == http.MethodHead || r.Method == http.MethodOptions
	aboutDefinitions := strings.HasPrefix(path.Clean(r.URL.Path)+"/", "/v1/metrics/")
	if reads || !aboutDefinitions {
		s.options.Upstream.ServeHTTP(w, r)
		return
	}
	ctx, end := s.options.Upstream.BeginWrite(r.Context())
	watched := &statusWatcher{ResponseWriter: w, tell: end}
	defer watched.tellOnce(http.StatusBadGateway) // if there was no reply, the write may have happened
	s.options.Upstream.ServeHTTP(watched, r.WithContext(ctx))
}

// statusWatcher tells of a reply's status before the caller can learn of it.
type statusWatcher struct {
	http.ResponseWriter
	tell func(status int)
	once sync.Once
}

func (w *statusWatcher) tellOnce(status int) { w.once.Do(func() { w.tell(status) }) }

func (w *statusWatcher) WriteHeader(status int) {
	if status >= http.StatusOK {
		w.tellOnce(status)
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *statusWatcher) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// addUpstreamHeaders gives one of our own replies the headers that the upstream's would have.
func (s *server) addUpstreamHeaders(w http.ResponseWriter, r *http.Request) {
	if !s.hasUpstream() {
		return
	}
	maps.Copy(w.Header(), s.options.Upstream.CORS(r.Context(), r.Header.Get("Origin")))
	if id := r.Header[requestIDHeader]; id != nil {
		w.Header()[requestIDHeader] = id[:1]
	}
}
