package table

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/metricache/metricache/internal/metric"
)

// Rows holds an upstream's JSON rows for many entities, and gives each back byte for byte.
//
// The rows of one view differ in little but their numbers, and many numbers recur. So each row is kept as a
// pattern, which is its text without its id, numbers and nulls, and a list of what goes into the pattern's gaps.
// Patterns and numbers stand once each in a dictionary. The layout is:
//
//	dictionary  a length, and a Table whose records are found by position
//	entities    a Table of each entity's size and rows
//
// The size is what the entity counts toward a view's limit of rows. A row is the positions of its pattern and numbers.
type Rows []byte

// The gaps of a pattern. Neither byte can stand in JSON.
const (
	numberGap = 0
	idGap     = 1
)

func (r Rows) tables() (dictionary, entities Table) {
	rest := cursor(r)
	dictionary = rest.text()
	return dictionary, Table(rest)
}

// Has reports whether the entity was asked for, though it may have no rows.
func (r Rows) Has(finder *Finder, id string) bool {
	_, entities := r.tables()
	_, found := finder.entity(entities, id)
	return found
}

// CanAnswer reports whether it has every entity, and they are within a view's limit of rows together.
func (r Rows) CanAnswer(finder *Finder, ids []string) bool {
	_, entities := r.tables()
	size := 0
	for _, id := range ids {
		payload, found := finder.entity(entities, id)
		if !found {
			return false
		}
		size += payload.uint()
	}
	return size <= metric.MaxRows
}

// Append adds an entity's rows to b, with commas between them.
func (r Rows) Append(b []byte, finder *Finder, id string) []byte {
	dictionary, entities := r.tables()
	payload, _ := finder.entity(entities, id)
	payload.uint() // the size
	for first := true; len(payload) > 0; first = false {
		if !first {
			b = append(b, ',')
		}
		_, pattern := dictionary.record(payload.uint())
		start := 0
		for i, c := range pattern {
			if c > idGap {
				continue
			}
			b = append(b, pattern[start:i]...)
			start = i + 1
			if c == idGap {
				b = append(b, id...)
			} else {
				_, number := dictionary.record(payload.uint())
				b = append(b, number...)
			}
		}
		b = append(b, pattern[start:]...)
	}
	return b
}

// JSON is Readout.JSON for an upstream's rows. more is an object with further members of a whole view.
func (r Rows) JSON(finder *Finder, view *metric.View, ids []string, more []byte) [][]byte {
	appendRows := func(b []byte, id string) []byte { return r.Append(b, finder, id) }
	if view.PerEntity() {
		return eachEntity(ids, appendRows)
	}
	b := []byte(`{"view":"` + string(view.Kind) + `"`)
	switch view.Kind {
	case metric.TimeseriesView:
		b = append(b, `,"bucket":"`+string(view.Bucket)+`","series":[`...)
		ids = slices.Sorted(slices.Values(ids))
	case metric.BreakdownView:
		b = append(b, `,"dimensions":`+string(metric.Marshal(view.Dimensions))+`,"values":[`...)
		ids = slices.Sorted(slices.Values(ids))
	default:
		b = append(b, `,"values":[`...)
	}
	rows := slices.DeleteFunc(eachEntity(ids, appendRows), func(row []byte) bool { return len(row) == 0 })
	b = append(b, bytes.Join(rows, []byte(","))...)
	b = append(b, ']')
	if len(more) > len("{}") {
		b = append(b, ',')
		b = append(b, more[1:len(more)-1]...)
	}
	return [][]byte{append(b, '}')}
}

// RowsBuilder collects Rows. Its zero value is ready to use.
type RowsBuilder struct {
	positions  map[string]int // in the dictionary
	dictionary []record
	entities   []record
	bytes      int
}

// Add takes all the rows of one entity, which must be valid JSON, and the size that they count for.
func (b *RowsBuilder) Add(id string, rows [][]byte, size int) {
	payload := binary.AppendUvarint(nil, uint64(size))
	for _, row := range rows {
		pattern, numbers := cutOutNumbers(row, id)
		payload = b.appendPosition(payload, pattern)
		for _, number := range numbers {
			payload = b.appendPosition(payload, number)
		}
	}
	key := appendEntityKey(nil, id)
	b.entities = append(b.entities, record{key, payload})
	b.bytes += recordOverhead + len(key) + len(payload)
}

func (b *RowsBuilder) appendPosition(payload, text []byte) []byte {
	position, known := b.positions[string(text)]
	if !known {
		if b.positions == nil {
			b.positions = map[string]int{}
		}
		position = len(b.dictionary)
		b.positions[string(text)] = position
		b.dictionary = append(b.dictionary, record{payload: bytes.Clone(text)})
		b.bytes += recordOverhead + len(text)
	}
	return binary.AppendUvarint(payload, uint64(position))
}

// Bytes is about the size of the Rows so far.
func (b *RowsBuilder) Bytes() int { return b.bytes }

// Rows packs what was added.
func (b *RowsBuilder) Rows() Rows {
	slices.SortFunc(b.entities, func(x, y record) int { return bytes.Compare(x.key, y.key) })
	return append(appendText(nil, []byte(pack(b.dictionary))), pack(b.entities)...)
}

// cutOutNumbers splits a row of valid JSON into its pattern and what goes into the gaps for numbers.
func cutOutNumbers(row []byte, id string) (pattern []byte, numbers [][]byte) {
	pattern = make([]byte, 0, len(row))
	for len(row) > 0 {
		length := 1
		switch c := row[0]; {
		case c == '"':
			length = stringLength(row)
			if string(row[1:length-1]) == id {
				pattern = append(pattern, '"', idGap, '"')
			} else {
				pattern = append(pattern, row[:length]...)
			}
		case c == 'n' || c == '-' || '0' <= c && c <= '9':
			length = len(row) - len(bytes.TrimLeft(row, "0123456789+-.eEnul"))
			pattern = append(pattern, numberGap)
			numbers = append(numbers, row[:length])
		default:
			pattern = append(pattern, c)
		}
		row = row[length:]
	}
	return pattern, numbers
}

// stringLength is the length of the JSON string that text starts with, quotes included.
func stringLength(text []byte) int {
	for i := 1; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			return i + 1
		}
	}
	return len(text)
}
