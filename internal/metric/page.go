package metric

import (
	"encoding/base64"
	"encoding/binary"
	"slices"
)

// Page asks for whole entities up to Size rows, from where Cursor says.
type Page struct {
	Size   int
	Cursor Cursor // zero for the first page
}

// Cursor says where a page starts, and in what.
type Cursor struct {
	Offset        uint16 // among the request's entities, by id
	Request, Data uint64 // digests
}

func (c Cursor) String() string {
	encoded, _ := binary.Append(nil, binary.LittleEndian, c) // it has a fixed size
	return base64.RawURLEncoding.EncodeToString(encoded)
}

func parseCursor(text string) (c Cursor, ok bool) {
	encoded, err := base64.RawURLEncoding.DecodeString(text)
	if err == nil {
		_, err = binary.Decode(encoded, binary.LittleEndian, &c)
	}
	return c, err == nil && c.String() == text
}

// Candidates returns, in order of id, the entities that the view's result can
// hold: all of ids, or as many from the cursor on as could fill a page. With
// dimensions some have no rows, so there it looks at a fair number in any case.
func (v *View) Candidates(ids []string) []string {
	const fairNumber = 64
	sorted := slices.Sorted(slices.Values(ids))
	if v.Page == nil {
		return sorted
	}
	count := v.Page.Size / v.SeriesRows()
	if len(v.Dimensions) > 0 {
		count = max(count, fairNumber)
	}
	sorted = sorted[v.Page.Cursor.Offset:]
	return sorted[:min(count, len(sorted))]
}
