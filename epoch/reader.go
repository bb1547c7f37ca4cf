package epoch

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/metricache/metricache/internal/flow"
)

// ReadTimeout bounds one reading, and so what a sick ClickHouse can add to a request.
const ReadTimeout = 2 * time.Second

var errSlow = errors.New("reading epochs took too long")

// Source reads the epochs of relations from the database. A Reader makes one call at a time.
type Source interface {
	Fingerprint(ctx context.Context, relations []Relation, purpose Purpose) (Snapshot, error)
}

// Purpose says what a reading is for.
type Purpose int

const (
	// ToLookUp readings come with every request, and must be quick.
	ToLookUp Purpose = iota
	// ToStore readings vouch for rows that were just read, and may not rely on an earlier look at anything.
	ToStore
)

// question is one caller's part of a reading.
type question struct {
	relations []Relation
	purpose   Purpose
}

// Reader reads epochs, one reading at a time. All who ask during one share the next.
type Reader struct {
	source   Source
	breaker  *flow.Breaker
	log      *slog.Logger
	duration prometheus.Histogram
	changes  *prometheus.CounterVec
	rounds   *flow.Rounds[question, Snapshot]

	latest  atomic.Pointer[Snapshot]
	lastUse atomic.Int64          // when a caller last accepted an older reading, in Unix seconds
	outage  atomic.Pointer[error] // set while readings are not worth waiting for

	lag      atomic.Int64 // the least time that the last few readings took
	probedAt atomic.Int64 // in Unix nanoseconds
	unrest   unrest

	// Only the running reading uses these.
	logged    map[uncached]bool
	durations []time.Duration
	counters  map[Relation]prometheus.Counter
}

type uncached struct {
	relation Relation
	reason   string
}

// NewReader returns a Reader that has read nothing yet.
func NewReader(source Source, breaker *flow.Breaker, log *slog.Logger, registry prometheus.Registerer) *Reader {
	r := &Reader{source: source, breaker: breaker, log: log, logged: map[uncached]bool{}, durations: make([]time.Duration, slowReadings)}
	r.unrest.relations = map[Relation]*churn{}
	r.counters = map[Relation]prometheus.Counter{}
	r.rounds = flow.NewRounds(r.readForAll)
	r.duration = promauto.With(registry).NewHistogram(prometheus.HistogramOpts{
		Name: "metricache_epoch_read_duration_seconds", Help: "Time of one reading of epochs.",
		Buckets: prometheus.ExponentialBuckets(0.001, 2, 12),
	})
	r.changes = promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
		Name: "metricache_relation_changes_total", Help: "Readings that found a table or view changed.",
	}, []string{"relation"})
	r.latest.Store(&Snapshot{})
	return r
}

// Present returns at once with a ticket for epochs whose reading began at most
// maxAge ago. With a maxAge of zero, the reading begins after the call.
func (r *Reader) Present(relations []Relation, maxAge time.Duration) Ticket {
	latest := r.Latest()
	if maxAge > 0 {
		r.lastUse.Store(time.Now().Unix())
	}
	if allYounger(latest, relations, maxAge) {
		return Ready(present{latest, r})
	}
	return r.ask(question{relations, ToLookUp})
}

// ask returns a ticket for the next reading.
func (r *Reader) ask(q question) Ticket {
	// During an outage the reading still goes ahead, to find out when it ends. But nobody waits for it.
	outage := r.outage.Load()
	round := r.rounds.Ask(q)
	return func(ctx context.Context) (Pin, error) {
		if outage != nil {
			return Unpinned{}, *outage
		}
		epochs, err := round.Wait(ctx)
		if err != nil {
			return Unpinned{}, err
		}
		return present{epochs, r}, nil
	}
}

func allYounger(epochs Snapshot, relations []Relation, maxAge time.Duration) bool {
	now := time.Now()
	for _, relation := range relations {
		e := epochs[relation]
		if e == nil || now.Sub(e.ReadAt) >= maxAge {
			return false
		}
	}
	return true
}

// Read returns the epochs of at least these relations, from a reading that begins after the call.
func (r *Reader) Read(ctx context.Context, relations []Relation) (Snapshot, error) {
	pin, err := r.Present(relations, 0)(ctx)
	return pin.Epochs(), err
}

// Latest returns the last epoch read of each relation, however old.
func (r *Reader) Latest() Snapshot { return *r.latest.Load() }

// LatestPin is Latest as a pin. It is only good for guessing what a request will find.
func (r *Reader) LatestPin() Pin { return present{r.Latest(), r} }

// KeepFresh reads ahead, so that callers who allow maxAge need not wait. It
// rests while nobody asks, and returns when ctx ends.
func (r *Reader) KeepFresh(ctx context.Context, maxAge time.Duration) {
	const idleAfter = 10 * time.Second
	ticks := time.Tick(max(maxAge/2, 10*time.Millisecond))
	for {
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
		idle := time.Since(time.Unix(r.lastUse.Load(), 0))
		if idle < idleAfter+2*maxAge {
			r.Present(slices.Collect(maps.Keys(r.Latest())), 0)
		}
	}
}

// readForAll makes one reading for all who share it.
func (r *Reader) readForAll(asked []question) (Snapshot, error) {
	relations := map[Relation]bool{}
	purpose := ToLookUp
	for _, q := range asked {
		purpose = max(purpose, q.purpose)
		for _, relation := range q.relations {
			relations[relation] = true
		}
	}
	began := time.Now()
	var fresh Snapshot
	err := r.breaker.Do(func() (err error) {
		ctx, cancel := context.WithTimeoutCause(context.Background(), ReadTimeout, errSlow)
		defer cancel()
		fresh, err = r.source.Fingerprint(ctx, slices.Collect(maps.Keys(relations)), purpose)
		r.noteDuration(time.Since(began))
		return err
	})
	if err == nil {
		r.outage.Store(nil)
		return r.record(fresh, began), nil
	}
	failedSlowly := time.Since(began) > ReadTimeout/2
	if failedSlowly || r.breaker.Tripped() {
		r.outage.Store(&err)
	} else {
		r.outage.Store(nil)
	}
	return nil, err
}

// changesOf returns a relation's counter. Past mostCounted relations, the further ones share one.
func (r *Reader) changesOf(relation Relation) prometheus.Counter {
	const mostCounted = 500
	if counter := r.counters[relation]; counter != nil {
		return counter
	}
	if len(r.counters) >= mostCounted {
		return r.changes.WithLabelValues("(other)")
	}
	r.counters[relation] = r.changes.WithLabelValues(strings.ToValidUTF8(relation.String(), "?"))
	return r.counters[relation]
}

// record lays a reading over the earlier ones.
func (r *Reader) record(fresh Snapshot, began time.Time) Snapshot {
	all := maps.Clone(r.Latest())
	for relation, e := range fresh {
		e.ReadAt = began
		e.Since = began
		changes := r.changesOf(relation)
		if old := all[relation]; old != nil {
			r.unrest.noteReading(relation, old, e)
			if old.Whole == e.Whole {
				e.Since = old.Since
			} else {
				changes.Inc()
			}
		}
		all[relation] = e
		note := uncached{relation, e.Uncacheable}
		if e.Uncacheable != "" && !r.logged[note] {
			r.logged[note] = true
			r.log.Warn("relation is not cached", "relation", relation.String(), "reason", e.Uncacheable)
		}
	}
	r.latest.Store(&all)
	return all
}
