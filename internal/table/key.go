package table

import (
	"encoding/binary"

	"github.com/google/uuid"
)

// The first byte of a key says what it names. Cohorts must sort after all entities.
const (
	textKey   = 't' // an entity whose id is no canonical UUID; it counts as a peer, but nobody can ask for it
	uuidKey   = 'u'
	cohortKey = 'v'
)

const (
	uuidKeyBytes   = 1 + 16
	uuidTextLength = 36
)

// appendEntityKey adds the key of an id. Only the canonical spelling of a UUID
// is packed, so that two different ids never share a key.
func appendEntityKey(key []byte, id string) []byte {
	parsed, err := uuid.Parse(id)
	isCanonical := err == nil && len(id) == uuidTextLength && !hasUpperCase(id)
	if isCanonical {
		key = append(key, uuidKey)
		return append(key, parsed[:]...)
	}
	key = append(key, textKey)
	return append(key, id...)
}

func hasUpperCase(id string) bool {
	for i := range len(id) {
		if 'A' <= id[i] && id[i] <= 'Z' {
			return true
		}
	}
	return false
}

// cohortRecordKey is big-endian so that the keys sort as the numbers do.
func cohortRecordKey(number int) []byte {
	return binary.BigEndian.AppendUint32([]byte{cohortKey}, uint32(number))
}
