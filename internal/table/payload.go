package table

import (
	"encoding/binary"
	"math"
)

// Null is the value of a view that has none. It is a NaN that no arithmetic yields.
var Null = math.Float64frombits(0x7ff8_0000_6e75_6c6c)

func isNull(x float64) bool { return math.Float64bits(x) == math.Float64bits(Null) }

// isFinite is false for Null too.
func isFinite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }

const floatBytes = 8

func appendUint(b []byte, n int) []byte { return binary.AppendUvarint(b, uint64(n)) }

func appendText[T string | []byte](b []byte, text T) []byte {
	b = appendUint(b, len(text))
	return append(b, text...)
}

func appendFloat(b []byte, x float64) []byte {
	return binary.LittleEndian.AppendUint64(b, math.Float64bits(x))
}

// cursor reads from the front of a payload what appendUint, appendText and
// appendFloat wrote. Past its end it yields zeros, empty texts and nulls.
type cursor []byte

// take returns the next n bytes. If there are fewer, it returns nil and moves to the end.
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
	x, length := binary.Uvarint(*c)
	if length <= 0 || x > math.MaxInt32 {
		*c = nil
		return 0
	}
	c.take(length)
	return int(x)
}

func (c *cursor) text() []byte {
	length := c.uint()
	return c.take(length)
}

func (c *cursor) float() float64 {
	b := c.take(floatBytes)
	if b == nil {
		return Null
	}
	return math.Float64frombits(binary.LittleEndian.Uint64(b))
}
