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
	"math"
	"sort"

	"github.com/google/uuid"
)

// Table is records sorted by key, searched in place: a count, count+1 offsets,
// then each record as a length, a key and a payload. Damaged bytes read as
// missing records; they never cause a panic.
type Table []byte

// A key starts with what it names, in this order.
const (
	textKey   = 't' // an entity whose id is no canonical UUID: a peer, but never asked for
	uuidKey   = 'u'
	cohortKey = 'v'
)

func appendEntityKey(key []byte, id string) []byte {
	parsed, err := uuid.Parse(id)
	if err != nil || len(id) != 36 || hasUpper(id) {
		return append(append(key, textKey), id...)
	}
	return append(append(key, uuidKey), parsed[:]...)
}

func hasUpper(id string) bool {
	for i := range len(id) {
		if 'A' <= id[i] && id[i] <= 'Z' {
			return true
		}
	}
	return false
}

type record struct{ key, payload []byte }

// pack lays out records that are sorted by key.
func pack(records []record) Table {
	header := 4 * (len(records) + 2)
	size := header
	for _, r := range records {
		size += 1 + len(r.key) + len(r.payload)
	}
	t := make([]byte, header, size)
	binary.LittleEndian.PutUint32(t, uint32(len(records)))
	for i, r := range records {
		binary.LittleEndian.PutUint32(t[4+4*i:], uint32(len(t)))
		t = append(appendText(t, r.key), r.payload...)
	}
	binary.LittleEndian.PutUint32(t[header-4:], uint32(len(t)))
	return t
}

func (t Table) count() int {
	if len(t) < 8 {
		return 0
	}
	return min(int(binary.LittleEndian.Uint32(t)), len(t)/4-2)
}

func (t Table) record(i int) record {
	if i < 0 || i >= t.count() {
		return record{}
	}
	start, end := int(binary.LittleEndian.Uint32(t[4+4*i:])), int(binary.LittleEndian.Uint32(t[8+4*i:]))
	if start > end || end > len(t) {
		return record{}
	}
	rest := cursor(t[start:end])
	key := rest.text()
	return record{key, rest}
}

func (t Table) find(key []byte) (cursor, bool) {
	i, found := sort.Find(t.count(), func(i int) int { return bytes.Compare(key, t.record(i).key) })
	if !found {
		return nil, false
	}
	return t.record(i).payload, true
}

func (t Table) entity(id string) (cursor, bool) {
	var key [17]byte
	return t.find(appendEntityKey(key[:0], id))
}

// Null is the value of a view that has none. It is a NaN that no arithmetic yields.
var Null = math.Float64frombits(0x7ff8_0000_6e75_6c6c)

func isNull(x float64) bool { return math.Float64bits(x) == math.Float64bits(Null) }

// cursor reads a payload from the front. Past its end it yields zeros and nulls.
type cursor []byte

func (c *cursor) take(n int) []byte {
	if n < 0 || n > len(*c) {
		*c = nil
		return nil
	}
	taken := (*c)[:n]
	*c = (*c)[n:]
	return taken
}

func (c *cursor) uint() int {
	x, n := binary.Uvarint(*c)
	if n <= 0 || x > math.MaxInt32 {
		*c = nil
		return 0
	}
	c.take(n)
	return int(x)
}

func (c *cursor) text() []byte { return c.take(c.uint()) }

func (c *cursor) float() float64 {
	if b := c.take(8); b != nil {
		return math.Float64frombits(binary.LittleEndian.Uint64(b))
	}
	return Null
}

func appendText[T string | []byte](b []byte, text T) []byte {
	return append(binary.AppendUvarint(b, uint64(len(text))), text...)
}

func appendFloat(b []byte, x float64) []byte {
	return binary.LittleEndian.AppendUint64(b, math.Float64bits(x))
}
