// Package api serves HTTP: the metric routes, the reverse proxy for all others, and problem documents.
package api

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"

	"github.com/metricache/metricache/api/auth"
	"github.com/metricache/metricache/api/traffic"
	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/flow"
	"github.com/metricache/metricache/internal/metric"
)

// Upstream is the analytics service that the API stands in front of.
type Upstream interface {
	// Handler passes a request on unchanged.
	http.Handler
	// CORS returns the headers that the service sends to pages of an origin.
	CORS(ctx context.Context, origin string) http.Header
	// BeginWrite says that definitions are about to change, and end that they may have. The write runs on the context returned.
	BeginWrite(ctx context.Context) (_ context.Context, end func(status int))
	// Offer sees every request that we have answered from the present. It must not block.
	Offer(plan *fragment.Plan, caller fragment.Caller, status fragment.Status)
}

// Options configures the API.
type Options struct {
	Engine *fragment.Engine
	// Listing describes our own metrics. It is served where there is no upstream.
	Listing    func() metric.Listing
	Auth       auth.Authenticator
	Visibility auth.Visibility
	Upstream   Upstream // nil if there is none
	Holds      Holds
	// PageOrigins are those whose browser pages may call an API that has no upstream.
	PageOrigins []string

	MaxRequests, MaxWaiting int
	Memory                  *flow.Memory
	ReadTimeout             time.Duration

	// A request that takes longer than SlowRequest is logged.
	SlowRequest time.Duration
	Traffic     *traffic.Recorder
	Log         *slog.Logger
	Registry    prometheus.Registerer
}

type server struct {
	options   Options
	engine    *fragment.Engine
	admission *admission
	counts    *counts
	logPace   *rate.Limiter // of the lines about requests, so that an outage does not flood the log
}

// New returns the handler of the API port.
func New(o Options) http.Handler {
	s := &server{options: o, engine: o.Engine, admission: newAdmission(o), counts: newCounts(o.Registry), logPace: rate.NewLimiter(20, 200)}
	router := chi.NewRouter()
	router.Post("/v1/metric-results", s.results)
	if o.Holds != (NoHolds{}) {
		s.routeHolds(router)
	}
	if s.hasUpstream() {
		router.NotFound(s.passThrough)
		router.MethodNotAllowed(s.passThrough)
		return router
	}
	router.Get("/v1/metric-definitions", s.definitions)
	router.Get("/health", func(http.ResponseWriter, *http.Request) {})
	router.NotFound(func(w http.ResponseWriter, _ *http.Request) { errNoRoute.write(w) })
	return allowPages(o.PageOrigins, router)
}

func (s *server) hasUpstream() bool { return s.options.Upstream != nil }

func (s *server) definitions(w http.ResponseWriter, r *http.Request) {
	if _, err := s.options.Auth.Authenticate(r.Context(), r.Header); err != nil {
		s.refuse(w, r, err)
		return
	}
	writeJSON(w, http.StatusOK, "application/json", metric.Marshal(s.options.Listing()))
}

func writeJSON(w http.ResponseWriter, status int, contentType string, body []byte) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = w.Write(body) // a caller who left needs no reply
}
