// Package api serves HTTP: the metric routes, the reverse proxy for all others,
// problem documents, and the admin port.
package api

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/metricache/metricache/api/auth"
	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/metric"
)

// Upstream is the analytics service that the API stands in front of.
type Upstream interface {
	// Catalog returns the metrics that we may answer for a tenant. It is the
	// same value for as long as nothing in it changes.
	Catalog(ctx context.Context, tenant string, header http.Header) (*metric.Catalog, error)
	// Foreign returns the results of the request's foreign metrics, in order.
	Foreign(ctx context.Context, request *metric.Request, header http.Header) ([]jsontext.Value, error)
	// Writing says that definitions are about to change, and done that they may have. The write runs on the context returned.
	Writing(ctx context.Context) (_ context.Context, done func())
}

// Options configures the API.
type Options struct {
	Engine   *fragment.Engine
	Catalog  func() *metric.Catalog
	Policy   metric.Policy
	Auth     auth.Authenticator
	Identity *auth.Identity // nil if a tenant's users may all see each other

	// These three are nil without an upstream. Sample sees every reply and must not block.
	Upstream Upstream
	Proxy    http.Handler
	Sample   func(plan *fragment.Plan, reply *fragment.Reply, header http.Header, body []byte)

	// UpstreamComputes sends on the requests that use what only the warehouse origin has.
	UpstreamComputes bool
	Holds            Holds // nil if they are off

	MaxRequests, MaxWaiting int
	ReadTimeout             time.Duration
	MemoBytes               int

	Log      *slog.Logger
	Registry prometheus.Registerer
}

type server struct {
	Options
	admission *admission
	memos     memos
	durations *prometheus.HistogramVec
	refusals  *prometheus.CounterVec
}

// New returns the handler of the API port.
func New(o Options) http.Handler {
	auto := promauto.With(o.Registry)
	s := &server{
		Options: o, admission: newAdmission(o.MaxRequests, o.MaxWaiting), memos: newMemos(o.MemoBytes, auto),
		durations: auto.NewHistogramVec(prometheus.HistogramOpts{
			Name: "metricache_request_duration_seconds", Help: "Time to answer a metric-results request.",
			Buckets: prometheus.ExponentialBuckets(0.00025, 2, 18),
		}, []string{"outcome"}),
		refusals: auto.NewCounterVec(prometheus.CounterOpts{
			Name: "metricache_refusals_total", Help: "Requests that we answered with an error, by status.",
		}, []string{"status"}),
	}
	s.refusals.WithLabelValues("500")
	s.refusals.WithLabelValues("503")
	router := chi.NewRouter()
	router.Post("/v1/metric-results", s.results)
	if o.Holds != nil {
		s.routeHolds(router)
	}
	if o.Upstream != nil {
		router.NotFound(s.passThrough)
		router.MethodNotAllowed(s.passThrough)
		return router
	}
	router.Get("/v1/metric-definitions", s.definitions)
	router.Get("/health", func(http.ResponseWriter, *http.Request) {})
	router.NotFound(func(w http.ResponseWriter, _ *http.Request) {
		problem{http.StatusNotFound, "not_found", "there is no such route", details{}}.write(w)
	})
	return router
}

func (s *server) definitions(w http.ResponseWriter, r *http.Request) {
	if _, err := s.Auth.Authenticate(r.Context(), r.Header); err != nil {
		s.refuse(w, r, err)
		return
	}
	writeJSON(w, http.StatusOK, "application/json", metric.Marshal(s.Catalog().Listing(s.Policy)))
}

func writeJSON(w http.ResponseWriter, status int, contentType string, body []byte) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = w.Write(body) // a caller who left needs no reply
}

const correlationHeader = "X-Correlation-Id"

// credentials returns what goes with a request that we make for the caller. No
// other header does, so none can change a result that is then shared.
func credentials(r *http.Request, caller auth.Caller) http.Header {
	header := http.Header{auth.TenantHeader: {caller.Tenant}}
	for _, name := range [...]string{"Authorization", correlationHeader, "X-Request-Id", "Traceparent", "Tracestate"} {
		if values := r.Header[name]; len(values) > 0 {
			header[name] = values[:1]
		}
	}
	return header
}
