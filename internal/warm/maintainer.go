// Package warm keeps populations built in the background: those that are in
// use, and the dashboard's rolling windows.
//
// Every replica runs it. Each population is still computed by one of them,
// because building goes through a lease and through Redis, as a miss does.
package warm

import (
	"context"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/flow"
	"github.com/metricache/metricache/internal/metric"
)

const (
	// Epochs are looked at this often: while something waits to be built, otherwise, and when nobody reads.
	busyPoll  = time.Second
	poll      = 4 * time.Second
	quietPoll = time.Minute
	// quietAfter is how long after the last use the polls become quiet.
	quietAfter = 10 * time.Minute
	// leastPause keeps a stream of misses from having every one of them surveyed.
	leastPause = 100 * time.Millisecond
)

// Options configures a Maintainer.
type Options struct {
	Engine *fragment.Engine
	Epochs *epoch.Reader
	// Routes returns a tenant's, as far as they are known without asking anyone.
	Routes  func(tenant string) fragment.Routes
	Queries *flow.Fair // whose other users come first
	// Pending is given the views of sought populations that have no key until the router knows what they read.
	Pending func(views []*metric.View)
	// Windows and Tenants say which rolling windows to keep. Days end in Zone.
	Windows, Tenants []string
	Zone             *time.Location
	// Memory is what the populations may take together, and TTL how long the cache keeps one.
	Memory   int
	TTL      time.Duration
	Log      *slog.Logger
	Registry prometheus.Registerer
}

// Progress counts the populations that are maintained, by their state.
type Progress struct{ Ready, Settling, Queued, Skipped int }

// Maintainer builds populations. Only Progress may be called while it runs.
type Maintainer struct {
	options  Options
	gauge    *prometheus.GaugeVec
	progress atomic.Pointer[Progress]

	targets  targets
	states   map[fragment.PopulationID]*state
	lastUsed time.Time
	running  int // builds
	ended    chan build
}

// New returns a Maintainer. Call its Run.
func New(o Options) *Maintainer {
	m := &Maintainer{options: o, lastUsed: time.Now(), ended: make(chan build, soughtAtOnce)}
	m.targets = targets{options: o, allUses: o.Engine.Populations().Uses}
	m.gauge = promauto.With(o.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "metricache_maintained_populations", Help: "Populations that are kept built, by state.",
	}, []string{"state"})
	m.report(Progress{})
	return m
}

// Progress returns the latest counts.
func (m *Maintainer) Progress() Progress { return *m.progress.Load() }

func (m *Maintainer) report(p Progress) {
	m.progress.Store(&p)
	m.gauge.WithLabelValues("ready").Set(float64(p.Ready))
	m.gauge.WithLabelValues("settling").Set(float64(p.Settling))
	m.gauge.WithLabelValues("queued").Set(float64(p.Queued))
	m.gauge.WithLabelValues("skipped").Set(float64(p.Skipped))
}

// Run works until ctx ends. It looks again after every build, since requests may need something else first by then.
func (m *Maintainer) Run(ctx context.Context) {
	registry := m.options.Engine.Populations()
	defer registry.SetQueue(nil, time.Time{})
	defer m.awaitBuilds(ctx)
	for ctx.Err() == nil {
		now := time.Now()
		found := m.survey(ctx, now)
		registry.SetQueue(keysOf(slices.Concat(found.building, found.sought)), now)
		if len(found.pending) > 0 {
			m.options.Pending(found.pending)
		}
		// What requests keep missing is built without a rest: each build takes more load off the origin than it adds.
		for left := found.sought; len(left) > 0 && m.running < soughtAtOnce; {
			var batch []*state
			batch, left = nextBatch(left)
			m.start(ctx, batch, found.pin, false)
		}
		if m.running == 0 && len(found.queued) > 0 {
			batch, _ := nextBatch(found.queued)
			m.start(ctx, batch, found.pin, true)
		}
		m.pause(ctx, found.dueSoon)
	}
}

func keysOf(states []*state) []string {
	keys := make([]string, len(states))
	for i, s := range states {
		keys[i] = s.Key
	}
	return keys
}

// pause waits until a build has ended, a request has missed a population, or it is time to look again.
func (m *Maintainer) pause(ctx context.Context, dueSoon bool) {
	length := poll
	if dueSoon {
		length = busyPoll
	} else if time.Since(m.lastUsed) > quietAfter {
		length = quietPoll
	}
	due := time.After(min(length, m.options.TTL/lastPart/3))
	rested := time.After(leastPause)
	var demand <-chan struct{}
	for {
		select {
		case <-rested:
			demand = m.options.Engine.Populations().Demand()
			continue
		case b := <-m.ended:
			m.finish(ctx, b)
		case <-demand:
		case <-due:
		case <-ctx.Done():
		}
		return
	}
}
