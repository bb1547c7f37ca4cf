package query

import (
	"encoding/base64"
	"slices"

	"github.com/metricache/metricache/internal/metric"
)

// filters returns a condition for each of the view's filters.
func (b *builder) filters(view *metric.View, c columns) []string {
	var conditions []string
	for _, filter := range view.Filters {
		conditions = append(conditions, c.hasOneOf(filter.Dimension, b.filterValues(filter)))
	}
	return conditions
}

const (
	// Over HTTP, parameters travel in a URL of at most 1 MiB, and percent-encoding can
	// triple a text. Larger lists than this go in base64, so that every legal one fits.
	maxPlainListBytes = 4096
	// There one parameter may have 128 KiB, which so many of the longest ids stay below.
	textsPerParameter = 250
)

// filterValues returns the set of a filter's values, for use after IN.
func (b *builder) filterValues(filter metric.Filter) string {
	if listBytes(filter.Values) <= maxPlainListBytes {
		return b.list(filter.Values)
	}
	return b.textsAsRows(filter.Values)
}

// textsAsRows returns a subquery of some texts, for use after IN.
func (b *builder) textsAsRows(texts []string) string {
	if listBytes(texts) <= maxPlainListBytes {
		return "(SELECT arrayJoin(" + b.list(texts) + "))"
	}
	var lists []string
	for chunk := range slices.Chunk(texts, textsPerParameter) {
		encoded := make([]string, len(chunk))
		for i, text := range chunk {
			encoded[i] = base64.RawURLEncoding.EncodeToString([]byte(text))
		}
		lists = append(lists, b.list(encoded))
	}
	return "(SELECT base64URLDecode(arrayJoin(arrayConcat(" + commas(lists) + "))))"
}

// listBytes is about the size of texts as a parameter.
func listBytes(texts []string) int {
	size := 0
	for _, text := range texts {
		size += len(text) + len("'',")
	}
	return size
}

func filterBytes(filters []metric.Filter) int {
	size := 0
	for _, filter := range filters {
		size += listBytes(filter.Values)
	}
	return size
}
