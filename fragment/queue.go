package fragment

import (
	"time"
)

const (
	// SoughtAfter is the number of different requests that must miss a population before any waits for its build.
	SoughtAfter = 3
	// loadTimeLasts is how long the slowest recent miss stands for what a miss takes.
	loadTimeLasts = 30 * time.Second
)

// queue is what the registry knows of the background builder. Its fields are guarded by Registry.mu.
type queue struct {
	keys map[string]bool // of the populations that it is about to build
	// changed is closed, and replaced, whenever a build ends or keys is replaced.
	changed   chan struct{}
	lastBuilt time.Time
	// stalled says that a caller waited in vain and nothing was built meanwhile. Nobody waits until something is.
	stalled bool
	demand  chan struct{}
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

// SetQueue tells the registry the keys of the populations that are being built in the background, or are next.
func (r *Registry) SetQueue(keys []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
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
	r.queue.lastBuilt = r.now()
	r.queue.stalled = false
	r.queue.announce()
}

// noteLoadTime records how long a request took to load what its background populations would have given it.
func (r *Registry) noteLoadTime(s *sheet, took time.Duration) {
	for i := range s.pieces {
		p := &s.pieces[i]
		if _, computed := p.sources(); !computed || p.Builder != InBackground || len(p.Populations) == 0 {
			continue
		}
		r.mu.Lock()
		known := r.recordOf(&p.Populations[0])
		if took > known.loadTime || r.now().Sub(known.loadedAt) > loadTimeLasts {
			known.loadTime = took
			known.loadedAt = r.now()
		}
		r.mu.Unlock()
	}
}

// expect returns how long a caller may wait for populations in all, which is
// zero unless each is sought and queued. It also returns the event to wait for.
func (r *Registry) expect(populations []*slot) (<-chan struct{}, time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var patience time.Duration
	for i, population := range populations {
		known := r.recordOf(population.route)
		// A build that has just computed it has not always stored it yet.
		wanted := r.sought(known, population.key) || known.key == population.key && known.misses == 0
		timeKnown := r.now().Sub(known.loadedAt) < loadTimeLasts
		if r.queue.stalled || !r.queue.keys[population.key] || !wanted || !timeKnown {
			return nil, 0
		}
		if i == 0 || known.loadTime < patience {
			patience = known.loadTime
		}
	}
	return r.queue.changed, patience
}

func (r *Registry) noteWaitInVain(since time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.queue.stalled = r.queue.lastBuilt.Before(since)
}
