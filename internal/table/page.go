package table

import "encoding/binary"

// The readout of a page is its JSON, and then the offset of the next page as a uint16.
const nextOffsetBytes = 2

func appendNextOffset(view []byte, next int) []byte {
	return binary.LittleEndian.AppendUint16(view, uint16(next))
}

// SplitPage takes a paged view's readout apart: its JSON, and the offset of the next page, or 0 after the last.
func SplitPage(readout []byte) (view []byte, next uint16) {
	end := len(readout) - nextOffsetBytes
	if end < 0 {
		return nil, 0
	}
	return readout[:end], binary.LittleEndian.Uint16(readout[end:])
}
