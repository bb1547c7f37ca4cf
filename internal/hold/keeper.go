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
	"github.com/metricache/metricache/internal/clickhouse"
	"github.com/metricache/metricache/internal/metric"
)

const (
	defaultMaxLag = 3 * time.Hour
	// Taking a hold lasts about leastMaxLag, so a shorter lag could not be kept.
	leastMaxLag = 100 * time.Millisecond
	// Connections is how many queries a Keeper runs at once, at most.
	Connections = 6
)

// Options configures a Keeper.
type Options struct {
	Client    *clickhouse.Client
	Database  string // to write in
	Epochs    *epoch.Reader
	Relations func() []epoch.Relation // to hold
	// MaxLag is the ceiling of a hold's max_lag, and Idle how long an unused hold lasts.
	MaxLag, Idle time.Duration
	PerTenant    int
	Log          *slog.Logger
	Registry     prometheus.Registerer
}

// Keeper creates, finds and releases holds. A hold is found only by the tenant and subject that created it.
type Keeper struct {
	options Options
	client  *clickhouse.Client
	// These two keep holds from taking the connections that other queries need.
	taking, finding *semaphore.Weighted
	clones          prometheus.Gauge
}

// New returns a Keeper without waiting for ClickHouse. Call its Run.
func New(o Options) *Keeper {
	return &Keeper{
		options: o,
		client:  o.Client.OneThread(),
		taking:  semaphore.NewWeighted(1),
		finding: semaphore.NewWeighted(Connections - 2),
		clones: promauto.With(o.Registry).NewGauge(prometheus.GaugeOpts{
			Name: "metricache_hold_clones", Help: "Clones that read holds keep.",
		}),
	}
}

// Create takes a hold on the present. A maxLag of zero means the default.
func (k *Keeper) Create(ctx context.Context, owner epoch.Owner, maxLag time.Duration) (*epoch.Hold, error) {
	if maxLag > k.options.MaxLag {
		return nil, metric.Invalid("max_lag", "it may be at most %s (--hold-max-lag)", k.options.MaxLag)
	}
	if maxLag == 0 {
		maxLag = min(defaultMaxLag, k.options.MaxLag)
	}
	if err := k.taking.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer k.taking.Release(1)
	records, err := k.live(ctx, time.Now())
	if err != nil {
		return nil, err
	}
	ofTenant := slices.DeleteFunc(records, func(r record) bool { return r.owner.Tenant != owner.Tenant })
	if len(ofTenant) >= k.options.PerTenant {
		return nil, epoch.ErrTooManyHolds
	}
	r := record{id: rand.Text(), owner: owner, maxLag: max(maxLag, leastMaxLag)}
	if err := k.take(ctx, &r); err != nil {
		return nil, err
	}
	return k.holdOf(r), nil
}

// Use returns a hold for a request. It advances one that lags too far, and puts off its expiry.
func (k *Keeper) Use(ctx context.Context, owner epoch.Owner, id string) (*epoch.Hold, error) {
	r, err := k.find(ctx, owner, id, func(r *record) error {
		if time.Until(r.expires) > k.options.Idle*9/10 {
			return nil
		}
		r.expires = time.Now().Add(k.options.Idle)
		return k.write(ctx, *r)
	})
	if err != nil {
		return nil, err
	}
	if time.Since(r.taken) > r.maxLag {
		return k.advance(ctx, owner, id, r.taken)
	}
	return k.holdOf(r), nil
}

// Advance moves a hold to the present.
func (k *Keeper) Advance(ctx context.Context, owner epoch.Owner, id string) (*epoch.Hold, error) {
	return k.advance(ctx, owner, id, time.Now())
}

// advance moves a hold to the present unless it has meanwhile moved past a moment.
func (k *Keeper) advance(ctx context.Context, owner epoch.Owner, id string, past time.Time) (*epoch.Hold, error) {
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
	return k.holdOf(r), nil
}

// Release ends a hold, and drops the clones that no other has.
func (k *Keeper) Release(ctx context.Context, owner epoch.Owner, id string) error {
	_, err := k.find(ctx, owner, id, func(r *record) error {
		r.released = true
		r.expires = time.Now().Add(k.options.Idle) // so that this row outlasts the others
		if err := k.write(ctx, *r); err != nil {
			return err
		}
		_, _ = k.sweep(ctx) // Run tries again
		return nil
	})
	return err
}

// find looks up an owner's live hold and gives it to then.
func (k *Keeper) find(ctx context.Context, owner epoch.Owner, id string, then func(*record) error) (record, error) {
	if id == "" {
		return record{}, epoch.ErrNoHold
	}
	if err := k.finding.Acquire(ctx, 1); err != nil {
		return record{}, err
	}
	defer k.finding.Release(1)
	records, err := k.read(ctx, id, time.Now())
	if err != nil {
		return record{}, err
	}
	if len(records) != 1 || records[0].owner != owner {
		return record{}, epoch.ErrNoHold
	}
	err = then(&records[0])
	return records[0], err
}

func (k *Keeper) holdOf(r record) *epoch.Hold {
	h := &epoch.Hold{
		ID: r.id, AsOf: r.taken, MaxLag: r.maxLag,
		Held: epoch.Snapshot{}, Clones: map[epoch.Relation]epoch.Relation{}, Problems: map[epoch.Relation]string{},
	}
	for _, t := range r.tables {
		if t.Clone == "" {
			h.Problems[t.Relation] = t.Problem
			continue
		}
		h.Held[t.Relation] = t.Epoch
		h.Clones[t.Relation] = epoch.Relation{Database: k.options.Database, Name: t.Clone}
	}
	return h
}
