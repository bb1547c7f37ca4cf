package table

import (
	"encoding/binary"
	"uuid"

	"github.com/metricache/metricache/internal/metric"
)

// The first byte of a key says what it names. Cohorts must sort after all entities.
const (
	textKey   = 't' // an entity whose id is no canonical UUID
	uuidKey   = 'u'
	cohortKey = 'v'
)

const uuidKeyBytes = 1 + 16

// appendEntityKey adds the key of an id. Only the canonical spelling of a UUID
// is packed, so that two different ids never share a key.
func appendEntityKey(key []byte, id string) []byte {
	if metric.IsCanonicalUUID(id) {
		parsed := uuid.MustParse(id)
		key = append(key, uuidKey)
		return append(key, parsed[:]...)
	}
	key = append(key, textKey)
	return append(key, id...)
}

// ids returns those of all the table's entities.
func (t Table) ids() []string {
	var ids []string
	for i := range t.count() {
		key, _ := t.record(i)
		switch {
		case len(key) == uuidKeyBytes && key[0] == uuidKey:
			ids = append(ids, uuid.UUID(key[1:]).String())
		case len(key) > 0 && key[0] == textKey:
			ids = append(ids, string(key[1:]))
		}
	}
	return ids
}

// cohortRecordKey is big-endian so that the keys sort as the numbers do.
func cohortRecordKey(number int) []byte {
	return binary.BigEndian.AppendUint32([]byte{cohortKey}, uint32(number))
}
