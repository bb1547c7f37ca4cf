package fragment

import (
	"errors"
	"sync"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/internal/metric"
)

const (
	mostPopulations = 10_000
	// The registry keeps a view's filters in memory, so it does not follow one with more than a dashboard would send.
	mostFilterBytes = 4096

	// After a failed build, a population rests for this long at first, and twice as long after each further one.
	firstRest       = time.Second
	unbuildableRest = time.Minute
	longestRest     = 30 * time.Minute
)

// PopulationID tells populations apart, whatever the epoch.
type PopulationID struct {
	tenant string
	probe  epoch.Digest
}

// ID identifies the population that a route describes.
func (r *Route) ID() PopulationID { return PopulationID{r.View.Tenant, r.Probe} }

// Registry knows each population's demand, use, cost and failures. It lives in the process:
// a failure here says nothing of another replica, or of this one after a restart.
type Registry struct {
	now func() time.Time

	mu      sync.Mutex
	records *otter.Cache[PopulationID, *record]
	people  map[string]*seenPeople // by tenant
	queue   queue
}

// record is one population's state.
type record struct {
	use Use

	// These are about the population under one key, and start anew when its tables change.
	key       string
	misses    int
	lastAsker string // the entities of the latest miss, so that a stampede counts once
	// missedAt is when the latest miss came, and missGap how long after the one before.
	firstMissAt, missedAt time.Time
	missGap               time.Duration
	failures              int
	retryAt               time.Time

	loads
	cost cost
}

// loads is how requests that lacked a population have fared, under any key.
type loads struct {
	// loadTime is the longest that one has lately taken, and loadedAt when that was.
	loadTime time.Duration
	loadedAt time.Time
	// loading is the number under way, of which there have been some since loadingSince.
	loading      int
	loadingSince time.Time
	crowdedAt    time.Time // when that number last reached a crowd
}

// Use is how a population has been asked for.
type Use struct {
	// View is one that is read out of it, and Company that view's. View is nil if the population is not followed.
	View    *metric.View
	Company []*metric.View
	// Kind tells which of that view's populations it is.
	Kind metric.Kind
	// Requests counts those that read it or, if it is built in the background, missed it.
	Requests int
	Last     time.Time
}

func newRegistry(now func() time.Time) *Registry {
	return &Registry{
		now:     now,
		records: otter.Must(&otter.Options[PopulationID, *record]{MaximumSize: mostPopulations}),
		people:  map[string]*seenPeople{},
		queue:   newQueue(),
	}
}

// Populations returns the engine's registry.
func (e *Engine) Populations() *Registry { return e.registry }

// recordOf returns a population's record. The caller holds mu.
func (r *Registry) recordOf(population *Route) *record {
	known, found := r.records.GetIfPresent(population.ID())
	if !found {
		known = &record{use: Use{Kind: population.View.Kind}}
		r.records.Set(population.ID(), known)
	}
	return known
}

// recordUnder is recordOf for the population's state under a key.
func (r *Registry) recordUnder(population *Route, key string) *record {
	known := r.recordOf(population)
	if known.key != key && known.key != "" { // misses from before it had any key still count
		*known = record{use: known.use, loads: known.loads, cost: known.cost}
	}
	known.key = key
	return known
}

func (r *Registry) countUse(known *record, p *part) {
	// While a route is pending, views with any company count for the population that has none.
	otherCompany := len(known.use.Company) != len(p.Company)
	if (known.use.View == nil || otherCompany) && followable(p) {
		known.use.View = p.View
		known.use.Company = p.Company
	}
	known.use.Requests++
	known.use.Last = r.now()
}

func followable(p *part) bool {
	bytes := 0
	for _, view := range append([]*metric.View{p.View}, p.Company...) {
		bytes += len(metric.Marshal(view.Filters))
	}
	return bytes <= mostFilterBytes
}

// noteUse counts a reply that an authorized caller got, at most once a second so that a repeat stays cheap.
func (r *Registry) noteUse(plan *Plan, reply *Reply) {
	second := r.now().Unix()
	if reply.noted.Swap(second) == second {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.notePeople(plan)
	counted := map[PopulationID]bool{}
	for _, p := range reply.readOuts {
		for i := range p.Populations {
			if population := &p.Populations[i]; !counted[population.ID()] {
				counted[population.ID()] = true
				r.countUse(r.recordOf(population), p)
			}
		}
	}
}

// noteMiss counts a request that lacked a population, and returns how many different ones have.
func (r *Registry) noteMiss(p *part, population *Route, key, asker string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	known := r.recordUnder(population, key)
	if known.lastAsker != asker {
		known.lastAsker = asker
		if known.misses == 0 {
			known.firstMissAt = r.now()
		}
		known.misses++
		known.missGap = r.now().Sub(known.missedAt)
		known.missedAt = r.now()
		if p.Builder == InBackground {
			r.countUse(known, p)
			r.queue.wake()
		}
	}
	return known.misses
}

// noteBuild records how building a population went.
func (r *Registry) noteBuild(population *slot, took time.Duration, o outcome) {
	r.mu.Lock()
	defer r.mu.Unlock()
	nothingWrong := o.err == nil || errors.Is(o.err, ErrCrowded) || errors.Is(o.err, epoch.ErrMoved)
	if other := r.recordOf(population.route).key; nothingWrong && other != "" && other != population.key {
		return // the record may be about newer data by now
	}
	known := r.recordUnder(population.route, population.key)
	known.misses = 0 // if it is evicted or has failed, it must earn its price again
	known.cost.build = took
	known.cost.spent = 0
	if o.err == nil {
		known.failures = 0
		return
	}
	if nothingWrong {
		return
	}
	// A build that fails slowly rests for longer, so that failing ones take a small share of the time.
	rest := max(firstRest, 4*took)
	if errors.Is(o.err, ErrUnbuildable) {
		rest = max(rest, unbuildableRest)
	}
	known.retryAt = r.now().Add(min(rest<<min(known.failures, 12), longestRest))
	known.failures++
}

// noteOwnLoads records what a batch has spent on views for a few entities, where a population could have served.
func (r *Registry) noteOwnLoads(results map[*Want]Result, took time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for want, result := range results {
		if want.Everyone || want.Route.Builder != OnDemand || len(want.Route.Populations) == 0 {
			continue
		}
		known := r.recordOf(&want.Route.Populations[0])
		known.cost.spent += took
		known.cost.entityBytes = result.Bytes() / max(1, len(want.IDs))
	}
}

func (r *Registry) costOf(population *Route) cost {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.recordOf(population).cost
}

func (r *Registry) resting(population *slot) bool { return r.Resting(population.route, population.key) }

// Resting reports whether a population has failed under this key, and is not to be tried again yet.
func (r *Registry) Resting(population *Route, key string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	known, found := r.records.GetIfPresent(population.ID())
	return found && known.key == key && r.now().Before(known.retryAt)
}

// Uses returns how each population that is followed has been asked for.
func (r *Registry) Uses() []Use {
	r.mu.Lock()
	defer r.mu.Unlock()
	var uses []Use
	for known := range r.records.Values() {
		if known.use.View != nil {
			uses = append(uses, known.use)
		}
	}
	return uses
}
