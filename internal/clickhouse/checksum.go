package clickhouse

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"unsafe"

	"github.com/maypok86/otter/v2"

	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/internal/clickhouse/quote"
)

// Every hit waits for a reading of the system tables, and most readings find nothing new. So while some relations
// stay as they are, ClickHouse only adds up the checksums of their rows, which is far quicker than sending those.
//
// A checksum must cover all that a reading takes from its row. A part's files say how many rows and which dates it has.
const (
	tableChecksum  = `cityHash64(database, name, uuid, create_table_query, ifNull(total_rows, 0), getSetting('apply_mutations_on_fly'))`
	partChecksum   = `cityHash64(database, table, name, hash_of_all_files)`
	policyChecksum = `cityHash64(database, table, ifNull(select_filter, ''), ` + policyTerms + `)`

	tableSumsSQL = `SELECT sum(` + tableChecksum + `) AS checksum ` + fromTables + `
UNION ALL
SELECT sum(` + partChecksum + `) ` + fromParts
	policySumSQL = `
UNION ALL
SELECT sum(` + policyChecksum + `) ` + fromPolicies

	recentFindingsBytes = 8 << 20
)

// scope is what one reading is about.
type scope struct {
	servers *servers
	// databases and names are lists of SQL literals, with an item in each for each relation.
	databases, names string
	withPolicies     bool
}

func scopeOf(on *servers, relations []epoch.Relation, withPolicies bool) scope {
	inOrder := func(a, b epoch.Relation) int {
		return cmp.Or(cmp.Compare(a.Database, b.Database), cmp.Compare(a.Name, b.Name))
	}
	var databases, names []string
	for _, relation := range slices.SortedFunc(slices.Values(relations), inOrder) {
		databases = append(databases, relation.Database)
		names = append(names, relation.Name)
	}
	return scope{servers: on, databases: quote.Texts(databases), names: quote.Texts(names), withPolicies: withPolicies}
}

// finding is what each of some servers has said of a scope. Nobody changes it.
type finding struct {
	tables    []tables
	checksums []uint64
	// steady says that the reading before had found the same.
	steady bool
}

func newRecentFindings() *otter.Cache[scope, finding] {
	return otter.Must(&otter.Options[scope, finding]{MaximumWeight: recentFindingsBytes, Weigher: sizeOfFinding})
}

func sizeOfFinding(_ scope, r finding) uint32 {
	size := 0
	for _, read := range r.tables {
		for _, t := range read {
			size += int(unsafe.Sizeof(*t)) + len(t.ddl) + cap(t.parts)*int(unsafe.Sizeof(epoch.Part{}))
		}
	}
	return uint32(min(size, recentFindingsBytes+1))
}

// stillHolds reports whether each server would give the same finding again.
func (f *Fingerprinter) stillHolds(ctx context.Context, s scope, last finding) (bool, error) {
	template, wantedSums := tableSumsSQL, 2
	if s.withPolicies {
		template, wantedSums = tableSumsSQL+policySumSQL, 3
	}
	q := Query{Purpose: "epochs", SQL: fmt.Sprintf(template, s.databases, s.names), callerCounts: true}
	sums, err := collectEach(ctx, f.client, s.servers, q, func(sum *uint64) Row { return Row{sum} })
	if err != nil {
		return false, err
	}
	return slices.EqualFunc(sums, last.checksums, func(ofServer []uint64, checksum uint64) bool {
		var total uint64
		for _, sum := range ofServer {
			total += sum
		}
		return len(ofServer) == wantedSums && total == checksum
	}), nil
}
