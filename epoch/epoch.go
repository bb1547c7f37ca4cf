// Package epoch names the content of ClickHouse relations. While a relation's
// epoch stays the same, so does the result of every query on it.
package epoch

import (
	"cmp"
	"encoding/binary"
	"iter"
	"slices"
	"time"

	"github.com/zeebo/xxh3"
)

// Relation names a table or a view.
type Relation struct {
	Database string `json:"database"`
	Name     string `json:"name"`
}

func (r Relation) String() string { return r.Database + "." + r.Name }

// Read is a relation that a result depends on.
type Read struct {
	Relation Relation
	// First and Last are the dates of the rows that matter. Zero dates mean all rows.
	First, Last time.Time
	// Column is the one that has those dates. It is empty for metric_date.
	Column string
}

// Spanning returns a read of the same relation that has the dates of both.
func (r Read) Spanning(other Read) Read {
	if r.Last.IsZero() || other.Last.IsZero() || r.Column != other.Column {
		return Read{Relation: r.Relation}
	}
	if other.First.Before(r.First) {
		r.First = other.First
	}
	if other.Last.After(r.Last) {
		r.Last = other.Last
	}
	return r
}

func (r Read) overlaps(other Read) bool {
	return r.Last.IsZero() || other.Last.IsZero() || !r.Last.Before(other.First) && !r.First.After(other.Last)
}

// RelationsOf lists the relations of reads, each once.
func RelationsOf(reads []Read) []Relation {
	var relations []Relation
	for _, read := range reads {
		if !slices.Contains(relations, read.Relation) {
			relations = append(relations, read.Relation)
		}
	}
	return relations
}

// Digest is a fingerprint of content.
type Digest [16]byte

// DigestOf fingerprints a list of texts.
func DigestOf(texts ...string) Digest {
	var joined []byte
	for _, text := range texts {
		joined = binary.AppendUvarint(joined, uint64(len(text)))
		joined = append(joined, text...)
	}
	return xxh3.Hash128(joined).Bytes()
}

// Epoch is one reading of a relation. It never changes once sealed. Read holds store its JSON.
type Epoch struct {
	// Uncacheable says why the content has no fingerprint; it is empty if it has one.
	Uncacheable string `json:"-"`
	// Tables has each relation that the content comes from, with what a statement can check of it.
	Tables map[Relation]Proof `json:"-"`
	// Spread says that other servers have the relation too, or its rows.
	Spread bool `json:"-"`
	// Base fingerprints all that holds for every date: identity and DDL.
	Base  Digest `json:"base"`
	Parts []Part `json:"parts"`
	// Dated says that a part's dates bound the metric_date of its rows.
	Dated bool `json:"dated"`
	// Dating says the same of any column, and of times too. It is zero if there is no such column.
	Dating Dating `json:"dating,omitzero"`

	// Whole fingerprints all of the content.
	Whole Digest `json:"-"`
	// Stored fingerprints a table's columns and files but no names, so a table and its clone have the same.
	Stored Digest `json:"-"`
	// Since is when this process first saw it, and ReadAt when the reading began.
	Since, ReadAt time.Time `json:"-"`
}

// Dating names the column whose dates the parts bound.
type Dating struct {
	Column string `json:"column"`
	// Timed says that it holds times. Parts have their days in UTC, and Local says that the column's days are others.
	Timed bool `json:"timed,omitzero"`
	Local bool `json:"local,omitzero"`
}

// Part is one active part of a table.
type Part struct {
	Hash Digest `json:"hash"`
	Rows uint64 `json:"rows"`
	// First and Last are days since 1970. Both are zero where ClickHouse does not know, as for a patch.
	First uint16 `json:"first"`
	Last  uint16 `json:"last"`
	// Mark is what a statement can work out for the part by itself.
	Mark uint64 `json:"-"`
	// Disputed says that some replicas have it and others do not. Its dates then have no epoch.
	Disputed bool `json:"-"`
}

// ComesFrom reports whether a relation is e's own or lies under it. e may be nil.
func (e *Epoch) ComesFrom(relation Relation) bool {
	if e == nil {
		return false
	}
	_, found := e.Tables[relation]
	return found
}

const secondsPerDay = 24 * 60 * 60

