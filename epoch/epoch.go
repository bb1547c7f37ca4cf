// Package epoch names the content of ClickHouse relations. While a relation's
// epoch stays the same, so does the result of every query on it.
package epoch

import (
	"encoding/binary"
	"time"

	"github.com/zeebo/xxh3"
)

// Relation names a table or a view.
type Relation struct{ Database, Name string }

func (r Relation) String() string { return r.Database + "." + r.Name }

// Digest is a fingerprint of content.
type Digest [16]byte

// Epoch is one reading of a relation. It never changes once built.
type Epoch struct {
	// Uncacheable says why the content has no fingerprint; it is empty if it has one.
	Uncacheable string
	// Tables holds the UUID of each table that the content comes from.
	Tables map[Relation]string
	// Base fingerprints all that holds for every date: identity and DDL.
	Base  Digest
	Parts []Part

	// Whole fingerprints all of the content.
	Whole Digest `json:"-"`
	// Since is when this process first saw it, and ReadAt when the reading began.
	Since, ReadAt time.Time `json:"-"`
}

// Part is one active part of a table.
type Part struct {
	Hash Digest
	Rows uint64
}

// Digest fingerprints the rows from the first date to the last, and counts
// them at most. Zero dates mean all rows.
func (e *Epoch) Digest(first, last time.Time) (Digest, uint64) {
	var sum [2]uint64 // a sum, because the order of parts varies
	var rows uint64
	for _, part := range e.Parts {
		sum[0] += binary.LittleEndian.Uint64(part.Hash[:8])
		sum[1] += binary.LittleEndian.Uint64(part.Hash[8:])
		rows += part.Rows
	}
	var text [32]byte
	copy(text[:], e.Base[:])
	binary.LittleEndian.PutUint64(text[16:], sum[0])
	binary.LittleEndian.PutUint64(text[24:], sum[1])
	return xxh3.Hash128(text[:]).Bytes(), rows
}

// Snapshot holds an epoch for each relation. It never changes once built.
type Snapshot map[Relation]*Epoch

func digest(texts ...string) Digest {
	var text []byte
	for _, t := range texts {
		text = append(binary.AppendUvarint(text, uint64(len(t))), t...)
	}
	return xxh3.Hash128(text).Bytes()
}
