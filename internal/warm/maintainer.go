// Package warm keeps populations built in the background: those that are in
// use, and the dashboard's rolling windows.
//
// Every replica runs it. Each population is still computed by one of them,
// because building goes through the same lease and the same Redis as a miss.
package warm

import (
	"context"
	"log/slog"
	"slices"
	"sync"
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
	busyPoll, poll, quietPoll = time.Second, 4 * time.Second, time.Minute
	quietAfter                = 10 * time.Minute
	// An epoch must last settleTime before it is built for. That doubles each
	// time that yet another one ends within shortLived, up to longestSettle.
	settleTime, shortLived, longestSettle = 2 * time.Second, time.Minute, 2 * time.Minute
	// retryAfter is the rest between two builds under one key, so that neither an error nor an eviction loops.
	retryAfter = time.Minute
	batchSize  = 32
)

// Options configures a Maintainer.
type Options struct {
	Engine  *fragment.Engine
	Queries *flow.Fair // whose other users come first
	Catalog func() *metric.Catalog
	Policy  metric.Policy
	// Names, Tenants and Zone say which rolling windows to keep.
	Names, Tenants []string
	Zone           *time.Location
	Log            *slog.Logger
	Registry       prometheus.Registerer
}

// Progress counts the populations that are maintained, by their state.
type Progress struct{ Ready, Settling, Queued, Skipped int }

// Maintainer is safe for concurrent use.
type Maintainer struct {
	Options
	gauge *prometheus.GaugeVec

	mu       sync.Mutex
	uses     map[fragment.PopulationID]*use
	lastRead time.Time
	progress Progress

	// Only Run uses these.
	states   map[fragment.PopulationID]*state
	windowed struct {
		catalog     *metric.Catalog
		periods     []metric.Period
		populations []fragment.Population
	}
}

// state is one population under its latest key.
type state struct {
	population           fragment.Population
	key                  string
	since, tried, stored time.Time
	restless             int // keys in a row that were short-lived
	bytes                int // when it was last seen
}

// New returns a Maintainer. Give its Used to the engine, and call Run.
func New(o Options) *Maintainer {
	m := &Maintainer{Options: o, uses: map[fragment.PopulationID]*use{}, lastRead: time.Now()}
	m.gauge = promauto.With(o.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "metricache_maintained_populations", Help: "Populations that are kept built, by state.",
	}, []string{"state"})
	m.report(Progress{})
	return m
}

// Progress returns the latest counts.
func (m *Maintainer) Progress() Progress {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.progress
}

func (m *Maintainer) report(p Progress) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.progress = p
	for state, count := range map[string]int{"ready": p.Ready, "settling": p.Settling, "queued": p.Queued, "skipped": p.Skipped} {
		m.gauge.WithLabelValues(state).Set(float64(count))
	}
}

// Run works until ctx ends, one query at a time.
func (m *Maintainer) Run(ctx context.Context) {
	for ctx.Err() == nil {
		queue, epochs, soon := m.survey(ctx, time.Now())
		if len(queue) > 0 {
			m.build(ctx, queue, epochs)
			continue
		}
		pause := poll
		m.mu.Lock()
		if soon {
			pause = busyPoll
		} else if time.Since(m.lastRead) > quietAfter {
			pause = quietPoll
		}
		m.mu.Unlock()
		sleep(ctx, min(pause, max(m.Engine.Cache.TTL/6, 100*time.Millisecond)))
	}
}

func sleep(ctx context.Context, length time.Duration) {
	select {
	case <-time.After(length):
	case <-ctx.Done():
	}
}

// survey reads the epochs, renews what is about to expire, and returns what to build now, and whether more is due soon.
func (m *Maintainer) survey(ctx context.Context, now time.Time) (queue []*state, _ epoch.Snapshot, soon bool) {
	targets := m.targets(now)
	var relations []epoch.Relation
	for _, p := range targets {
		if !slices.Contains(relations, p.Relation()) {
			relations = append(relations, p.Relation())
		}
	}
	epochs, err := m.Engine.Epochs.Ask(relations, 0).Wait(ctx)
	if err != nil {
		return nil, nil, false
	}
	cache, states := m.Engine.Cache, make(map[fragment.PopulationID]*state, len(targets))
	room := cache.Memory * 7 / 8 // the rest is for what requests bring
	var progress Progress
	var renew []string
	for _, p := range targets {
		if states[p.ID()] != nil {
			continue
		}
		s := m.follow(p, m.Engine.Key(p, epochs), now)
		states[p.ID()] = s
		value := cache.Recall(s.key)
		if value != nil {
			s.bytes = cap(value)
		}
		switch room -= s.bytes; {
		case s.key == "" || room < 0 || value == nil && now.Sub(s.tried) < retryAfter:
			progress.Skipped++
		case value != nil:
			if progress.Ready++; now.Sub(s.stored) > cache.TTL/2 {
				renew, s.stored = append(renew, s.key), now
			}
		case now.Sub(s.since) < min(settleTime<<max(0, s.restless-2), longestSettle):
			progress.Settling++
			soon = soon || s.restless <= 2
		default:
			progress.Queued++
			queue = append(queue, s)
		}
	}
	m.states = states
	m.Engine.Renew(renew)
	m.report(progress)
	return queue, epochs, soon
}

// follow returns a population's state under its present key.
func (m *Maintainer) follow(p fragment.Population, key string, now time.Time) *state {
	old := m.states[p.ID()]
	if old != nil && old.key == key {
		return old
	}
	s := &state{population: p, key: key, since: now, stored: now}
	if old != nil {
		m.Engine.Cache.Forget(old.key) // or it would keep the new one out, having been read more often
		if s.bytes = old.bytes; now.Sub(old.since) < shortLived {
			s.restless = min(old.restless+1, 16)
		}
	}
	return s
}

// build takes the first of the queue, with all others that the same query can
// compute. Then it rests, and for longer while requests need ClickHouse.
func (m *Maintainer) build(ctx context.Context, queue []*state, epochs epoch.Snapshot) {
	began, first := time.Now(), queue[0].population
	var batch []fragment.Population
	for _, s := range queue {
		if p, view := s.population, s.population.View(); len(batch) < batchSize && p.Relation() == first.Relation() &&
			view.Tenant == first.View().Tenant && view.Period == first.View().Period && view.Kind == first.View().Kind {
			batch, s.tried, s.stored = append(batch, p), began, began
		}
	}
	if err := m.Engine.Build(ctx, batch, epochs); err != nil && ctx.Err() == nil {
		m.Log.Warn("populations were not built in the background", "relation", first.Relation().String(), "error", err)
	}
	took := time.Since(began)
	for range 8 {
		if sleep(ctx, took/4); m.Queries.Idle() {
			break
		}
	}
}