// dates returns a read of all that the part can hold.
func (p Part) dates(relation Relation) Read {
	if p.Last == 0 {
		return Read{Relation: relation}
	}
	return Read{Relation: relation, First: time.Unix(int64(p.First)*secondsPerDay, 0), Last: time.Unix(int64(p.Last)*secondsPerDay, 0)}
}

func (p Part) liesOutside(first, last time.Time) bool {
	endsBefore := int64(p.Last) < first.Unix()/secondsPerDay
	startsAfter := int64(p.First) > last.Unix()/secondsPerDay
	return p.Last > 0 && (endsBefore || startsAfter)
}

// Sum adds digests up, so that their order does not matter.
type Sum struct{ low, high uint64 }

// Add adds one digest.
func (s *Sum) Add(digest Digest) {
	s.low += binary.LittleEndian.Uint64(digest[:8])
	s.high += binary.LittleEndian.Uint64(digest[8:])
}

// With fingerprints the sum together with one more digest.
func (s Sum) With(base Digest) Digest {
	var text [32]byte
	copy(text[:], base[:])
	binary.LittleEndian.PutUint64(text[16:], s.low)
	binary.LittleEndian.PutUint64(text[24:], s.high)
	return xxh3.Hash128(text[:]).Bytes()
}

// Sealed works out Whole, and returns e.
func (e *Epoch) Sealed() *Epoch {
	content, _ := e.contentOf(Read{})
	e.Whole = content.Digest
	return e
}

// Content is what an epoch says of the rows of one Read.
type Content struct {
	Digest Digest
	Rows   uint64 // at most
}

// narrow returns the days within which a part must have some to hold a read's rows. It returns false if any part can.
func (e *Epoch) narrow(read Read) (first, last time.Time, narrowed bool) {
	column := cmp.Or(read.Column, "metric_date")
	switch {
	case read.Last.IsZero():
		return first, last, false
	case e.Dated && column == "metric_date":
		return read.First, read.Last, true
	case e.Dating.Column != column || read.First.Year() <= 1970 || read.Last.Year() >= 2100: // system.parts cannot show other times
		return first, last, false
	case e.Dating.Local:
		return read.First.AddDate(0, 0, -1), read.Last.AddDate(0, 0, 1), true
	default:
		return read.First, read.Last, true
	}
}

// partsOf yields the parts that can hold a read's rows.
func (e *Epoch) partsOf(read Read) iter.Seq[Part] {
	return func(yield func(Part) bool) {
		first, last, narrowed := e.narrow(read)
		for _, part := range e.Parts {
			if narrowed && part.liesOutside(first, last) {
				continue
			}
			if !yield(part) {
				return
			}
		}
	}
}

// contentOf also reports whether all replicas agree on it.
func (e *Epoch) contentOf(read Read) (content Content, agreed bool) {
	var sum Sum
	agreed = true
	for part := range e.partsOf(read) {
		sum.Add(part.Hash)
		content.Rows += part.Rows
		if part.Disputed {
			sum.Add(part.Hash) // once more, so that this differs from the content on which they will agree
			agreed = false
		}
	}
	content.Digest = sum.With(e.Base)
	return content, agreed
}

// Disputed reports whether the replicas differ in any part.
func (e *Epoch) Disputed() bool {
	_, agreed := e.contentOf(Read{})
	return !agreed
}

// Snapshot holds an epoch for each relation. It never changes once built.
type Snapshot map[Relation]*Epoch

// Disputed reports whether the replicas differ in a relation of some reads, so that two right answers could too.
func (s Snapshot) Disputed(reads []Read) bool {
	return slices.ContainsFunc(reads, func(read Read) bool { return s[read.Relation] != nil && s[read.Relation].Disputed() })
}

// Differs reports whether another snapshot has other rows for some read. One that either has no epoch for does not count.
func (s Snapshot) Differs(other Snapshot, reads []Read) bool {
	return slices.ContainsFunc(reads, func(read Read) bool {
		here, knownHere := s.Content(read)
		there, knownThere := other.Content(read)
		return knownHere && knownThere && here != there
	})
}

// Content fingerprints the rows of a read. It returns false if they have no epoch.
func (s Snapshot) Content(read Read) (Content, bool) {
	e := s[read.Relation]
	if e == nil || e.Uncacheable != "" {
		return Content{}, false
	}
	content, agreed := e.contentOf(read)
	if !agreed {
		return Content{}, false
	}
	return content, true
}
