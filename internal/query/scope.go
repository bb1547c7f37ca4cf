package query

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/metricache/metricache/internal/clickhouse/quote"
	"github.com/metricache/metricache/internal/metric"
)

// Moved is the message of a statement that fails because of Compiler.Expect.
const Moved = "metricache: a table has changed"

// Proof is what a statement checks of a relation: its UUID, the sum of its parts' marks, or nothing.
type Proof struct {
	UUID     string
	HasParts bool
	Marks    uint64
	// First and Last, if set, leave out the parts that are known to hold only other dates.
	First, Last time.Time
	Timed       bool // the parts are bounded by times, and not by dates
}

// These throw inside their subquery, which runs even if the statement then reads no row.
const (
	sameUUIDSQL  = `(SELECT throwIf(count() != 1, '` + Moved + `') FROM system.tables WHERE database = %s AND name = %s AND uuid = %s) = 0`
	samePartsSQL = `(SELECT throwIf(sum(` + quote.PartMark + `) != %[4]d, '` + Moved + `') ` +
		`FROM system.parts WHERE active AND database = %[1]s AND table = %[2]s%[3]s) = 0`
	partDatesSQL = ` AND (toUInt16(max_date) = 0 OR toUInt16(max_date) >= %d AND toUInt16(min_date) <= %d)`
	partTimesSQL = ` AND (toUInt32(max_time) < 86400 OR min_time > max_time OR ` +
		`intDiv(toUInt32(max_time), 86400) >= %d AND intDiv(toUInt32(min_time), 86400) <= %d)`
)

// usualConditions is room for the conditions of a WHERE clause, so that their list seldom has to grow.
const usualConditions = 8

// scope returns the conditions that every read of a relation starts with.
func (c Compiler) scope(b *builder, relation Relation, tenant string, entityType metric.EntityType) []string {
	where := make([]string, 0, usualConditions)
	if c.TenantScope {
		where = append(where, "tenant_id = "+b.scalar("String", tenant))
	}
	where = append(where, equals("entity_type", string(entityType)))
	return append(where, c.checksOf(b, relation)...)
}

// checksOf returns the conditions for Compiler.Expect. One check of a relation in a statement is enough.
func (c Compiler) checksOf(b *builder, relation Relation) []string {
	expected := c.Expect[relation]
	if len(expected) == 0 || slices.Contains(b.checked, relation) {
		return nil
	}
	b.checked = append(b.checked, relation)
	return checks(expected)
}

// checks returns conditions that fail the statement unless each relation is as expected.
func checks(proofs map[Relation]Proof) []string {
	byName := func(a, b Relation) int { return strings.Compare(a.SQL(), b.SQL()) }
	var conditions []string
	for _, relation := range slices.SortedFunc(maps.Keys(proofs), byName) {
		if check := proofs[relation].sql(relation); check != "" {
			conditions = append(conditions, check)
		}
	}
	return conditions
}

func (p Proof) sql(relation Relation) string {
	const secondsPerDay = 24 * 60 * 60
	database := quote.Text(relation.Database)
	name := quote.Text(relation.Name)
	switch {
	case p.HasParts && p.Last.IsZero():
		return fmt.Sprintf(samePartsSQL, database, name, "", p.Marks)
	case p.HasParts:
		within := partDatesSQL
		if p.Timed {
			within = partTimesSQL
		}
		dates := fmt.Sprintf(within, p.First.Unix()/secondsPerDay, p.Last.Unix()/secondsPerDay)
		return fmt.Sprintf(samePartsSQL, database, name, dates, p.Marks)
	case p.UUID != "":
		return fmt.Sprintf(sameUUIDSQL, database, name, quote.Text(p.UUID))
	default:
		return ""
	}
}
