// Package epoch names the content of ClickHouse relations. While a relation's
// epoch stays the same, so does the result of every query on it.
package epoch

import (
	"encoding/binary"
	"time"

	"github.com/zeebo/xxh3"
)

// Relation names a table or a view.
type Relation struct {
	Database string `json:"database"`
	Name     string `json:"name"`
}

func (r Relation) String() string { return r.Database + "." + r.Name }

// Digest is a fingerprint of content.
type Digest [16]byte

// Epoch is one reading of a relation. It never changes once sealed. Read holds store its JSON.
type Epoch struct {
	// Uncacheable says why the content has no fingerprint; it is empty if it has one.
	Uncacheable string `json:"-"`
	// Tables holds the UUID of each table that the content comes from.
	Tables map[Relation]string `json:"-"`
	// Base fingerprints all that holds for every date: identity and DDL.
	Base  Digest `json:"base"`
	Parts []Part `json:"parts"`
	// Dated says that a part's dates bound the metric_date of its rows.
	Dated bool `json:"dated"`

	// Whole fingerprints all of the content.
	Whole Digest `json:"-"`
	// Since is when this process first saw it, and ReadAt when the reading began.
	Since, ReadAt time.Time `json:"-"`
}

// Part is one active part of a table.
type Part struct {
	Hash Digest `json:"hash"`
	Rows uint64 `json:"rows"`
	// First and Last are days since 1970. Both are zero where ClickHouse does not know, as for a patch.
	First uint16 `json:"first"`
	Last  uint16 `json:"last"`
}

// Sealed works out Whole, and returns e.
func (e *Epoch) Sealed() *Epoch {
	e.Whole, _ = e.Digest(time.Time{}, time.Time{})
	return e
}

// Digest fingerprints the rows from the first date to the last, and counts
// them at most. Zero dates mean all rows.
func (e *Epoch) Digest(first, last time.Time) (Digest, uint64) {
	var sum [2]uint64 // a sum, because the order of parts varies
	var rows uint64
	const day = 24 * 60 * 60
	narrow, from, to := e.Dated && !last.IsZero(), first.Unix()/day, last.Unix()/day
	for _, part := range e.Parts {
		if narrow && part.Last > 0 && (int64(part.Last) < from || int64(part.First) > to) {
			continue
		}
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
