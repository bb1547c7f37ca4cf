// Package flow bounds and shares concurrent work: fair slots, memory, claims on keys, shared readings, breakers and background loops.
package flow

import (
	"context"
	"slices"
	"sync"
	"time"
)

// Fair hands out a fixed number of slots. A free slot goes to the waiting
// tenant that holds the fewest, and no tenant takes more than three quarters,
// so that one tenant's slow queries leave room for another's.
type Fair struct {
	mu        sync.Mutex
	free      int
	perTenant int
	held      map[string]int
	waiting   []*waiter // oldest first
}

type waiter struct {
	tenant  string
	granted chan struct{}
}

// NewFair returns a Fair with so many slots.
func NewFair(slots int) *Fair {
	return &Fair{free: slots, perTenant: slots - slots/4, held: map[string]int{}}
}

// Acquire waits for a slot. Unless it fails, the caller must Release it.
func (f *Fair) Acquire(ctx context.Context, tenant string) error {
	w := f.enqueue(tenant)
	select {
	case <-w.granted:
		return nil
	case <-ctx.Done():
		f.cancel(w)
		return context.Cause(ctx)
	}
}

// TryAcquire takes a slot if one is free for the tenant at once.
func (f *Fair) TryAcquire(tenant string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.free == 0 || f.held[tenant] >= f.perTenant {
		return false
	}
	f.free--
	f.held[tenant]++
	return true
}

func (f *Fair) enqueue(tenant string) *waiter {
	w := &waiter{tenant: tenant, granted: make(chan struct{})}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.waiting = append(f.waiting, w)
	f.grant()
	return w
}

// cancel takes a waiter out of the queue. If it got a slot just as it gave up, cancel frees the slot.
func (f *Fair) cancel(w *waiter) {
	f.mu.Lock()
	defer f.mu.Unlock()
	at := slices.Index(f.waiting, w)
	if at < 0 {
		f.release(w.tenant)
		return
	}
	f.waiting = slices.Delete(f.waiting, at, at+1)
}

// Release frees one of the tenant's slots.
func (f *Fair) Release(tenant string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.release(tenant)
}

// release is Release for a caller that holds f.mu.
func (f *Fair) release(tenant string) {
	f.free++
	f.held[tenant]--
	if f.held[tenant] == 0 {
		delete(f.held, tenant)
	}
	f.grant()
}

// Yield rests after background work that took so long: for a quarter of that, and for up to twice that while slots are taken.
func (f *Fair) Yield(ctx context.Context, took time.Duration) {
	for range 8 {
		Sleep(ctx, took/4)
		if f.Idle() {
			return
		}
	}
}

// Idle reports whether no slot is taken.
func (f *Fair) Idle() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.held) == 0
}

// grant gives out at most one slot, which is all that one arrival or one release
// can make available. The caller holds f.mu.
func (f *Fair) grant() {
	if f.free == 0 {
		return
	}
	at := f.nextWaiter()
	if at < 0 {
		return
	}
	w := f.waiting[at]
	f.waiting = slices.Delete(f.waiting, at, at+1)
	f.free--
	f.held[w.tenant]++
	close(w.granted)
}

// nextWaiter returns the index of the oldest waiter among those whose tenants
// hold the fewest slots, or -1 if no waiter's tenant may take another.
func (f *Fair) nextWaiter() int {
	best := -1
	fewest := f.perTenant
	for i, w := range f.waiting {
		held := f.held[w.tenant]
		if held < fewest {
			best = i
			fewest = held
		}
	}
	return best
}
