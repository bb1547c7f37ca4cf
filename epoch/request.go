package epoch

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"
)

const (
	// Readings count as slow only if each of the last few was, so that a busy moment costs no hit.
	slowReadings = 3
	// While nobody waits for readings, one is still made this often, or after restingShare times as long as the last took.
	probeEvery   = 250 * time.Millisecond
	restingShare = 8
)

// ErrNotWorthWaiting says that reading epochs has lately taken longer than computing a request would.
var ErrNotWorthWaiting = errors.New("reading epochs takes longer than computing")

// Request is what a caller needs epochs for.
type Request struct {
	Reads     []Read
	Relations []Relation // of the reads
	MaxAge    time.Duration
	// Patience is how long a reading may take and always be waited for.
	Patience time.Duration
	// ComputeTime returns how long the request would take without them, or zero if that is not known.
	ComputeTime func() time.Duration
	// Hopeless reports whether nothing could be cached for it if these relations had no epoch.
	Hopeless func(lacking Snapshot) bool
}

// PresentFor is Present, but does without epochs where they would cost more than they save.
func (r *Reader) PresentFor(q Request) Ticket {
	if lag := time.Duration(r.lag.Load()); lag > q.Patience && !allYounger(r.Latest(), q.Relations, q.MaxAge) {
		// A caller waits for the rest of the running reading too.
		if compute := q.ComputeTime(); compute > 0 && lag*3/2 > compute {
			r.probe(q.Relations)
			return refused(ErrNotWorthWaiting)
		}
	}
	standIns := r.unrest.standIns(q.Reads)
	if len(standIns) == 0 {
		return r.Present(q.Relations, q.MaxAge)
	}
	if q.MaxAge == 0 && allYounger(r.Latest(), q.Relations, leastQuiet) && q.Hopeless(standIns) {
		r.probe(q.Relations)
		return refused(ErrMoved)
	}
	ticket := r.Present(q.Relations, q.MaxAge)
	return func(ctx context.Context) (Pin, error) {
		pin, err := ticket(ctx)
		if err != nil {
			return pin, err
		}
		// That reading may have found it settled.
		return newPartial(pin, r.unrest.standIns(q.Reads)), nil
	}
}

func refused(reason error) Ticket {
	return func(context.Context) (Pin, error) { return Unpinned{}, reason }
}

// probe starts a reading that nobody waits for, if one is due.
func (r *Reader) probe(relations []Relation) {
	last := r.probedAt.Load()
	now := time.Now().UnixNano()
	if now-last > max(int64(probeEvery), restingShare*r.lag.Load()) && r.probedAt.CompareAndSwap(last, now) {
		r.rounds.Ask(question{relations, ToLookUp})
	}
}

// noteDuration takes in how long a reading took. Only the running reading calls it.
func (r *Reader) noteDuration(took time.Duration) {
	r.duration.Observe(took.Seconds())
	r.durations = append(r.durations[1:], took)
	r.lag.Store(int64(slices.Min(r.durations)))
}

// NoteSpoiled says that a request's fill, which took so long, could not be stored because its pin had moved.
func (r *Reader) NoteSpoiled(pin Pin, reads []Read, took time.Duration) {
	for _, read := range reads {
		before, hadEpoch := pin.Epochs().Content(read)
		if now, _ := r.Latest().Content(read); hadEpoch && now != before {
			r.unrest.noteSpoiled(read.Relation, before.Digest, took)
		}
	}
}

// partial is a pin that has given up on some restless relations.
type partial struct {
	Pin
	standIns Snapshot
	epochs   Snapshot
}

func newPartial(pin Pin, standIns Snapshot) partial {
	epochs := maps.Clone(pin.Epochs())
	for relation, standIn := range standIns {
		if epochs[relation].Uncacheable == "" { // any other reason comes first
			epochs[relation] = standIn
		}
	}
	return partial{pin, standIns, epochs}
}

func (p partial) Epochs() Snapshot { return p.epochs }

func (p partial) Table(read Read) Table {
	if p.standIns[read.Relation] != nil {
		return Table{Relation: read.Relation}
	}
	return p.Pin.Table(read)
}

func (p partial) Confirm(ctx context.Context, reads []Read) error {
	others := slices.DeleteFunc(slices.Clone(reads), func(read Read) bool { return p.standIns[read.Relation] != nil })
	if len(others) == 0 {
		return nil
	}
	return p.Pin.Confirm(ctx, others)
}
