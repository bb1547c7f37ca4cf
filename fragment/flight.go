package fragment

import (
	"context"
	"sync"
)

// flight is one batch of slots being computed. It belongs to no caller: it
// runs until it is done or nobody waits for it.
type flight struct {
	slots   []*slot // its own copies
	cancel  context.CancelFunc
	waiters int // guarded by flights.mu

	// The slots, err and private may be read once computed is closed, and unverified once done is.
	computed, done chan struct{}
	err            error
	private        bool
	unverified     unverified
	approaching    bool // computed is closed; guarded by flights.mu
}

// shareable reports whether others than the caller who started it may use its results.
func (f *flight) shareable() bool { return f.err == nil && !f.private && f.unverified == "" }

// claim is a flight's copy of a slot.
type claim struct {
	flight *flight
	slot   *slot
	late   bool // it was computed before the caller came, so to them it is a hit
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
				own = &flight{computed: make(chan struct{}), done: make(chan struct{}), cancel: cancel}
			}
			c = claim{flight: own, slot: new(*s)}
			own.slots = append(own.slots, c.slot)
			if !flying && s.key != "" {
				fs.byKey[s.key] = c
			}
		}
		c.late = c.flight.approaching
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
		if f.waiters--; f.waiters == 0 && !f.approaching {
			fs.unlist(f) // first, so that nobody joins a cancelled flight
			f.cancel()
		}
	}
}

// approach says that the results are in. From here on the flight is worth finishing for nobody.
func (fs *flights) approach(f *flight) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	f.approaching = true
	close(f.computed)
}

func (fs *flights) land(f *flight) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	fs.unlist(f)
	f.cancel()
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
