package query

import (
	"strconv"
	"strings"

	"github.com/metricache/metricache/internal/clickhouse/quote"
)

// equals is the condition that a column has a text from the catalog.
func equals(column, text string) string { return column + " = " + quote.Text(text) }

// oneOf is the condition that a column has one of some texts from the catalog.
func oneOf(column string, texts []string) string {
	if len(texts) == 1 {
		return equals(column, texts[0])
	}
	return column + " IN (" + quote.Texts(texts) + ")"
}

// call spells a function call. Parameters is empty, or is like the "(0.5)" of quantileExact(0.5)(x).
func call(function, parameters, arguments string) string {
	return function + parameters + "(" + arguments + ")"
}

// number spells x so that ClickHouse reads it as a Float64.
func number(x float64) string { return strconv.FormatFloat(x, 'e', -1, 64) }

func commas(items []string) string { return strings.Join(items, ", ") }

func array(items []string) string { return "[" + commas(items) + "]" }

func and(conditions []string) string { return strings.Join(conditions, " AND ") }
