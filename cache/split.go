package cache

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/zeebo/xxh3"
)

// A value that is split has an index under its key, and its parts under keys that start with that. Those name
// the value's hash, so that parts from two writers never mix, and keep its hash tag, so that all share a shard.
type index struct {
	hash  uint64
	parts uint64
}

const (
	indexBytes = 16
	mostParts  = 4096
)

func (x index) partKey(key string, part int) string {
	return fmt.Sprintf("%s:%x:%d", key, x.hash, part)
}

// split returns an entry's parts, followed by its index, which is of no use before they are written.
func split(entry Entry, partBytes int) []record {
	parts := slices.Collect(slices.Chunk(entry.Value, partBytes))
	x := index{hash: xxh3.Hash(entry.Value), parts: uint64(len(parts))}
	var records []record
	for i, part := range parts {
		records = append(records, record{key: x.partKey(entry.Key, i), value: part, past: entry.Past})
	}
	encoded := binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, x.hash), x.parts)
	return append(records, record{key: entry.Key, value: encoded, isIndex: true, past: entry.Past})
}

// join returns the value that an index stands for, or nil if a part is missing.
func (c *Cache) join(ctx context.Context, stored record, taken *atomic.Int64) []byte {
	if len(stored.value) != indexBytes {
		return nil
	}
	x := index{hash: binary.LittleEndian.Uint64(stored.value), parts: binary.LittleEndian.Uint64(stored.value[8:])}
	keys := make([]Key, min(x.parts, mostParts))
	for i := range keys {
		keys[i] = Key{Name: x.partKey(stored.key, i), Large: true}
	}
	var parts [][]byte
	for _, part := range c.read(ctx, keys, taken) {
		parts = append(parts, part.value)
	}
	if value := bytes.Join(parts, nil); xxh3.Hash(value) == x.hash {
		return value
	}
	return nil
}
