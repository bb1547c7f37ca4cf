package hold

import (
	"context"
	"crypto/rand"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"

	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/internal/query"
	"github.com/metricache/metricache/internal/warehouse"
)

const (
	// Only a table with both this start of a name and this comment is ever dropped.
	clonePrefix  = "metricache_clone_"
	cloneComment = "metricache drops this clone when no read hold needs it"
	// claimTime bounds how long taking a hold may last, and so how long a crash leaves its clones.
	claimTime = 20 * time.Second
	// grace keeps an expired hold's clones for a request that has just renewed it, on any clock.
	grace      = 2 * time.Second
	sweepEvery = 5 * time.Second
)

// take points r at the present and writes it.
//
// A sweep on any replica may run meanwhile. So a claim on every clone is
// written before it is made or reused, and a clone is reused only if a hold still has it after
// that. A clone is thus never without a row from its birth to its last use, and
// one that a sweep finds without a row stays so.
func (k *Keeper) take(ctx context.Context, r *record) error {
	ctx, cancel := context.WithTimeout(ctx, claimTime)
	defer cancel()
	relations := k.Relations()
	r.taken = time.Now().Truncate(time.Microsecond)
	before, err := k.Epochs.Ask(relations, 0).Wait(ctx)
	if err != nil {
		return err
	}
	claim := record{id: rand.Text(), taken: r.taken, expires: r.taken.Add(claimTime)}
	for range relations {
		claim.clones = append(claim.clones, clonePrefix+strings.ToLower(rand.Text()))
	}
	shared, err := k.clonesOf(ctx, before)
	for _, name := range shared {
		claim.clones = append(claim.clones, name)
	}
	if err == nil {
		err = k.write(ctx, claim)
	}
	if err != nil {
		return err
	}
	defer func() {
		claim.released = true
		_ = k.write(context.WithoutCancel(ctx), claim) // or else it expires
	}()
	if shared, err = k.clonesOf(ctx, before); err != nil {
		return err
	}
	tables := make([]table, len(relations))
	for i, relation := range relations {
		if tables[i] = (table{Relation: relation, Clone: shared[relation], Epoch: before[relation]}); !slices.Contains(claim.clones, tables[i].Clone) {
			if tables[i], err = k.clone(ctx, relation, before[relation], claim.clones[i]); err != nil {
				return err
			}
		}
	}
	after, err := k.Epochs.Ask(relations, 0).Wait(ctx)
	if err != nil {
		return err
	}
	r.tables, r.clones, r.expires = tables, nil, time.Now().Add(k.Idle)
	for i, t := range tables {
		if t.Clone == claim.clones[i] && after[t.Relation].Whole != t.Epoch.Whole {
			// The clone is the table at some moment in between, which no other epoch names.
			tables[i].Epoch = (&epoch.Epoch{Base: epoch.Digest([]byte(rand.Text()))}).Sealed()
		}
		if t.Clone != "" {
			r.clones = append(r.clones, t.Clone)
		}
	}
	return k.write(ctx, *r)
}

// clonesOf finds, for each relation, a live hold's clone of the same epoch.
func (k *Keeper) clonesOf(ctx context.Context, epochs epoch.Snapshot) (map[epoch.Relation]string, error) {
	records, err := k.live(ctx, "", time.Now())
	clones := map[epoch.Relation]string{}
	for _, r := range records {
		for _, t := range r.tables {
			if e := epochs[t.Relation]; e != nil && t.Clone != "" && e.Whole == t.Epoch.Whole && t.Clone > clones[t.Relation] {
				clones[t.Relation] = t.Clone
			}
		}
	}
	return clones, err
}

