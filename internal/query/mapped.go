package query

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/metricache/metricache/internal/metric"
)

// mappedSQL gives a mapped table the columns that a scan reads. Its conditions are on the table's own
// columns, so that ClickHouse can use the table's key and partitions. The usual names come in a
// SELECT of their own, because the table may have other columns of those names.
const mappedSQL = "FROM (SELECT *, %s FROM (\nSELECT %s\nFROM %s\nWHERE %s))\nWHERE 1"

var (
	mappedEntity = mappedName("mapped", "entity")
	mappedTime   = mappedName("mapped", "time")
)

// expression makes a catalog's SQL one term. The newline ends a trailing comment.
func expression(sql string) string {
	if metric.ColumnOf(sql) != "" {
		return sql
	}
	return "(" + sql + "\n)"
}

func asText(sql string) string { return "toString(" + expression(sql) + ")" }

// hasTimeOfDay is a constant: whether a column holds times, and not dates.
func hasTimeOfDay(column string) string { return "toTypeName(" + column + ") LIKE '%DateTime%'" }

// mappedRows is rows for metrics of a mapped source.
func (s *scan) mappedRows(views []*metric.View, metrics []*metric.Metric, entityConditions []string) string {
	view, m := views[0], metrics[0]
	mapping := m.Source.Mapping
	rowTime := expression(mapping.Time)
	where := s.mappedScope(&s.builder, m.Source, view.Tenant)
	where = append(where, entityConditions...)
	first, last := dates(view, m)
	where = append(where, datedCheck(rowTime), s.datedBetween(rowTime, first, last))
	usual := []string{mappedEntity + " AS entity_id", mappedTime + " AS metric_date"}
	if isTimed(view, m) {
		within := rowTime + " >= " + s.instant(firstInstant(view, m)) + " AND " + rowTime + " < " + s.instant(view.Period.End)
		where = append(where, "(NOT "+hasTimeOfDay(rowTime)+" OR "+within+")")
		usual = append(usual, "if("+hasTimeOfDay(mappedTime)+", toDateTime64("+mappedTime+", 9, 'UTC'), NULL) AS observed_at")
	}
	for _, filter := range sharedFilters(views) {
		if !slices.Contains(filter.Values, unknownValue) {
			where = append(where, s.spelledAsOneOf(mapping.Dimensions[filter.Dimension].Value, filter.Values))
		}
	}

	var entity string
	if m.EntityType == metric.Tenant {
		entity = "materialize(" + s.scalar("String", view.Tenant) + ")"
	} else {
		entity = "assumeNotNull(" + asText(mapping.Entity) + ")"
	}
	selected := []string{entity + " AS " + mappedEntity, rowTime + " AS " + mappedTime}
	selected = slices.Concat(selected, measureColumns(metrics), dimensionColumns(mapping, dimensionsRead(views, m)))
	return fmt.Sprintf(mappedSQL, commas(usual), strings.Join(selected, ",\n  "), s.sourceSQL(m.Source), and(where))
}

// mappedScope is scope for a mapped table.
func (c Compiler) mappedScope(b *builder, source *metric.Source, tenant string) []string {
	where := c.checksOf(b, c.Relation(source))
	if c.TenantScope && source.Mapping.Tenant != "" {
		spellings := []string{tenant}
		if metric.IsCanonicalUUID(tenant) { // a column of texts may have it in capitals
			spellings = append(spellings, strings.ToUpper(tenant))
		}
		where = append(where, b.spelledAsOneOf(source.Mapping.Tenant, spellings))
	}
	return where
}

// spelledAsOneOfSQL looks for a column in a subquery of texts, which works for any type and uses the table's key.
// Only an Enum in that key would fail on a text that is none of its names. ClickHouse drops the branch that is not taken.
const spelledAsOneOfSQL = "if(toTypeName(%[1]s) LIKE '%%Enum%%', toString(%[1]s) IN %[2]s, %[1]s IN %[2]s)"

func (b *builder) spelledAsOneOf(sql string, texts []string) string {
	return fmt.Sprintf(spelledAsOneOfSQL, expression(sql), b.textsAsRows(texts))
}

// amongMappedEntities is amongEntities for a mapped metric. A row without an id is nobody's.
func (b *builder) amongMappedEntities(m *metric.Metric, ids []string) []string {
	entity := m.Source.Mapping.Entity
	switch {
	case m.EntityType == metric.Tenant:
		return nil
	case ids == nil:
		return []string{"isNotNull(" + expression(entity) + ")"}
	default:
		return []string{b.spelledAsOneOf(entity, ids)}
	}
}

// sharedFilters returns those that each of the views has.
func sharedFilters(views []*metric.View) []metric.Filter {
	return slices.DeleteFunc(slices.Clone(views[0].Filters), func(filter metric.Filter) bool {
		same := func(other metric.Filter) bool {
			return other.Dimension == filter.Dimension && slices.Equal(other.Values, filter.Values)
		}
		return slices.ContainsFunc(views, func(view *metric.View) bool { return !slices.ContainsFunc(view.Filters, same) })
	})
}

func measureColumns(metrics []*metric.Metric) []string {
	var selected []string
	for _, m := range metrics {
		c := columnsOf(m)
		for i, key := range m.Measures {
			measure := c.mapping.Measures[key]
			switch {
			case m.Computation.CountsSubjects(i):
				addOnce(&selected, expression(measure.Subject)+" AS "+c.subject(key))
			case m.Computation.Aggregate != metric.Count:
				addOnce(&selected, expression(measure.Value)+" AS "+c.value(key))
			}
		}
	}
	return selected
}

// dimensionsRead returns those that views group or filter by. An increase needs all, to tell its counters apart.
func dimensionsRead(views []*metric.View, m *metric.Metric) []string {
	if isIncrease(m) {
		return slices.Sorted(maps.Keys(m.Source.Mapping.Dimensions))
	}
	var keys []string
	for _, view := range views {
		for _, key := range view.Dimensions {
			addOnce(&keys, key)
		}
		for _, filter := range view.Filters {
			addOnce(&keys, filter.Dimension)
		}
	}
	return keys
}

func dimensionColumns(mapping *metric.Mapping, keys []string) []string {
	var selected []string
	for _, key := range keys {
		dimension := mapping.Dimensions[key]
		value := mappedName("dimension", key)
		label := value
		if dimension.Label != "" {
			label = "coalesce(" + asText(dimension.Label) + ", " + value + ")"
		}
		selected = append(selected, asText(dimension.Value)+" AS "+value, label+" AS "+mappedName("label", key))
	}
	return selected
}

// Expressions returns a SELECT of all that a mapped source computes from its columns, or an empty string if that is nothing.
func (c Compiler) Expressions(source *metric.Source) string {
	if source.Mapping == nil || source.SQL != "" {
		return ""
	}
	computed := source.Mapping.Computed()
	if len(computed) == 0 {
		return ""
	}
	for i, sql := range computed {
		computed[i] = expression(sql)
	}
	return "SELECT " + commas(computed) + " FROM " + c.Relation(source).SQL()
}
