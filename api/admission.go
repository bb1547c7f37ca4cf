package api

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/metricache/metricache/internal/flow"
)

const maxWait = 30 * time.Second

// busy is the limit that a request could not get past in time.
type busy string

func (b busy) Error() string { return string(b) }

// admission bounds all requests by their memory, and those that need an origin by their number too.
// So a hit never waits for a place that misses have taken.
type admission struct {
	memory                  *flow.Memory
	misses                  *flow.Fair
	maxRequests, maxWaiting int
	waiting                 atomic.Int64
}

// permits is what one request holds.
type permits struct {
	tenant  string
	account *flow.Account
	miss    bool
}

func newAdmission(o Options) *admission {
	return &admission{memory: o.Memory, misses: flow.NewFair(o.MaxRequests), maxRequests: o.MaxRequests, maxWaiting: o.MaxWaiting}
}

// open returns the permits of a request that holds nothing yet. The caller must release them.
func (a *admission) open(tenant string) permits {
	return permits{tenant: tenant, account: a.memory.Open(tenant)}
}

// charge waits until the request may have so many more bytes.
func (a *admission) charge(ctx context.Context, held *permits, use flow.Use, bytes int) error {
	if err := held.account.Charge(use, bytes); !errors.Is(err, flow.ErrCrowded) {
		return err
	}
	return a.wait(ctx, "memory", func(ctx context.Context) error { return held.account.Await(ctx, use, bytes) })
}

// admitMiss waits until the request may go to an origin.
func (a *admission) admitMiss(ctx context.Context, held *permits) error {
	if held.miss || a.misses.TryAcquire(held.tenant) {
		held.miss = true
		return nil
	}
	err := a.wait(ctx, "requests at the origin (--max-requests)", func(ctx context.Context) error { return a.misses.Acquire(ctx, held.tenant) })
	held.miss = err == nil
	return err
}

func (a *admission) wait(ctx context.Context, limit string, until func(context.Context) error) error {
	waiting := a.waiting.Add(1)
	defer a.waiting.Add(-1)
	if waiting > int64(a.maxWaiting) {
		return busy(fmt.Sprintf("the limits of %s and of %d waiting (--max-waiting) are reached", limit, a.maxWaiting))
	}
	ctx, cancel := limitWait(ctx, limit)
	defer cancel()
	err := until(ctx)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func limitWait(ctx context.Context, limit string) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, maxWait, busy("the request waited "+maxWait.String()+" for the limit of "+limit))
}

func (a *admission) releaseMiss(held *permits) {
	if held.miss {
		held.miss = false
		a.misses.Release(held.tenant)
	}
}

func (a *admission) release(held *permits) {
	a.releaseMiss(held)
	held.account.Release()
}
