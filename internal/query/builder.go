package query

import (
	"slices"
	"strconv"
	"strings"
	"time"
)

// builder collects a statement's parameters and named expressions, each once.
// It numbers them in the order of first use, so the order of calls shows in the SQL.
type builder struct {
	params      []Param
	expressions []string   // of the WITH clause
	checked     []Relation // that the statement already checks against Compiler.Expect
}

// param adds a parameter unless an equal one exists, and returns its placeholder.
func (b *builder) param(sqlType string, p Param) string {
	at := slices.IndexFunc(b.params, func(known Param) bool {
		return known.List == p.List && slices.Equal(known.Values, p.Values)
	})
	if at < 0 {
		at = len(b.params)
		p.Name = numbered("p", at)
		b.params = append(b.params, p)
	}
	return "{" + b.params[at].Name + ":" + sqlType + "}"
}

func (b *builder) scalar(sqlType, value string) string {
	return b.param(sqlType, Param{Values: []string{value}})
}

func (b *builder) list(values []string) string {
	return b.param("Array(String)", Param{Values: values, List: true})
}

func (b *builder) date(t time.Time) string {
	return b.scalar("Date32", clampTime(t).Format(time.DateOnly))
}

// instant prefers the precision that columns usually have, so that ClickHouse need not rescale each row.
func (b *builder) instant(t time.Time) string {
	fitsMilliseconds := t.Nanosecond()%int(time.Millisecond) == 0
	if fitsMilliseconds {
		return b.scalar("DateTime64(3, 'UTC')", clampTime(t).Format("2006-01-02 15:04:05.000"))
	}
	return b.scalar("DateTime64(9, 'UTC')", clampTime(t).Format("2006-01-02 15:04:05.000000000"))
}

// ClickHouse can hold the times between these at every precision. No row that matters lies beyond them.
var (
	earliestTime = time.Date(1900, 1, 1, 0, 0, 0, 0, time.UTC)
	latestTime   = time.Date(2262, 1, 1, 0, 0, 0, 0, time.UTC)
)

func clampTime(t time.Time) time.Time {
	if t.Before(earliestTime) {
		return earliestTime
	}
	if t.After(latestTime) {
		return latestTime
	}
	return t
}

const aliasPrefix = "_mc"

// alias puts an expression in the WITH clause and returns its name there.
func (b *builder) alias(expression string) string {
	return addNumbered(&b.expressions, aliasPrefix, expression)
}

func (b *builder) withClause() string {
	if len(b.expressions) == 0 {
		return ""
	}
	return "WITH " + strings.Join(aliased(b.expressions, aliasPrefix), ",\n  ") + "\n"
}

func numbered(prefix string, index int) string { return prefix + strconv.Itoa(index) }

// addNumbered adds an expression to a list unless it is there, and returns the name that aliased gives it.
func addNumbered(list *[]string, prefix, expression string) string {
	index := addOnce(list, expression)
	return numbered(prefix, index)
}

// aliased names each expression by a prefix and its index.
func aliased(expressions []string, prefix string) []string {
	named := make([]string, len(expressions))
	for i, expression := range expressions {
		named[i] = expression + " AS " + numbered(prefix, i)
	}
	return named
}

// addOnce adds an item to a list unless it is there, and returns its index.
func addOnce(list *[]string, item string) int {
	if at := slices.Index(*list, item); at >= 0 {
		return at
	}
	*list = append(*list, item)
	return len(*list) - 1
}
