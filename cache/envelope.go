package cache

import (
	"encoding/binary"

	"github.com/klauspost/compress/zstd"
	"github.com/zeebo/xxh3"
)

// record is what Redis holds under one key. Its value is nil if there is none.
type record struct {
	key     string
	value   []byte
	isIndex bool // of a value that is split
	past    bool // as in Entry
}

// The forms of a payload.
const (
	plainForm byte = iota
	compressedForm
	indexForm
)

// A value in Redis is a checksum, a byte that gives the payload's form, and the payload. The
// checksum covers the key too, so that a value under the wrong key is as damaged as one with a flipped bit.
const (
	checksumBytes = 8
	compressAbove = 1024
	maxDecoded    = 64 << 20
)

var (
	encoder, _ = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(2), zstd.WithWindowSize(1<<18))
	decoder, _ = zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxDecoded))
)

func seal(r record) []byte {
	sealed := make([]byte, checksumBytes, checksumBytes+1+len(r.value))
	switch {
	case r.isIndex:
		sealed = append(append(sealed, indexForm), r.value...)
	case len(r.value) > compressAbove:
		sealed = encoder.EncodeAll(r.value, append(sealed, compressedForm))
	default:
		sealed = append(append(sealed, plainForm), r.value...)
	}
	binary.LittleEndian.PutUint64(sealed, checksum(r.key, sealed))
	return sealed
}

// unseal returns a record without a value for damaged bytes.
func unseal(key string, sealed []byte) record {
	if len(sealed) <= checksumBytes || binary.LittleEndian.Uint64(sealed) != checksum(key, sealed) {
		return record{key: key}
	}
	form, payload := sealed[checksumBytes], sealed[checksumBytes+1:]
	if form != compressedForm {
		return record{key: key, value: payload, isIndex: form == indexForm}
	}
	value, err := decoder.DecodeAll(payload, nil)
	if err != nil {
		return record{key: key}
	}
	return record{key: key, value: value}
}

func checksum(key string, sealed []byte) uint64 {
	return xxh3.HashSeed(sealed[checksumBytes:], xxh3.HashString(key))
}
