package fragment

import (
	"slices"
	"time"
)

const (
	// SoughtAfter is the number of different requests that must miss a population before it is built in a hurry.
	SoughtAfter = 3
	// loadTimeLasts is how long the slowest recent miss stands for what a miss takes.
	loadTimeLasts = 30 * time.Second
	// stalledAfter is how long the builder may finish nothing before callers stop waiting for it.
	stalledAfter = 15 * time.Second
	// crowd is the number of misses at once that leave a build on one thread too little of ClickHouse.
	crowd = 8
)

// queue is what the registry knows of the background builder. Its fields are guarded by Registry.mu.
type queue struct {
	keys map[string]bool // of the populations that it is about to build
	// changed is closed, and replaced, whenever a build ends or keys is replaced.
	changed chan struct{}
	// movedAt is when a build last ended, or work came after there was none.
	movedAt time.Time
	// surveyed is when the builder began to work keys out.
	surveyed time.Time
	demand   chan struct{}
}

func newQueue() queue { return queue{changed: make(chan struct{}), demand: make(chan struct{}, 1)} }

func (q *queue) wake() {
	select {
	case q.demand <- struct{}{}:
	default:
	}
}

func (q *queue) announce() {
	close(q.changed)
	q.changed = make(chan struct{})
}

// Demand gets a value when a request has missed a population that is built in the background.
func (r *Registry) Demand() <-chan struct{} { return r.queue.demand }

// Sought reports whether several requests have lately missed a population under this key.
func (r *Registry) Sought(population *Route, key string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	known, found := r.records.GetIfPresent(population.ID())
	return found && r.sought(known, key)
}

func (r *Registry) sought(known *record, key string) bool {
	sameData := known.key == key || known.key == ""
	return sameData && known.misses >= SoughtAfter && r.now().Sub(known.use.Last) < loadTimeLasts
}

// seekAlong makes populations sought if one of the others that their request has missed is.
func (r *Registry) seekAlong(populations, others []*Route) {
	if len(populations) == 0 {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.ContainsFunc(others, func(other *Route) bool { return r.recordOf(other).misses >= SoughtAfter }) {
		return
	}
	for _, population := range populations {
		known := r.recordOf(population)
		known.misses = max(known.misses, SoughtAfter)
		known.use.Requests = max(known.use.Requests, SoughtAfter)
	}
	r.queue.wake()
}

// missTime is the longest that a miss has lately taken, or zero. Until the first one ends, it is that one's age.
func (known *record) missTime(now time.Time) time.Duration {
	switch {
	case now.Sub(known.loadedAt) < loadTimeLasts:
		return known.loadTime
	case known.loading > 0 && now.Sub(known.loadingSince) < loadTimeLasts:
		return now.Sub(known.loadingSince)
	default:
		return 0
	}
}

// MissTime is the longest that a request which lacked a population has lately taken to load.
func (r *Registry) MissTime(population *Route) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.recordOf(population).missTime(r.now())
}

// SetQueue tells the registry the keys of the populations that are being built in the background, or are next.
// They are what the builder made of the misses until surveyed. A zero time says that it has stopped.
func (r *Registry) SetQueue(keys []string, surveyed time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.queue.surveyed = surveyed
	if len(r.queue.keys) == 0 {
		r.queue.movedAt = r.now()
	}
	r.queue.keys = make(map[string]bool, len(keys))
	for _, key := range keys {
		r.queue.keys[key] = true
	}
	r.queue.announce()
}

// noteBuildEnded wakes the callers who wait for background builds.
func (r *Registry) noteBuildEnded() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.queue.movedAt = r.now()
	r.queue.announce()
}

// noteLoad records that a request begins to load what its populations would have given it.
// The request must call end, which records how long that took if it succeeded.
func (r *Registry) noteLoad(s *sheet) (end func(succeeded bool)) {
	began := r.now()
	var records []*record
	for i := range s.pieces {
		if p := &s.pieces[i]; p.lacksPopulation(InBackground) || p.lacksPopulation(OnDemand) {
			records = append(records, r.beginLoad(&p.Populations[0], began))
		}
	}
	return func(succeeded bool) {
		for _, known := range records {
			r.endLoad(known, r.now().Sub(began), succeeded)
		}
	}
}

func (r *Registry) beginLoad(population *Route, now time.Time) *record {
	r.mu.Lock()
	defer r.mu.Unlock()
	known := r.recordOf(population)
	if known.loading == 0 {
		known.loadingSince = now
	}
	known.loading++
	if known.loading >= crowd {
		known.crowdedAt = now
	}
	return known
}

func (r *Registry) endLoad(known *record, took time.Duration, succeeded bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	known.loading--
	if succeeded && (took > known.loadTime || r.now().Sub(known.loadedAt) > loadTimeLasts) {
		known.loadTime = took
		known.loadedAt = r.now()
	}
}

// patience returns how long a caller may wait for populations. It is zero unless their misses overlap.
func (r *Registry) patience(populations []*Route) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	var patience time.Duration
	for _, population := range populations {
		known := r.recordOf(population)
		if missTime := known.missTime(r.now()); known.missGap < missTime {
			patience = max(patience, missTime)
		}
	}
	return patience
}

// patienceInCrowd is patience for populations that are built on demand, and zero unless
// a crowd has lately missed them. It also returns the event of a build's end.
func (r *Registry) patienceInCrowd(populations []*Route) (<-chan struct{}, time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var patience time.Duration
	for _, population := range populations {
		known := r.recordOf(population)
		missTime := known.missTime(r.now())
		// While the crowd waits, none of it is loading.
		if r.now().Sub(known.crowdedAt) < 2*missTime {
			patience = max(patience, missTime)
		}
	}
	return r.queue.changed, patience
}

// soonKeyed reports whether populations that have no key yet are sought, and have not been so for long.
func (r *Registry) soonKeyed(populations []*Route) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return !slices.ContainsFunc(populations, func(population *Route) bool {
		known := r.recordOf(population)
		return !r.sought(known, "") || r.now().Sub(known.firstMissAt) > stalledAfter
	})
}

// expect reports whether the builder is at work on all of some populations, or has
// yet to look at them since the caller missed them. It also returns the event to wait for.
func (r *Registry) expect(populations []*slot, missed time.Time) (<-chan struct{}, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	passedOver := func(population *slot) bool {
		worthALook := missed.After(r.queue.surveyed) && r.sought(r.recordOf(population.route), population.key)
		return !r.queue.keys[population.key] && !worthALook
	}
	stalled := len(r.queue.keys) > 0 && r.now().Sub(r.queue.movedAt) > stalledAfter
	return r.queue.changed, !r.queue.surveyed.IsZero() && !stalled && !slices.ContainsFunc(populations, passedOver)
}
