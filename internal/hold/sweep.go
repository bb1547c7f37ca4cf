package hold

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/metricache/metricache/internal/clickhouse/quote"
	"github.com/metricache/metricache/internal/flow"
)

const (
	// grace keeps an expired hold's clones for a request that has just renewed it, on any clock.
	grace      = 2 * time.Second
	sweepEvery = 5 * time.Second

	clonesSQL = `SELECT name FROM system.tables WHERE database = %s AND startsWith(name, %s) AND comment = %s`
)

// Run drops the clones of expired holds, and those that a crash has left, until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	failedBefore := false
	for ctx.Err() == nil {
		left, err := k.sweep(ctx)
		if err == nil {
			k.clones.Set(float64(left))
		} else if !failedBefore && ctx.Err() == nil {
			k.options.Log.Warn("clones were not swept", "error", err)
		}
		failedBefore = err != nil
		flow.Sleep(ctx, sweepEvery)
	}
}

// sweep drops the clones that no hold has, and counts the others. It lists them before it reads the holds; see take.
func (k *Keeper) sweep(ctx context.Context) (int, error) {
	sql := fmt.Sprintf(clonesSQL, quote.Text(k.options.Database), quote.Text(clonePrefix), quote.Text(cloneComment))
	clones, err := k.client.Texts(ctx, "holds", sql)
	if err != nil || len(clones) == 0 {
		return 0, err
	}
	records, err := k.live(ctx, time.Now().Add(-grace))
	if err != nil {
		return 0, err
	}
	left := 0
	for _, name := range clones {
		if slices.ContainsFunc(records, func(r record) bool { return slices.Contains(r.clones, name) }) {
			left++
			continue
		}
		drop := "DROP TABLE IF EXISTS " + k.qualified(name) + " SETTINGS max_table_size_to_drop = 0"
		if err := k.client.Exec(ctx, "holds", drop); err != nil {
			return 0, err
		}
	}
	return left, nil
}
