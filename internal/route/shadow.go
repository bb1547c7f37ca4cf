package route

import (
	"context"
	"math"
	"net/http"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/upstream"
)

// Shadow compares a share of the replies with the upstream's, one at a time and off the request.
type Shadow struct {
	engine   *fragment.Engine
	upstream *upstream.Upstream
	every    uint64
	seen     atomic.Uint64
	busy     atomic.Bool
	outcomes *prometheus.CounterVec
}

// NewShadow returns a Shadow for a share above 0.
func NewShadow(engine *fragment.Engine, up *upstream.Upstream, share float64, registry prometheus.Registerer) *Shadow {
	s := &Shadow{
		engine: engine, upstream: up, every: uint64(math.Round(1 / share)),
		outcomes: promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
			Name: "metricache_verifications_total", Help: "Replies that were compared with the upstream's.",
		}, []string{"outcome"}),
	}
	s.outcomes.WithLabelValues("disagreed")
	return s
}

// Sample offers the reply to a request. It never waits.
func (s *Shadow) Sample(plan *fragment.Plan, reply *fragment.Reply, header http.Header, body []byte) {
	if !reply.HasEpochs() || s.seen.Add(1)%s.every != 0 || s.busy.Swap(true) {
		return
	}
	go func() {
		outcome := s.check(context.Background(), plan, reply, header, body)
		s.busy.Store(false)
		s.outcomes.WithLabelValues(outcome).Inc()
	}()
}

func (s *Shadow) check(ctx context.Context, plan *fragment.Plan, reply *fragment.Reply, header http.Header, body []byte) (outcome string) {
	response, err := s.upstream.Client.Results(ctx, plan.Request.Tenant, header, body)
	if err != nil || response.Status != http.StatusOK {
		return "skipped"
	}
	differences, err := Compare(reply.Body, response.Body)
	if err == nil && len(differences) == 0 {
		return "agreed"
	}
	if err != nil || !s.engine.Unchanged(ctx, plan, reply) {
		return "skipped"
	}
	outcome = "skipped"
	for _, d := range differences {
		if s.upstream.Distrust(ctx, plan.Request.Tenant, header, d.Metric, d.Path) {
			outcome = "disagreed"
		}
	}
	return outcome
}
