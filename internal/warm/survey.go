package warm

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/metric"
)

const (
	// An epoch must last settleTime before it is built for. That doubles each
	// time that yet another one ends within shortLived, up to longestSettle.
	settleTime    = 2 * time.Second
	shortLived    = time.Minute
	longestSettle = 2 * time.Minute
	// calmChanges is the number of short-lived epochs in a row that one rebuild may bring.
	calmChanges = 2

	// A population is not built twice under one key within these times, so that neither an eviction nor an error loops.
	afterSuccess = 30 * time.Second
	afterFailure = time.Second
	// A population is computed again once only this part of its life is left. Nothing is ever renewed without that.
	lastPart = 4
)

// state is one population under its latest key.
type state struct {
	fragment.Population
	since     time.Time // when it got that key
	restless  int       // keys in a row that were short-lived
	building  bool
	notBefore time.Time
	// These are as it was last seen in memory. life is the longest that it has had left.
	bytes int
	life  time.Duration
}

func (s *state) noteBuild(now time.Time, ttl time.Duration, err error) {
	s.building = false
	s.notBefore = now.Add(min(afterSuccess, ttl/2))
	if err != nil { // the registry may want a longer rest
		s.notBefore = now.Add(afterFailure)
	}
}

func (s *state) settled(now time.Time) bool {
	return now.Sub(s.since) >= min(settleTime<<max(0, s.restless-calmChanges), longestSettle)
}

// findings is what a survey found to do.
type findings struct {
	pin epoch.Pin
	// sought and queued are the populations to build: those that requests keep missing, and the others.
	sought, queued []*state
	building       []*state
	pending        []*metric.View // are sought, but have no key yet
	dueSoon        bool
}

// survey reads the epochs, and returns what to build.
func (m *Maintainer) survey(ctx context.Context, now time.Time) findings {
	wanted := m.targets.list(now)
	var reads []epoch.Read
	for _, t := range wanted {
		reads = append(reads, t.route.Reads...)
		if t.lastUse.After(m.lastUsed) {
			m.lastUsed = t.lastUse
		}
	}
	pin, err := m.options.Epochs.Present(epoch.RelationsOf(reads), 0)(ctx)
	if err != nil {
		return findings{}
	}
	engine := m.options.Engine
	found := findings{pin: pin}
	states := make(map[fragment.PopulationID]*state, len(wanted))
	room := m.options.Memory
	var progress Progress
	for _, t := range wanted {
		s := m.follow(engine.Locate(t.route, pin), now)
		states[t.route.ID()] = s
		stored := engine.Stored(s.Population)
		if stored != nil {
			s.bytes = cap(stored)
			s.life = max(s.life, stored.Expires().Sub(now))
			s.Margin = s.life / lastPart
		}
		// One that lasts only a minute, as empty absences do, is not worth building for days on end.
		idleAndBrief := s.life > 0 && s.life < m.options.TTL/lastPart && !t.inUse(now)
		room -= s.bytes
		mayBuild := now.After(s.notBefore) && !engine.Populations().Resting(s.Route, s.Key)
		switch {
		case s.building:
			progress.Queued++
			found.building = append(found.building, s)
		case s.Route.Pending && engine.Populations().Sought(s.Route, s.Key):
			progress.Skipped++
			found.pending = append(found.pending, s.Route.View)
		case s.Key == "" || room < 0:
			progress.Skipped++
		case stored != nil:
			progress.Ready++
			if stored.Expires().Sub(now) <= s.Margin && mayBuild && !idleAndBrief {
				found.queued = append(found.queued, s)
			}
		case !mayBuild || idleAndBrief:
			progress.Skipped++
		case s.restless <= calmChanges && engine.Populations().Sought(s.Route, s.Key):
			progress.Queued++
			found.sought = append(found.sought, s)
		case !s.settled(now):
			progress.Settling++
			found.dueSoon = found.dueSoon || s.restless <= calmChanges
		default:
			progress.Queued++
			found.queued = append(found.queued, s)
		}
	}
	// Those whose misses take longest come first.
	slices.SortStableFunc(found.sought, func(a, b *state) int {
		return cmp.Compare(engine.Populations().MissTime(b.Route), engine.Populations().MissTime(a.Route))
	})
	m.states = states
	m.report(progress)
	return found
}

// follow returns a population's state under its present key.
func (m *Maintainer) follow(p fragment.Population, now time.Time) *state {
	old := m.states[p.Route.ID()]
	if old != nil && old.Key == p.Key {
		old.Route = p.Route
		return old
	}
	s := &state{Population: p, since: now}
	if old == nil || old.Key == "" {
		return s
	}
	m.options.Engine.Evict(old.Population) // or it would keep the new one out, having been read more often
	s.bytes = old.bytes
	if now.Sub(old.since) < shortLived {
		s.restless = min(old.restless+1, 16)
	}
	return s
}
