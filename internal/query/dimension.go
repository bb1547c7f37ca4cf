package query

import (
	"encoding/base64"

	"github.com/metricache/metricache/internal/clickhouse/quote"
	"github.com/metricache/metricache/internal/metric"
)

// A row's dimensions are an array of (key, value, label). So dimensions.1 is
// the array of keys, dimensions.2 that of values, and dimensions.3 that of labels.

// dimensionIndex is where a row has a dimension, or 0 if it lacks it.
func dimensionIndex(dimension string) string {
	return "indexOf(dimensions.1, " + quote.Text(dimension) + ")"
}

// dimensionColumns returns the expressions for the dimensions' values and labels.
func dimensionColumns(dimensions []string) (values, labels []string) {
	for _, dimension := range dimensions {
		index := dimensionIndex(dimension)
		values = append(values, elementOr("dimensions.2", index, "'__unknown__'"))
		labels = append(labels, elementOr("dimensions.3", index, "'Unknown'"))
	}
	return values, labels
}

// elementOr is an element of an array, or the fallback if the index is 0 or the element is NULL.
func elementOr(elements, index, fallback string) string {
	return "ifNull(if(" + index + " = 0, NULL, " + elements + "[" + index + "]), " + fallback + ")"
}

// filters returns a condition for each of the view's filters.
func (b *builder) filters(view *metric.View) []string {
	var conditions []string
	for _, filter := range view.Filters {
		index := dimensionIndex(filter.Dimension)
		values := b.filterValues(filter)
		conditions = append(conditions, "ifNull("+index+" > 0 AND dimensions.2["+index+"] IN "+values+", 0)")
	}
	return conditions
}

// Over HTTP, parameters travel in a URL of at most 1 MiB, and percent-encoding can
// triple a filter. Larger filters than this go in base64, so that every legal one fits.
const maxPlainFilterBytes = 4096

// filterValues returns the set of a filter's values, for use after IN.
func (b *builder) filterValues(filter metric.Filter) string {
	if filterBytes(filter) <= maxPlainFilterBytes {
		return b.list(filter.Values)
	}
	encoded := make([]string, len(filter.Values))
	for i, value := range filter.Values {
		encoded[i] = base64.RawURLEncoding.EncodeToString([]byte(value))
	}
	return "(SELECT base64URLDecode(arrayJoin(" + b.list(encoded) + ")))"
}

// filterBytes is about the size of the filters' values as parameters.
func filterBytes(filters ...metric.Filter) int {
	size := 0
	for _, filter := range filters {
		for _, value := range filter.Values {
			size += len(value) + len("'',")
		}
	}
	return size
}
