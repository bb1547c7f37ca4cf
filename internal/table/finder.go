package table

import "bytes"

// Finder looks the same entities up in many tables. Tables of the same people have each at the same
// position, so it tries the last one before it searches. Its zero value is ready for use by one goroutine.
type Finder struct{ places map[string]*place }

type place struct {
	key      []byte
	position int
}

// entity returns the payload of an id, and whether the table has it.
func (f *Finder) entity(t Table, id string) (cursor, bool) {
	last := f.places[id]
	if last == nil {
		if f.places == nil {
			f.places = map[string]*place{}
		}
		last = &place{key: appendEntityKey(nil, id)}
		f.places[id] = last
	}
	if key, payload := t.record(last.position); bytes.Equal(key, last.key) {
		return payload, true
	}
	position, found := t.search(last.key)
	if !found {
		return nil, false
	}
	last.position = position
	_, payload := t.record(position)
	return payload, true
}
