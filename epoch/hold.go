package epoch

import (
	"cmp"
	"context"
	"errors"
	"time"
)

// Hold pins the tables as they were at one moment. It has the epochs of that
// moment, so it shares cached results with every request that saw the same data.
type Hold struct {
	ID     string
	AsOf   time.Time
	MaxLag time.Duration
	Held   Snapshot
	// Clones says what to read in place of each relation, and Problems why a relation has no clone.
	Clones   map[Relation]Relation
	Problems map[Relation]string
}

// Owner is whom a hold belongs to.
type Owner struct{ Tenant, Subject string }

// The ways for a hold to be refused.
var (
	ErrNoHold       = errors.New("the hold is unknown, released or expired")
	ErrTooManyHolds = errors.New("the tenant has as many holds as the limit allows (--max-holds); release one")
	ErrHoldMoved    = errors.New("the hold was advanced or released while the request ran")
)

// Epochs implements Pin.
func (h *Hold) Epochs() Snapshot { return h.Held }

// Table implements Pin. A relation that the hold lacks gets a name that no statement can read.
func (h *Hold) Table(read Read) Table {
	return Table{Relation: cmp.Or(h.Clones[read.Relation], Relation{Name: "not held"})}
}

// Confirm implements Pin. Clones do not change.
func (h *Hold) Confirm(context.Context, []Read) error { return nil }

// Lacks says why a relation is not held, or returns an empty string if it is.
func (h *Hold) Lacks(relation Relation) string {
	if _, held := h.Clones[relation]; held {
		return ""
	}
	return cmp.Or(h.Problems[relation], "that is newer than the hold")
}
