// Package hold keeps read holds: views of the tables as they were at one
// moment, made of ClickHouse clones and usable on any replica.
package hold

import (
	"context"
	"crypto/rand"
	"log/slog"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/semaphore"

	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/metric"
	"github.com/metricache/metricache/internal/query"
	"github.com/metricache/metricache/internal/warehouse"
)

// Taking a hold lasts about leastMaxLag, so a shorter lag could not be kept.
const defaultMaxLag, leastMaxLag = 3 * time.Hour, 100 * time.Millisecond

// Options configures a Keeper.
type Options struct {
	Client    *warehouse.Client
	Database  string // to write in
	Epochs    *epoch.Reader
	Relations func() []epoch.Relation // to hold
	// MaxLag is the ceiling of a hold's max_lag, Idle how long an unused hold lasts, and PerTenant the cap on their number.
	MaxLag, Idle time.Duration
	PerTenant    int
	Log          *slog.Logger
	Registry     prometheus.Registerer
}

// Keeper creates, finds and releases holds. A hold is found only by the tenant and subject that created it.
type Keeper struct {
	Options
	// These keep holds from taking the connections that other queries need.
	taking, finding *semaphore.Weighted
	clones          prometheus.Gauge
}

// Connections is how many queries a Keeper runs at once, at most.
const Connections = 6

// New returns a Keeper without waiting for ClickHouse. Call its Run.
func New(o Options) *Keeper {
	return &Keeper{
		Options: o, taking: semaphore.NewWeighted(1), finding: semaphore.NewWeighted(Connections - 2),
		clones: promauto.With(o.Registry).NewGauge(prometheus.GaugeOpts{Name: "metricache_hold_clones", Help: "Clones that read holds keep."}),
	}
}

// Create takes a hold on the present. A maxLag of zero means the default.
func (k *Keeper) Create(ctx context.Context, owner fragment.Owner, maxLag time.Duration) (*fragment.Hold, error) {
	if maxLag > k.MaxLag {
		return nil, metric.Invalid("max_lag", "it may be at most %s (--hold-max-lag)", k.MaxLag)
	}
	if maxLag == 0 {
		maxLag = min(defaultMaxLag, k.MaxLag)
	}
	if err := k.taking.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer k.taking.Release(1)
	records, err := k.live(ctx, "", time.Now())
	if err != nil {
		return nil, err
	}
	if len(slices.DeleteFunc(records, func(r record) bool { return r.tenant != owner.Tenant })) >= k.PerTenant {
		return nil, fragment.ErrTooManyHolds
	}
	r := record{id: rand.Text(), tenant: owner.Tenant, subject: owner.Subject, maxLag: max(maxLag, leastMaxLag)}
	if err := k.take(ctx, &r); err != nil {
		return nil, err
	}
	return k.hold(r), nil
}

// Use returns a hold for a request. It advances one that lags too far, and puts off its expiry.
func (k *Keeper) Use(ctx context.Context, owner fragment.Owner, id string) (*fragment.Hold, error) {
	r, err := k.find(ctx, owner, id, func(r *record) error {
		if time.Until(r.expires) > k.Idle*9/10 {
			return nil
		}
		r.expires = time.Now().Add(k.Idle)
		return k.write(ctx, *r)
	})
	if err != nil {
		return nil, err
	}
	if time.Since(r.taken) > r.maxLag {
		return k.advance(ctx, owner, id, r.taken)
	}
	return k.hold(r), nil
}

// Advance moves a hold to the present.
func (k *Keeper) Advance(ctx context.Context, owner fragment.Owner, id string) (*fragment.Hold, error) {
	return k.advance(ctx, owner, id, time.Now())
}

// advance moves a hold to the present unless it has meanwhile moved past a moment.
func (k *Keeper) advance(ctx context.Context, owner fragment.Owner, id string, past time.Time) (*fragment.Hold, error) {
	if err := k.taking.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer k.taking.Release(1)
	r, err := k.find(ctx, owner, id, func(r *record) error {
		if r.taken.After(past) {
			return nil
		}
		return k.take(ctx, r)
	})
	if err != nil {
		return nil, err
	}
	return k.hold(r), nil
}

// Release ends a hold, and drops the clones that no other has.
func (k *Keeper) Release(ctx context.Context, owner fragment.Owner, id string) error {
	_, err := k.find(ctx, owner, id, func(r *record) error {
		r.released, r.expires = true, time.Now().Add(k.Idle) // so that this row outlasts the others
		err := k.write(ctx, *r)
		if err == nil {
			_, _ = k.sweep(ctx) // Run tries again
		}
		return err
	})
	return err
}

// find looks up an owner's live hold and gives it to then.
func (k *Keeper) find(ctx context.Context, owner fragment.Owner, id string, then func(*record) error) (record, error) {
	if id == "" {
		return record{}, fragment.ErrNoHold
	}
	if err := k.finding.Acquire(ctx, 1); err != nil {
		return record{}, err
	}
	defer k.finding.Release(1)
	records, err := k.live(ctx, id, time.Now())
	if err != nil {
		return record{}, err
	}
	if len(records) != 1 || records[0].tenant != owner.Tenant || records[0].subject != owner.Subject {
		return record{}, fragment.ErrNoHold
	}
	err = then(&records[0])
	return records[0], err
}

func (k *Keeper) hold(r record) *fragment.Hold {
	h := &fragment.Hold{
		ID: r.id, AsOf: r.taken, MaxLag: r.maxLag,
		Epochs: epoch.Snapshot{}, Clones: map[query.Relation]query.Relation{}, Problems: map[query.Relation]string{},
	}
	for _, t := range r.tables {
		if relation := query.Relation(t.Relation); t.Clone == "" {
			h.Problems[relation] = t.Problem
		} else {
			h.Epochs[t.Relation], h.Clones[relation] = t.Epoch, query.Relation{Database: k.Database, Name: t.Clone}
		}
	}
	return h
}
