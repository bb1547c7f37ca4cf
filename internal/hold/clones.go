package hold

import (
	"context"
	"crypto/rand"
	"fmt"
	"regexp"
	"strings"

	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/internal/clickhouse"
	"github.com/metricache/metricache/internal/clickhouse/quote"
)

const (
	// Only a table with both this start of a name and this comment is ever dropped.
	clonePrefix  = "metricache_clone_"
	cloneComment = "metricache drops this clone when no read hold needs it"

	engineSQL = `SELECT engine_full FROM system.tables WHERE database = %s AND name = %s AND engine LIKE '%%MergeTree'`
	cloneSQL  = `CREATE TABLE %s CLONE AS %s ENGINE = %s SETTINGS %s COMMENT %s`
	// A clone never merges, so neither a TTL nor a replacing engine can change its rows.
	neverMerge = "max_bytes_to_merge_at_max_space_in_pool = 0, max_number_of_merges_with_ttl_in_pool = 0"
)

// clone copies a table by hard links. before is the table's epoch of a moment ago.
func (k *Keeper) clone(ctx context.Context, relation epoch.Relation, before *epoch.Epoch, name string) (table, error) {
	if before.Uncacheable != "" {
		return table{Relation: relation, Problem: "its content has no epoch"}, nil
	}
	engines, err := k.client.Texts(ctx, "holds", fmt.Sprintf(engineSQL, quote.Text(relation.Database), quote.Text(relation.Name)))
	if err != nil || len(engines) == 0 {
		return table{Relation: relation, Problem: "it is a view, not a table"}, err
	}
	settings := neverMerge
	if _, own, hasOwn := strings.Cut(engines[0], " SETTINGS "); hasOwn { // its parts need its granularity and its disks
		settings = own + ", " + neverMerge
	}
	source := quote.Table(relation.Database, relation.Name)
	err = k.client.Exec(ctx, "holds", fmt.Sprintf(cloneSQL, k.qualified(name), source, unreplicated(engines[0]), settings, quote.Text(cloneComment)))
	if clickhouse.IsUnsupported(err) {
		k.options.Log.Warn("a table cannot be held", "relation", relation.String(), "error", err)
		return table{Relation: relation, Problem: "ClickHouse cannot clone it as it is now"}, nil
	}
	if err != nil {
		return table{}, err
	}
	showsMore, err := k.showsMore(ctx, k.qualified(name), relation)
	if showsMore || err != nil {
		return table{Relation: relation, Problem: "a row policy may hide rows that its clone would show"}, err
	}
	held, err := k.epochOfClone(ctx, name, before)
	return table{Relation: relation, Clone: name, Epoch: held}, err
}

var engineCall = regexp.MustCompile(`^(?:Replicated|Shared)?(\w*MergeTree)(?:\((?:'[^']*', '[^']*'(?:, )?)?(.*?)\))? (?:PARTITION BY|PRIMARY KEY|ORDER BY) `)

// unreplicated returns a table's engine for its clone, which FINAL must read in the same way.
func unreplicated(engine string) string {
	match := engineCall.FindStringSubmatch(engine)
	if match == nil {
		return "MergeTree"
	}
	return match[1] + "(" + match[2] + ")"
}

// epochOfClone returns before if the clone has exactly those files, and otherwise an epoch that nothing else has.
//
// Reading the table's epoch again would prove nothing:
//  1. the table is swapped out;  2. the other one is cloned;  3. the first is swapped back.
func (k *Keeper) epochOfClone(ctx context.Context, name string, before *epoch.Epoch) (*epoch.Epoch, error) {
	clone := epoch.Relation{Database: k.options.Database, Name: name}
	epochs, err := clickhouse.NewFingerprinter(k.client).Fingerprint(ctx, []epoch.Relation{clone}, epoch.ToLookUp)
	if err != nil {
		return nil, err
	}
	if epochs[clone].Stored == before.Stored {
		return before, nil
	}
	unique := &epoch.Epoch{Base: epoch.DigestOf(rand.Text())}
	return unique.Sealed(), nil
}

// showsMore reports whether a clone could show rows that its source hides, since a row policy does not follow a table
// to its clone. A plan shows one with no further grant, and unlike a count it is not fooled by writes meanwhile.
func (k *Keeper) showsMore(ctx context.Context, clone string, source epoch.Relation) (bool, error) {
	plan, err := k.client.Plan(ctx, source)
	if err != nil {
		return false, err
	}
	if strings.Contains(plan, "ReadFromMergeTree") {
		return clickhouse.HasFilter(plan), nil
	}
	// The plan for a source with nothing to read says nothing, so only an empty clone is safe.
	rows, err := k.client.Texts(ctx, "holds", "SELECT '' FROM "+clone+" LIMIT 1")
	return len(rows) > 0, err
}
