package query

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/metricache/metricache/internal/metric"
)

// builder collects a statement's parameters and named expressions, each once.
type builder struct {
	params      []Param
	expressions []string
	expected    []Relation
}

func (b *builder) param(kind string, list bool, values ...string) string {
	at := slices.IndexFunc(b.params, func(p Param) bool { return p.List == list && slices.Equal(p.Values, values) })
	if at < 0 {
		at = len(b.params)
		b.params = append(b.params, Param{Name: "p" + strconv.Itoa(at), Values: values, List: list})
	}
	return "{" + b.params[at].Name + ":" + kind + "}"
}

func (b *builder) list(values []string) string { return b.param("Array(String)", true, values...) }

// ClickHouse has no times outside these at every precision, so no row that matters can lie beyond them.
var (
	earliest = time.Date(1900, 1, 1, 0, 0, 0, 0, time.UTC)
	latest   = time.Date(2262, 1, 1, 0, 0, 0, 0, time.UTC)
)

func clampTime(t time.Time) time.Time {
	if t.Before(earliest) {
		return earliest
	}
	if t.After(latest) {
		return latest
	}
	return t
}

func (b *builder) date(t time.Time) string {
	if t.Year() >= 1970 && t.Year() < 2149 { // the usual type, which spares widening each row
		return b.param("Date", false, t.Format(time.DateOnly))
	}
	return b.param("Date32", false, clampTime(t).Format(time.DateOnly))
}

func (b *builder) instant(t time.Time) string {
	if t.Nanosecond()%int(time.Millisecond) == 0 { // the usual precision, which spares rescaling each row
		return b.param("DateTime64(3, 'UTC')", false, clampTime(t).Format("2006-01-02 15:04:05.000"))
	}
	return b.param("DateTime64(9, 'UTC')", false, clampTime(t).Format("2006-01-02 15:04:05.000000000"))
}

// name gives an expression an alias in the WITH clause.
func (b *builder) name(expression string) string {
	return "_mc" + strconv.Itoa(indexOrAdd(&b.expressions, expression))
}

func (b *builder) with() string {
	if len(b.expressions) == 0 {
		return ""
	}
	return "WITH " + strings.Join(aliased(b.expressions, "_mc"), ",\n  ") + "\n"
}

// aliased names each expression by a prefix and its index.
func aliased(expressions []string, prefix string) []string {
	named := make([]string, len(expressions))
	for i, expression := range expressions {
		named[i] = expression + " AS " + prefix + strconv.Itoa(i)
	}
	return named
}

func indexOrAdd[T comparable](list *[]T, item T) int {
	at := slices.Index(*list, item)
	if at < 0 {
		at, *list = len(*list), append(*list, item)
	}
	return at
}

// scope returns the conditions that every read of a relation starts with.
func (c Compiler) scope(b *builder, relation Relation, tenant string, entityType metric.EntityType) []string {
	var where []string
	if c.TenantScope {
		where = append(where, "tenant_id = "+b.param("String", false, tenant))
	}
	where = append(where, "entity_type = "+literal(string(entityType)))
	if slices.Contains(b.expected, relation) { // once in a statement is enough
		return where
	}
	b.expected = append(b.expected, relation)
	expected := c.Expect[relation]
	for _, table := range slices.SortedFunc(maps.Keys(expected), func(a, b Relation) int { return strings.Compare(a.SQL(), b.SQL()) }) {
		where = append(where, "NOT throwIf((SELECT count() FROM system.tables WHERE database = "+literal(table.Database)+
			" AND name = "+literal(table.Name)+" AND uuid = "+literal(expected[table])+") = 0, "+literal(Swapped)+")")
	}
	return where
}

// Swapped is the message of a statement that fails because of Compiler.Expect.
const Swapped = "metricache: a table was swapped"

func (c Compiler) from(source *metric.Source) string {
	if source.SQL != "" {
		return "(\n" + source.SQL + "\n)" // the newline ends a trailing comment
	}
	return c.table(c.Relation(source))
}

func (c Compiler) table(r Relation) string { return cmp.Or(c.Instead[r], r).SQL() }

// SQL returns the relation's quoted name.
func (r Relation) SQL() string { return Identifier(r.Database) + "." + Identifier(r.Name) }

var escaper = strings.NewReplacer(`\`, `\\`, `'`, `\'`, "`", "\\`")

// Identifier quotes a name.
func Identifier(name string) string { return "`" + escaper.Replace(name) + "`" }

func literal(text string) string { return "'" + escaper.Replace(text) + "'" }

// oneOf is the condition that a column has one of a catalog's texts.
func oneOf(column string, texts []string) string {
	if len(texts) == 1 {
		return column + " = " + literal(texts[0])
	}
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = literal(text)
	}
	return column + " IN (" + commas(quoted) + ")"
}

// number spells x so that ClickHouse reads it as a Float64.
func number(x float64) string { return strconv.FormatFloat(x, 'e', -1, 64) }

func commas(items []string) string { return strings.Join(items, ", ") }

func array(items []string) string { return "[" + commas(items) + "]" }

func and(conditions []string) string { return strings.Join(conditions, " AND ") }
