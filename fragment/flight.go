package fragment

import (
	"context"
	"sync"
)

// flight is one batch of slots being computed. It belongs to no caller: it
// runs until it is done or nobody waits for it.
type flight struct {
	slots   []*slot // its own copies
	done    chan struct{}
	cancel  context.CancelFunc
	waiters int // guarded by flights.mu

	// These may be read once done is closed.
	err        error
	private    bool
	unverified unverified
}

// shareable reports whether others than the caller who started it may use its results.
func (f *flight) shareable() bool { return f.err == nil && !f.private && f.unverified == "" }

// claim is a flight's copy of a slot.
type claim struct {
	flight *flight
	slot   *slot
}

// flights collapses concurrent misses by key.
type flights struct {
	mu    sync.Mutex
	byKey map[string]claim
}

// board returns a claim for each slot, and the flights that the caller now waits for and must
// leave. If join is set, a slot that is already in flight stays with that
// flight. The rest go into own, which the caller must run; it may be nil.
func (fs *flights) board(slots []*slot, join bool, cancel context.CancelFunc) (claims []claim, own *flight, all map[*flight]bool) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	claims, all = make([]claim, len(slots)), map[*flight]bool{}
	for i, s := range slots {
		c, flying := fs.byKey[s.key]
		if !flying || !join {
			if own == nil {
				own = &flight{done: make(chan struct{}), cancel: cancel}
			}
			c = claim{own, new(*s)}
			own.slots = append(own.slots, c.slot)
			if !flying && s.key != "" {
				fs.byKey[s.key] = c
			}
		}
		if claims[i] = c; !all[c.flight] {
			all[c.flight] = true
			c.flight.waiters++
		}
	}
	return claims, own, all
}

func (fs *flights) leave(all map[*flight]bool) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	for f := range all {
		if f.waiters--; f.waiters == 0 {
			fs.unlist(f) // first, so that nobody joins a cancelled flight
			f.cancel()
		}
	}
}

func (fs *flights) land(f *flight) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	fs.unlist(f)
	close(f.done)
}

func (fs *flights) unlist(f *flight) {
	for _, s := range f.slots {
		if fs.byKey[s.key].flight == f {
			delete(fs.byKey, s.key)
		}
	}
}

func (fs *flights) has(key string) bool {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	return fs.byKey[key].flight != nil
}
