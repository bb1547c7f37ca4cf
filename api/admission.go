package api

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// Bodies and replies up to these sizes are bounded by the number of requests alone. Larger ones share a budget.
	smallBody  = 64 << 10
	smallReply = 512 << 10
	maxWait    = 30 * time.Second
)

// busy is the limit that a request could not get past in time.
type busy string

func (b busy) Error() string { return string(b) }

// admission bounds the requests in flight by their number and by their size.
type admission struct {
	requests, bodies, replies budget
	waiting                   atomic.Int64
	maxWaiting                int
}

// budget is one thing that requests share.
type budget struct {
	name string
	size int
	left *semaphore.Weighted
}

// permits is what one request holds of each budget.
type permits struct{ requests, bodies, replies int64 }

func newAdmission(o Options) *admission {
	newBudget := func(name string, size int) budget { return budget{name, size, semaphore.NewWeighted(int64(size))} }
	return &admission{
		requests:   newBudget("requests in flight (--max-requests)", o.MaxRequests),
		bodies:     newBudget("memory for large requests", o.BodyBytes),
		replies:    newBudget("memory for large replies", o.ReplyBytes),
		maxWaiting: o.MaxWaiting,
	}
}

// acquire waits for an amount of a budget, or for all of it if that is less. It returns what it took.
func (a *admission) acquire(ctx context.Context, from budget, amount int) (int64, error) {
	wanted := int64(min(amount, from.size))
	if from.left.TryAcquire(wanted) {
		return wanted, nil
	}
	waiting := a.waiting.Add(1)
	defer a.waiting.Add(-1)
	if waiting > int64(a.maxWaiting) {
		return 0, busy(fmt.Sprintf("the limits of %d requests in flight (--max-requests) and %d waiting (--max-waiting) are reached",
			a.requests.size, a.maxWaiting))
	}
	ctx, cancel := context.WithTimeoutCause(ctx, maxWait, busy("the request waited "+maxWait.String()+" for the limit of "+from.name))
	defer cancel()
	if err := from.left.Acquire(ctx, wanted); err != nil {
		return 0, context.Cause(ctx)
	}
	return wanted, nil
}

// reserve waits until there is memory for a reply of about so many bytes.
func (a *admission) reserve(ctx context.Context, held *permits, bytes int) (err error) {
	if bytes > smallReply {
		held.replies, err = a.acquire(ctx, a.replies, bytes)
	}
	return err
}

func (a *admission) release(held *permits) {
	if held.replies > 0 {
		a.replies.left.Release(held.replies)
	}
	if held.bodies > 0 {
		a.bodies.left.Release(held.bodies)
	}
	a.requests.left.Release(held.requests)
}
