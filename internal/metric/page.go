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
	Offset  uint16 // among the request's entities, in order of id
	Request uint64 // a digest of what was asked for
	Data    uint64 // a digest of the data that the first page read
}

// String returns the cursor as replies spell it.
func (c Cursor) String() string {
	encoded, _ := binary.Append(nil, binary.LittleEndian, c) // it cannot fail, because a Cursor has a fixed size
	return base64.RawURLEncoding.EncodeToString(encoded)
}

// parseCursor accepts only the spelling that String gives.
func parseCursor(text string) (Cursor, bool) {
	encoded, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil {
		return Cursor{}, false
	}
	var c Cursor
	if _, err := binary.Decode(encoded, binary.LittleEndian, &c); err != nil {
		return Cursor{}, false
	}
	return c, c.String() == text
}

// With dimensions an entity may have no rows, so a page looks at this many
// entities at least. Otherwise small pages would often come back empty.
const minPageCandidates = 64

// Candidates returns, in order of id, the entities that the view's result can
// hold: all of ids, or as many from the cursor on as could fill a page.
func (v *View) Candidates(ids []string) []string {
	sorted := slices.Sorted(slices.Values(ids))
	if v.Page == nil {
		return sorted
	}
	count := v.Page.Size / v.SeriesRows()
	if len(v.Dimensions) > 0 {
		count = max(count, minPageCandidates)
	}
	rest := sorted[v.Page.Cursor.Offset:]
	return rest[:min(count, len(rest))]
}
