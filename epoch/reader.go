package epoch

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/sony/gobreaker/v2"
)

const (
	// readTimeout bounds one reading, and so what a sick ClickHouse can add to a request.
	readTimeout  = 2 * time.Second
	crowd        = 16
	longestPause = 5 * time.Millisecond
)

// Reader reads epochs, one reading at a time. All who ask during one share the next.
type Reader struct {
	db       Database
	breaker  *gobreaker.CircuitBreaker[struct{}]
	log      *slog.Logger
	duration prometheus.Histogram

	latest  atomic.Pointer[Snapshot]
	lastUse atomic.Int64 // Unix seconds

	mu      sync.Mutex
	next    *reading // not yet begun
	running bool
	sick    error // why the last reading failed, if it was slow to or the breaker is open

	// Only the reading goroutine uses these.
	logged      map[[2]string]bool // relation and reason
	definitions map[Relation]definition
}

type reading struct {
	relations map[Relation]bool
	askers    int
	done      chan struct{}
	snapshot  Snapshot
	err       error
}

// NewReader returns a Reader that has read nothing yet.
func NewReader(db Database, breaker *gobreaker.CircuitBreaker[struct{}], log *slog.Logger, registry prometheus.Registerer) *Reader {
	r := &Reader{db: db, breaker: breaker, log: log, logged: map[[2]string]bool{}, definitions: map[Relation]definition{}}
	r.duration = promauto.With(registry).NewHistogram(prometheus.HistogramOpts{
		Name: "metricache_epoch_read_duration_seconds", Help: "Time of one reading of epochs.",
		Buckets: prometheus.ExponentialBuckets(0.001, 2, 12),
	})
	r.latest.Store(&Snapshot{})
	return r
}

// Ticket is a snapshot that may still be on its way.
type Ticket struct {
	snapshot Snapshot
	reading  *reading
	err      error
}

// Ready returns a ticket for a snapshot that is at hand.
func Ready(snapshot Snapshot) Ticket { return Ticket{snapshot: snapshot} }

// Ask returns at once with a ticket for epochs whose reading began at most
// maxAge ago. With a maxAge of zero, it begins after the call.
func (r *Reader) Ask(relations []Relation, maxAge time.Duration) Ticket {
	latest := r.Latest()
	if len(relations) == 0 {
		return Ticket{snapshot: latest}
	}
	if maxAge > 0 {
		now := time.Now()
		r.lastUse.Store(now.Unix())
		tooOld := func(relation Relation) bool {
			return latest[relation] == nil || now.Sub(latest[relation].ReadAt) > maxAge
		}
		if !slices.ContainsFunc(relations, tooOld) {
			return Ticket{snapshot: latest}
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.next == nil {
		r.next = &reading{relations: map[Relation]bool{}, done: make(chan struct{})}
	}
	for _, relation := range relations {
		r.next.relations[relation] = true
	}
	if r.next.askers++; !r.running {
		r.running = true
		go r.run()
	}
	if r.sick != nil { // the reading goes ahead as a probe, and nobody waits for it
		return Ticket{err: r.sick}
	}
	return Ticket{reading: r.next}
}

// Wait returns the snapshot, which holds at least the relations asked for.
func (t Ticket) Wait(ctx context.Context) (Snapshot, error) {
	if t.reading == nil {
		return t.snapshot, t.err
	}
	select {
	case <-t.reading.done:
		return t.reading.snapshot, t.reading.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// Latest returns the last epoch read of each relation, however old.
func (r *Reader) Latest() Snapshot { return *r.latest.Load() }

// KeepFresh reads ahead, so that callers who allow maxAge need not wait. It
// rests while nobody asks, and returns when ctx ends.
func (r *Reader) KeepFresh(ctx context.Context, maxAge time.Duration) {
	const idleAfter = 10 * time.Second
	ticks := time.Tick(max(maxAge/2, 10*time.Millisecond))
	for {
		select {
		case <-ticks:
			if time.Since(time.Unix(r.lastUse.Load(), 0)) < idleAfter+2*maxAge {
				r.Ask(slices.Collect(maps.Keys(r.Latest())), 0)
			}
		case <-ctx.Done():
			return
		}
	}
}

func (r *Reader) run() {
	for {
		r.mu.Lock()
		current := r.next
		r.next, r.running = nil, current != nil
		r.mu.Unlock()
		if current == nil {
			return
		}
		began := time.Now()
		_, current.err = r.breaker.Execute(func() (_ struct{}, err error) {
			current.snapshot, err = r.read(slices.Collect(maps.Keys(current.relations)))
			return
		})
		r.mu.Lock()
		if r.sick = nil; time.Since(began) > readTimeout/2 || r.breaker.State() != gobreaker.StateClosed {
			r.sick = current.err
		}
		r.mu.Unlock()
		close(current.done)
		// Under load, a short pause lets more requests share the next reading, and gives ClickHouse a rest.
		if current.askers >= crowd {
			time.Sleep(min(time.Since(began)/3, longestPause))
		}
	}
}

var errSlow = errors.New("reading epochs took too long")

func (r *Reader) read(relations []Relation) (Snapshot, error) {
	began := time.Now()
	ctx, cancel := context.WithTimeoutCause(context.Background(), readTimeout, errSlow)
	defer cancel()
	fresh, err := r.fingerprint(ctx, relations)
	r.duration.Observe(time.Since(began).Seconds())
	if err != nil {
		return nil, err
	}
	snapshot := maps.Clone(r.Latest())
	for relation, e := range fresh {
		e.Since, e.ReadAt = began, began
		if old := snapshot[relation]; old != nil && old.Whole == e.Whole {
			e.Since = old.Since
		}
		if note := [2]string{relation.String(), e.Uncacheable}; e.Uncacheable != "" && !r.logged[note] {
			r.logged[note] = true
			r.log.Warn("relation is not cached", "relation", note[0], "reason", note[1])
		}
		snapshot[relation] = e
	}
	r.latest.Store(&snapshot)
	return snapshot, nil
}