// clone copies a table by hard links. The copy never merges, so neither a TTL nor a replacing engine can change its rows.
func (k *Keeper) clone(ctx context.Context, relation epoch.Relation, e *epoch.Epoch, name string) (table, error) {
	if e.Uncacheable != "" {
		return table{Relation: relation, Problem: "its content has no epoch"}, nil
	}
	engine, err := k.Client.Texts(ctx, "holds", "SELECT engine_full FROM system.tables WHERE database = {database:String} AND name = {name:String} AND engine LIKE '%MergeTree'",
		driver.NamedValue{Name: "database", Value: relation.Database}, driver.NamedValue{Name: "name", Value: relation.Name})
	if err != nil || len(engine) == 0 {
		return table{Relation: relation, Problem: "it is a view, not a table"}, err
	}
	settings := "max_bytes_to_merge_at_max_space_in_pool = 0, max_number_of_merges_with_ttl_in_pool = 0"
	if _, own, ok := strings.Cut(engine[0], " SETTINGS "); ok { // its parts need its granularity and its disks
		settings = own + ", " + settings
	}
	source := query.Relation(relation).SQL()
	err = k.Client.Exec(ctx, "holds", fmt.Sprintf("CREATE TABLE %s CLONE AS %s ENGINE = MergeTree SETTINGS %s COMMENT '%s'",
		k.qualified(name), source, settings, cloneComment))
	if warehouse.IsUnsupported(err) {
		k.Log.Warn("a table cannot be held", "relation", relation.String(), "error", err)
		return table{Relation: relation, Problem: "ClickHouse cannot clone it as it is now"}, nil
	}
	if err != nil {
		return table{}, err
	}
	if more, err := k.showsMore(ctx, k.qualified(name), source); more || err != nil {
		return table{Relation: relation, Problem: "a row policy or a setting may hide rows that its clone would show"}, err
	}
	return table{Relation: relation, Clone: name, Epoch: e}, nil
}

var hidesRows = regexp.MustCompile(`(?i)filter|final`)

// showsMore reports whether a clone could show rows that its source hides, since
// neither a row policy nor FINAL follows a table to its clone. A plan shows both
// with no further grant, and unlike a count it is not fooled by writes meanwhile.
func (k *Keeper) showsMore(ctx context.Context, clone, source string) (bool, error) {
	steps, err := k.Client.Texts(ctx, "holds", "EXPLAIN actions = 1, description = 0 SELECT 1 FROM "+source)
	if plan := strings.Join(steps, "\n"); err != nil || strings.Contains(plan, "ReadFromMergeTree") {
		return hidesRows.MatchString(plan), err
	}
	// The plan for a source with nothing to read says nothing, so only an empty clone is safe.
	rows, err := k.Client.Texts(ctx, "holds", "SELECT '' FROM "+clone+" LIMIT 1")
	return len(rows) > 0, err
}

// sweep drops the clones that no hold has. It lists them before it reads the holds; see take.
func (k *Keeper) sweep(ctx context.Context) (left int, err error) {
	clones, err := k.Client.Texts(ctx, "holds", "SELECT name FROM system.tables WHERE database = {database:String} AND startsWith(name, '"+clonePrefix+"') AND comment = '"+cloneComment+"'",
		driver.NamedValue{Name: "database", Value: k.Database})
	if err != nil || len(clones) == 0 {
		return 0, err
	}
	records, err := k.live(ctx, "", time.Now().Add(-grace))
	for _, name := range clones {
		if slices.ContainsFunc(records, func(r record) bool { return slices.Contains(r.clones, name) }) {
			left++
		} else if err == nil {
			err = k.Client.Exec(ctx, "holds", "DROP TABLE IF EXISTS "+k.qualified(name)+" SETTINGS max_table_size_to_drop = 0")
		}
	}
	return left, err
}

// Run drops the clones of expired holds, and those that a crash has left, until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	for failing := false; ctx.Err() == nil; {
		left, err := k.sweep(ctx)
		if err == nil {
			k.clones.Set(float64(left))
		} else if !failing && ctx.Err() == nil {
			k.Log.Warn("clones were not swept", "error", err)
		}
		failing = err != nil
		select {
		case <-time.After(sweepEvery):
		case <-ctx.Done():
		}
	}
}
