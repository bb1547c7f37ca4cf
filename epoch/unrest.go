package epoch

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"
)

// A relation is restless while it changes so often that storing its results is a waste. That starts in one of two ways:
//   - requests' fills have been spoiled under two different epochs within spoiledWithin;
//   - it has changed quickChanges times in a row, each within quickGap of the last.
//
// It ends with a reading that finds it unchanged for leastQuiet, and for twice as long as a spoiled fill took.
const (
	spoiledWithin = 10 * time.Second
	quickChanges  = 20
	quickGap      = 300 * time.Millisecond
	leastQuiet    = time.Second
)

// unrest follows how relations change.
type unrest struct {
	restless atomic.Int32 // how many are, so that most requests need no lock

	mu        sync.Mutex
	relations map[Relation]*churn
}

// churn is one relation's run of changes.
type churn struct {
	changedAt time.Time
	quick     int
	dates     Read // that have changed

	spoiledAt    time.Time
	spoiledEpoch Digest

	// quiet is how long it must stay unchanged to settle. It is zero unless it is restless.
	quiet time.Duration
}

// noteReading takes in a relation's last two epochs.
func (u *unrest) noteReading(relation Relation, old, fresh *Epoch) {
	u.mu.Lock()
	defer u.mu.Unlock()
	c := u.relations[relation]
	if old.Whole == fresh.Whole {
		if c != nil && fresh.ReadAt.Sub(c.changedAt) > max(c.quiet, leastQuiet) {
			u.setQuiet(c, 0)
			*c = churn{spoiledAt: c.spoiledAt, spoiledEpoch: c.spoiledEpoch}
		}
		return
	}
	if c == nil {
		c = &churn{}
		u.relations[relation] = c
	}
	dates := changedDates(relation, old, fresh)
	if !c.changedAt.IsZero() {
		dates = dates.Spanning(c.dates)
	}
	if fresh.ReadAt.Sub(c.changedAt) > quickGap {
		c.quick = 0
	}
	c.dates = dates
	c.changedAt = fresh.ReadAt
	c.quick++
	if c.quick >= quickChanges {
		u.setQuiet(c, max(c.quiet, leastQuiet))
	}
}

// changedDates returns a read that spans the parts which only one of two epochs has.
func changedDates(relation Relation, old, fresh *Epoch) Read {
	all := Read{Relation: relation}
	if old.Base != fresh.Base || !fresh.Dated && fresh.Dating.Column == "" {
		return all
	}
	holders := map[Part]int{}
	for _, e := range []*Epoch{old, fresh} {
		for _, part := range e.Parts {
			holders[part]++
		}
	}
	var span *Read
	for part, count := range holders {
		if count == 1 {
			dates := part.dates(relation)
			span = new(dates.Spanning(*cmp.Or(span, &dates)))
		}
	}
	return *cmp.Or(span, &all)
}

// noteSpoiled takes in that a fill under some epoch, which took so long, could not be stored.
func (u *unrest) noteSpoiled(relation Relation, under Digest, took time.Duration) {
	u.mu.Lock()
	defer u.mu.Unlock()
	c := u.relations[relation]
	if c == nil {
		return
	}
	if under != c.spoiledEpoch && time.Since(c.spoiledAt) < spoiledWithin+took {
		u.setQuiet(c, max(c.quiet, leastQuiet, 2*took))
	}
	c.spoiledAt = time.Now()
	c.spoiledEpoch = under
}

func (u *unrest) setQuiet(c *churn, quiet time.Duration) {
	switch {
	case c.quiet == 0 && quiet > 0:
		u.restless.Add(1)
	case c.quiet > 0 && quiet == 0:
		u.restless.Add(-1)
	}
	c.quiet = quiet
}

// Restless stands in for the epoch of a relation that keeps changing.
var Restless = &Epoch{Uncacheable: "it keeps changing", Whole: DigestOf("restless")}

// standIns gives Restless to the relation of each read that is.
func (u *unrest) standIns(reads []Read) Snapshot {
	if u.restless.Load() == 0 {
		return nil
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	standIns := Snapshot{}
	for _, read := range reads {
		c := u.relations[read.Relation]
		if c != nil && c.quiet > 0 && read.overlaps(c.dates) {
			standIns[read.Relation] = Restless
		}
	}
	return standIns
}
