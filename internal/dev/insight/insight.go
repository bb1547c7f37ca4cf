// Package insight stands in for a later release of Insight's analytics service: one that resolves people in each query
// and knows compare_to, rollups, absences and failed views. It runs real SQL on ClickHouse, and shares no logic with
// the product, so that tests can take its replies for the truth.
package insight

import (
	"cmp"
	"context"
	"net/http"
	"net/http/httptest"
	"sync/atomic"

	"github.com/metricache/metricache/internal/dev/embedded"
	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/metric"
)

// DefaultLogComment is how the log_comment of Insight's own queries starts.
const DefaultLogComment = "metric-results:"

// Options says what a Server stands on.
type Options struct {
	ClickHouse *embedded.ClickHouse
	// Database holds the sample, after Reshape.
	Database string
	// Gateway signs the callers' tokens, and says whom they may see.
	Gateway *rig.Gateway
	// LogComment replaces DefaultLogComment. Tests that share a ClickHouse each need their own.
	LogComment string
}

// Server is a running stand-in.
type Server struct {
	URL string

	options  Options
	listener *httptest.Server
	knobs    atomic.Pointer[Knobs]
	observed atomic.Pointer[[]observedDates]
}

// Start serves on a free loopback port.
func Start(ctx context.Context, options Options) (*Server, error) {
	options.LogComment = cmp.Or(options.LogComment, DefaultLogComment)
	s := &Server{options: options}
	s.Set(Knobs{})
	if err := s.Revalidate(ctx); err != nil {
		return nil, err
	}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /health", serveHealth)
	routes.HandleFunc("GET /v1/metric-definitions", s.serveListing)
	routes.HandleFunc("POST /v1/metric-results", s.serveResults)
	s.listener = httptest.NewServer(allowAnyOrigin(routes))
	s.URL = s.listener.URL
	return s, nil
}

// Close cancels the requests in flight, and waits for them.
func (s *Server) Close() {
	s.listener.CloseClientConnections()
	s.listener.Close()
}

// Flags puts a sidecar in front of this server. It still needs a Redis.
func (s *Server) Flags() []string {
	flags := []string{
		"--upstream-url=" + s.URL,
		"--upstream-revision=stand-in",
		"--upstream-log-comment=" + s.options.LogComment,
		"--clickhouse-url=http://" + s.options.ClickHouse.HTTP + "/" + s.options.Database,
	}
	return append(flags, s.options.Gateway.Flags()...)
}

// Post sends a metric-results request straight to this server. headers are as for rig.Do.
func (s *Server) Post(ctx context.Context, body []byte, headers ...string) (rig.Reply, error) {
	return rig.Do(ctx, http.MethodPost, s.URL+"/v1/metric-results", body, headers...)
}

func allowAnyOrigin(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Access-Control-Allow-Origin", "*")
		w.Header().Set("Vary", "origin, access-control-request-method, access-control-request-headers")
		next.ServeHTTP(w, r)
	})
}

func serveHealth(w http.ResponseWriter, _ *http.Request) {
	writeJSON(w, map[string]string{"status": "healthy"})
}

func writeJSON[T any](w http.ResponseWriter, body T) {
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(metric.Marshal(body))
}
