package table

import (
	"encoding/json/jsontext"
	"math"
	"strconv"
)

// openRow starts an entity's object.
func openRow(b []byte, id string) []byte {
	return appendString(append(b, `{"entity_id":`...), id)
}

// startItem adds the comma before an array's item, unless the array has just opened.
func startItem(b []byte) []byte {
	if b[len(b)-1] == '[' {
		return b
	}
	return append(b, ',')
}

// appendMember adds a number to an object that already has a member.
func appendMember(b []byte, name string, x float64) []byte {
	b = append(b, `,"`...)
	b = append(b, name...)
	b = append(b, `":`...)
	return appendNumber(b, x)
}

// Every whole number below this is exact as a float64.
const exactIntegerLimit = 1 << 53

// appendNumber writes null for what JSON has no number for.
func appendNumber(b []byte, x float64) []byte {
	switch {
	case !isFinite(x):
		return append(b, "null"...)
	case x == math.Trunc(x) && math.Abs(x) < exactIntegerLimit:
		return strconv.AppendInt(b, int64(x), 10)
	default:
		return jsontext.AppendFloat(b, x, 64)
	}
}

// appendString writes U+FFFD for bytes that are not UTF-8.
func appendString[T string | []byte](b []byte, text T) []byte {
	b, _ = jsontext.AppendQuote(b, text) // the error only reports such bytes
	return b
}
