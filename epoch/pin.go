package epoch

import (
	"context"
	"errors"
)

// Pin is the version of the data that a request reads.
type Pin interface {
	// Epochs names that version. A relation that it lacks has no epoch.
	Epochs() Snapshot
	// Table says where to find a relation's rows.
	Table(relation Relation) Table
	// Confirm returns nil if rows that were read since the pin was taken belong
	// to its epochs. It returns ErrMoved if they may not, and another error if it cannot tell.
	Confirm(ctx context.Context, reads []Read) error
}

// ErrMoved says that the data is no longer that of a pin.
var ErrMoved = errors.New("a table changed while it was read")

// Table is what a statement reads for a relation.
type Table struct {
	Relation Relation
	// UUIDs holds those that the tables behind it must still have. A table that is swapped
	// out and back looks unchanged before and after, so only the statement itself can tell.
	UUIDs map[Relation]string
}

// present pins the tables as one reading found them.
type present struct {
	epochs Snapshot
	reader *Reader
}

func (p present) Epochs() Snapshot { return p.epochs }

func (p present) Table(relation Relation) Table {
	table := Table{Relation: relation}
	if e := p.epochs[relation]; e != nil {
		table.UUIDs = e.Tables
	}
	return table
}

func (p present) Confirm(ctx context.Context, reads []Read) error {
	now, err := p.reader.Read(ctx, RelationsOf(reads))
	if err != nil {
		return err
	}
	for _, read := range reads {
		before, _ := p.epochs.Content(read)
		after, _ := now.Content(read)
		if before.Digest != after.Digest {
			return ErrMoved
		}
	}
	return nil
}

// Unpinned reads whatever the tables hold, and has no epochs.
type Unpinned struct{}

// Epochs implements Pin.
func (Unpinned) Epochs() Snapshot { return nil }

// Table implements Pin.
func (Unpinned) Table(relation Relation) Table { return Table{Relation: relation} }

// Confirm implements Pin. There is nothing that the rows could belong to.
func (Unpinned) Confirm(context.Context, []Read) error { return ErrMoved }

// Ticket waits for a pin that may still be on its way. With an error it returns Unpinned.
type Ticket func(ctx context.Context) (Pin, error)

// Ready returns a ticket for a pin that is at hand.
func Ready(pin Pin) Ticket {
	return func(context.Context) (Pin, error) { return pin, nil }
}
