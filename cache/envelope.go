package cache

import (
	"encoding/binary"

	"github.com/klauspost/compress/zstd"
	"github.com/zeebo/xxh3"
)

// A value in Redis is a checksum, a byte that says whether it is compressed,
// and the payload. The checksum covers the key too, so that a value under the
// wrong key is as damaged as one with a flipped bit.
const (
	checksumBytes = 8
	compressAbove = 1024
	maxDecoded    = 64 << 20
)

var (
	encoder, _ = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(2), zstd.WithWindowSize(1<<18))
	decoder, _ = zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxDecoded))
)

func seal(key string, value []byte) []byte {
	sealed := make([]byte, checksumBytes+1, checksumBytes+1+len(value))
	if len(value) > compressAbove {
		sealed[checksumBytes] = 1
		sealed = encoder.EncodeAll(value, sealed)
	} else {
		sealed = append(sealed, value...)
	}
	binary.LittleEndian.PutUint64(sealed, checksum(key, sealed))
	return sealed
}

// unseal returns nil for a damaged value.
func unseal(key string, sealed []byte) []byte {
	if len(sealed) <= checksumBytes || binary.LittleEndian.Uint64(sealed) != checksum(key, sealed) {
		return nil
	}
	payload := sealed[checksumBytes+1:]
	if sealed[checksumBytes] == 0 {
		return payload
	}
	value, err := decoder.DecodeAll(payload, nil)
	if err != nil {
		return nil
	}
	return value
}

func checksum(key string, sealed []byte) uint64 {
	return xxh3.HashSeed(sealed[checksumBytes:], xxh3.HashString(key))
}
