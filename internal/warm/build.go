package warm

import (
	"context"
	"slices"
	"time"

	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/flow"
)

const (
	batchSize = 32
	// soughtAtOnce is the number of batches that are built side by side while requests keep missing them.
	soughtAtOnce = 12
)

// build is a batch that has ended.
type build struct {
	batch []*state
	err   error
	// gentle says that no request was missing it.
	gentle bool
	took   time.Duration
}

// nextBatch takes the first of a queue, with all others that the same query can compute.
func nextBatch(queue []*state) (batch, rest []*state) {
	for _, s := range queue {
		if len(batch) < batchSize && sameQuery(queue[0].Route, s.Route) {
			batch = append(batch, s)
		} else {
			rest = append(rest, s)
		}
	}
	return batch, rest
}

func sameQuery(a, b *fragment.Route) bool {
	sameWindows := a.View.Period == b.View.Period && a.View.Relay.CompareTo == b.View.Relay.CompareTo
	sameTables := a.Origin == b.Origin && slices.Equal(epoch.RelationsOf(a.Reads), epoch.RelationsOf(b.Reads))
	return sameWindows && sameTables && a.View.Tenant == b.View.Tenant && a.View.Kind == b.View.Kind
}

// start builds a batch in the background. Its end comes through m.ended, and must be given to finish.
func (m *Maintainer) start(ctx context.Context, batch []*state, pin epoch.Pin, gentle bool) {
	populations := make([]fragment.Population, len(batch))
	for i, s := range batch {
		s.building = true
		populations[i] = s.Population
	}
	m.running++
	go func() {
		began := time.Now()
		err := flow.Protect(func() error { return m.options.Engine.Build(ctx, populations, pin) })
		if err != nil && ctx.Err() == nil {
			view := populations[0].Route.View
			m.options.Log.Warn("populations were not built in the background", "metric", view.Metric.Key, "view", view.Kind, "error", err)
		}
		m.ended <- build{batch: batch, err: err, gentle: gentle, took: time.Since(began)}
	}()
}

// finish takes in the end of a build. A rest follows a gentle one, and counts as a build without a batch.
func (m *Maintainer) finish(ctx context.Context, b build) {
	for _, s := range b.batch {
		s.noteBuild(time.Now(), m.options.TTL, b.err)
	}
	if !b.gentle {
		m.running--
		return
	}
	go func() {
		m.options.Queries.Yield(ctx, b.took)
		m.ended <- build{}
	}()
}

func (m *Maintainer) awaitBuilds(ctx context.Context) {
	for m.running > 0 {
		m.finish(ctx, <-m.ended)
	}
}
