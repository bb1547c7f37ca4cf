// Package table holds one view's results for many entities, and reads any
// of them out as JSON. It does no I/O.
//
// The warehouse computes every view as a Table, for the requested entities or
// for everyone. A Table for everyone is a population: kept in the cache, it
// answers for any entity with no query, through the same readout.
package table

import (
	"bytes"
	"encoding/binary"
	"sort"
)

// Table is records sorted by key, which are searched in place. Its layout is:
//
//	count    a uint32
//	offsets  a uint32 for where each record starts, and one for where the last ends
//	records  each a key, as a length and its bytes, and then a payload
//
// An entity's payload is its series, one after another. A series is its rank if
// the view has a group limit, its dimensions' values and labels, and its floats.
//
// Damaged bytes never cause a panic. A record that they put out of bounds reads as missing.
type Table []byte

// wordBytes is the size of the count and of each offset.
const wordBytes = 4

// offsetPosition is where a table keeps the offset of record i.
func offsetPosition(i int) int { return wordBytes + wordBytes*i }

type record struct{ key, payload []byte }

// pack lays out records that are sorted by key.
func pack(records []record) Table {
	headerBytes := offsetPosition(len(records)) + wordBytes
	size := headerBytes
	for _, r := range records {
		size += 1 + len(r.key) + len(r.payload)
	}
	t := make(Table, headerBytes, size)
	t.setWord(0, len(records))
	for i, r := range records {
		t.setWord(offsetPosition(i), len(t))
		t = appendText(t, r.key)
		t = append(t, r.payload...)
	}
	t.setWord(offsetPosition(len(records)), len(t))
	return t
}

func (t Table) setWord(position, value int) {
	binary.LittleEndian.PutUint32(t[position:], uint32(value))
}

func (t Table) word(position int) int { return int(binary.LittleEndian.Uint32(t[position:])) }

// count is the number of records. It is never more than the table has offsets for.
func (t Table) count() int {
	room := len(t)/wordBytes - 2 // the count and the last offset belong to no record
	if room < 0 {
		return 0
	}
	return min(t.word(0), room)
}

// record returns the key and the payload of record i. Both are empty if it is out of bounds.
func (t Table) record(i int) (key []byte, payload cursor) {
	if i < 0 || i >= t.count() {
		return nil, nil
	}
	start := t.word(offsetPosition(i))
	end := t.word(offsetPosition(i + 1))
	if start > end || end > len(t) {
		return nil, nil
	}
	payload = cursor(t[start:end])
	key = payload.text()
	return key, payload
}

// search returns the position of a key, and whether the table has the key.
func (t Table) search(key []byte) (int, bool) {
	return sort.Find(t.count(), func(i int) int {
		candidate, _ := t.record(i)
		return bytes.Compare(key, candidate)
	})
}

// find returns the payload of a key, and whether the table has the key.
func (t Table) find(key []byte) (cursor, bool) {
	i, found := t.search(key)
	if !found {
		return nil, false
	}
	_, payload := t.record(i)
	return payload, true
}

// entity is find for an entity's id.
func (t Table) entity(id string) (cursor, bool) {
	var buffer [uuidKeyBytes]byte
	return t.find(appendEntityKey(buffer[:0], id))
}
