package upstream

import (
	"context"
	"strconv"
	"sync"
	"time"
)

// Signals carries word between replicas. A stamp is the time of raising, in Unix nanoseconds.
type Signals interface {
	Raise(ctx context.Context, name string) error
	Signals(ctx context.Context) (stamps map[string]string, err error)
}

const (
	writeBegan = "definitions:began"
	writeEnded = "definitions:ended"
	// longestWrite is the gateway's limit. A write that has not ended by then died with its replica.
	longestWrite = time.Minute
)

// writes tracks writes to metric definitions, through this replica and through others.
type writes struct {
	mu                       sync.Mutex
	running, finished        int
	othersBegan, othersEnded int64
}

// stamp changes whenever a write has ended.
func (w *writes) stamp() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return strconv.Itoa(w.finished) + "/" + strconv.FormatInt(w.othersEnded, 10)
}

func (w *writes) underWay() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.running > 0 || w.othersBegan > w.othersEnded && time.Since(time.Unix(0, w.othersBegan)) < longestWrite
}

// Writing says that a write to the definitions is about to pass through, and
// done that it has. Without Redis, other replicas learn of it when their listings expire.
func (u *Upstream) Writing(ctx context.Context) (done func()) {
	w := &u.writes
	w.mu.Lock()
	w.running++
	w.mu.Unlock()
	_ = u.Signals.Raise(ctx, writeBegan)
	return func() {
		w.mu.Lock()
		w.running, w.finished = w.running-1, w.finished+1
		w.mu.Unlock()
		_ = u.Signals.Raise(ctx, writeEnded)
	}
}

// SawSignals takes note of other replicas' writes.
func (u *Upstream) SawSignals(stamps map[string]string) {
	w := &u.writes
	w.mu.Lock()
	defer w.mu.Unlock()
	if began, err := strconv.ParseInt(stamps[writeBegan], 10, 64); err == nil {
		w.othersBegan = began
	}
	if ended, err := strconv.ParseInt(stamps[writeEnded], 10, 64); err == nil {
		w.othersEnded = ended
	}
}

func (u *Upstream) readSignals(ctx context.Context) {
	if stamps, err := u.Signals.Signals(ctx); err == nil {
		u.SawSignals(stamps)
	}
}
