package epoch

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"
)

// Pin is the version of the data that a request reads.
type Pin interface {
	// Epochs names that version. A relation that it lacks has no epoch.
	Epochs() Snapshot
	// Table says where to find a read's rows.
	Table(read Read) Table
	// Confirm returns nil if rows that were read since the pin was taken belong
	// to its epochs. It returns ErrMoved if they may not, and another error if it cannot tell.
	Confirm(ctx context.Context, reads []Read) error
}

// ErrMoved says that the data is no longer that of a pin.
var ErrMoved = errors.New("a table changed while it was read")

// Table is what a statement reads for a relation.
type Table struct {
	Relation Relation
	// Proofs is what the statement must find on the server that runs it. Readings before and after may have
	// reached another server, and do not show a change that was undone in between.
	Proofs map[Relation]Proof
}

// Proof is what a statement can check of one relation. The zero value checks nothing.
type Proof struct {
	// UUID is set for a relation that has no parts of its own.
	UUID     string
	HasParts bool
	// Marks is the sum of those of the active parts that can hold rows from First to Last. Zero dates mean all parts.
	Marks       uint64
	First, Last time.Time
	Timed       bool // as in Dating
}

// ProofOfParts returns that of a table with these parts.
func ProofOfParts(parts []Part) Proof {
	proof := Proof{HasParts: true}
	for _, part := range parts {
		proof.Marks += part.Mark
	}
	return proof
}

// present pins the tables as one reading found them.
type present struct {
	epochs Snapshot
	reader *Reader
}

func (p present) Epochs() Snapshot { return p.epochs }

func (p present) Table(read Read) Table {
	table := Table{Relation: read.Relation}
	if _, hasEpoch := p.epochs.Content(read); !hasEpoch {
		return table
	}
	e := p.epochs[read.Relation]
	table.Proofs = e.Tables
	first, last, narrowed := e.narrow(read)
	if !narrowed {
		return table
	}
	// All parts of a dated relation are those of one table.
	table.Proofs = maps.Clone(e.Tables)
	for relation, proof := range e.Tables {
		if proof.HasParts {
			proof = ProofOfParts(slices.Collect(e.partsOf(read)))
			proof.First = first
			proof.Last = last
			proof.Timed = e.Dating.Timed
			table.Proofs[relation] = proof
		}
	}
	return table
}

func (p present) Confirm(ctx context.Context, reads []Read) error {
	later, err := p.reader.ask(question{RelationsOf(reads), ToStore})(ctx)
	if err != nil {
		return err
	}
	now := later.Epochs()
	for _, read := range reads {
		before, hadEpoch := p.epochs.Content(read)
		after, _ := now.Content(read)
		if before.Digest != after.Digest || hadEpoch && cameBack(p.epochs[read.Relation], now[read.Relation]) {
			return ErrMoved
		}
	}
	return nil
}

// cameBack reports whether some reading between two equal ones has found other content.
func cameBack(before, after *Epoch) bool {
	return before.Whole == after.Whole && after.Since.After(before.Since)
}

// Unpinned reads whatever the tables hold, and has no epochs.
type Unpinned struct{}

// Epochs implements Pin.
func (Unpinned) Epochs() Snapshot { return nil }

// Table implements Pin.
func (Unpinned) Table(read Read) Table { return Table{Relation: read.Relation} }

// Confirm implements Pin. There is nothing that the rows could belong to.
func (Unpinned) Confirm(context.Context, []Read) error { return ErrMoved }

// Ticket waits for a pin that may still be on its way. With an error it returns Unpinned.
type Ticket func(ctx context.Context) (Pin, error)

// Ready returns a ticket for a pin that is at hand.
func Ready(pin Pin) Ticket {
	return func(context.Context) (Pin, error) { return pin, nil }
}
