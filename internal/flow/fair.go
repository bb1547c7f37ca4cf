// Package flow bounds how much work runs at once.
package flow

import (
	"context"
	"slices"
	"sync"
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
	w := &waiter{tenant, make(chan struct{})}
	f.mu.Lock()
	f.waiting = append(f.waiting, w)
	f.grant()
	f.mu.Unlock()
	select {
	case <-w.granted:
		return nil
	case <-ctx.Done():
	}
	f.mu.Lock()
	at := slices.Index(f.waiting, w)
	if at >= 0 {
		f.waiting = slices.Delete(f.waiting, at, at+1)
	}
	f.mu.Unlock()
	if at < 0 { // granted as the context ended
		f.Release(tenant)
	}
	return context.Cause(ctx)
}

// Release frees one of the tenant's slots.
func (f *Fair) Release(tenant string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.free++
	if f.held[tenant]--; f.held[tenant] == 0 {
		delete(f.held, tenant)
	}
	f.grant()
}

// Idle reports whether no slot is taken.
func (f *Fair) Idle() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.held) == 0
}

// grant fills the one slot that an arrival or a release can make available.
func (f *Fair) grant() {
	if f.free == 0 {
		return
	}
	best, fewest := -1, f.perTenant
	for i, w := range f.waiting {
		if held := f.held[w.tenant]; held < fewest {
			best, fewest = i, held
		}
	}
	if best < 0 {
		return
	}
	w := f.waiting[best]
	f.waiting = slices.Delete(f.waiting, best, best+1)
	f.free--
	f.held[w.tenant]++
	close(w.granted)
}
