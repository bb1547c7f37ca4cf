package test

import (
	"bytes"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/dev/sample"
)

func TestEveryChangeShowsInTheVeryNextRequest(t *testing.T) {
	const table = "code_observations"
	bumped := "SELECT * REPLACE (value + 1 AS value) FROM " + table
	staged := []string{"CREATE TABLE staged AS " + table, "INSERT INTO staged " + bumped}
	recreate := func(engine string) []string {
		return []string{"CREATE TABLE next AS " + table + " ENGINE = " + engine, "INSERT INTO next SELECT * FROM " + table, "EXCHANGE TABLES next AND " + table}
	}
	const layout = " PARTITION BY toYYYYMM(metric_date) ORDER BY (tenant_id, entity_id, measure_key, metric_date)"
	for name, c := range map[string]struct{ before, change []string }{
		"dbt rebuild":       {staged, []string{"EXCHANGE TABLES staged AND " + table}},
		"dbt's first build": {append(staged[:2:2], "DROP TABLE "+table+" SYNC", "CREATE TABLE "+table+" AS staged"), []string{"INSERT INTO " + table + " SELECT * FROM staged"}},
		"append":            {nil, []string{insertCommits(table, 1, "2026-09-10", 7)}},
		"delete and insert": {staged, []string{"DELETE FROM " + table + " WHERE metric_date > '2026-09-15'", "INSERT INTO " + table + " SELECT * FROM staged WHERE metric_date > '2026-09-15'"}},
		"replace partition": {staged, []string{"ALTER TABLE " + table + " REPLACE PARTITION 202609 FROM staged"}},
		"delete":            {nil, []string{"DELETE FROM " + table + " WHERE metric_date < '2026-09-20'"}},
		"mutation":          {nil, []string{"ALTER TABLE " + table + " UPDATE value = value * 2 WHERE 1 SETTINGS mutations_sync = 1"}},
		"patch update": {
			recreate("MergeTree" + layout + " SETTINGS enable_block_number_column = 1, enable_block_offset_column = 1"),
			[]string{"UPDATE " + table + " SET value = 3 WHERE metric_date < '2026-09-20'"},
		},
		"truncate":         {nil, []string{"TRUNCATE " + table}},
		"detach partition": {nil, []string{"ALTER TABLE " + table + " DETACH PARTITION 202609"}},
		"attach partition": {[]string{"ALTER TABLE " + table + " DETACH PARTITION 202609"}, []string{"ALTER TABLE " + table + " ATTACH PARTITION 202609"}},
		"a column's default, with no part touched": {
			[]string{"ALTER TABLE " + table + " DROP COLUMN value", "ALTER TABLE " + table + " ADD COLUMN value Nullable(Float64) DEFAULT 1"},
			[]string{"ALTER TABLE " + table + " MODIFY COLUMN value DEFAULT 2"},
		},
		"TTL": {nil, []string{"ALTER TABLE " + table + " MODIFY TTL metric_date - INTERVAL 20 YEAR WHERE value > 3 SETTINGS mutations_sync = 1"}},
		"replacing insert": {
			append(recreate("ReplacingMergeTree"+layout), "SYSTEM STOP MERGES "+table),
			[]string{"INSERT INTO " + table + " " + bumped},
		},
		"cohorts": {nil, []string{"ALTER TABLE metric_entity_cohorts_current UPDATE cohort_id = 'all' WHERE 1 SETTINGS mutations_sync = 1"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorldOf(t, 20, 62)
			w.sql(c.before...)
			s := w.serve(w.miniredis())
			request := commits(1, 5, rig.Period, rig.Peer, weekly)
			elsewhere := rig.Request(sample.People(1, 5), september, rig.Metric("support.tickets", rig.Period, weekly))
			s.ask(miss, elsewhere)
			s.awaitHit(request)
			s.correct(request)
			old := s.correct(request) // by now only checksums are read, so those must show the change
			w.sql(c.change...)
			if bytes.Equal(s.correct(request).Body, old.Body) {
				t.Fatal("the change left the numbers as they were, so this proves nothing")
			}
			s.awaitHit(request)
			s.ask(hit, elsewhere)
		})
	}
}

func TestHitsReadOnlyChecksumsWhileNothingChanges(t *testing.T) {
	const partsQuery = "min_date"
	w := newWorld(t)
	w.sql("SYSTEM STOP MERGES code_observations")
	front, flag := w.clickhouseFront()
	s, request := w.serve(w.miniredis(), flag), commits(1, 2, rig.Period)
	for range 2 {
		w.sql(insertCommits("code_observations", 1, "2026-09-10", 7))
		s.ask(miss, request)
		s.ask(hit, request)
		s.ask(hit, request)
		front.take("")
		s.ask(hit, request)
		readings := front.take(epochQuery)
		if len(readings) == 0 || slices.ContainsFunc(readings, func(c call) bool { return c.mentions(partsQuery) }) {
			t.Fatalf("a hit made these readings: %v", readings)
		}
	}
}

func TestRelationWithoutAFingerprintIsComputedEveryTime(t *testing.T) {
	for name, c := range map[string]struct{ engine, writeTo, reason string }{
		"Memory":      {"Memory", "code_observations", "Memory"},
		"Log":         {"Log", "code_observations", "Log"},
		"Merge":       {"Merge(currentDatabase(), '^under$')", "under", "Merge"},
		"Distributed": {"", "under", "Distributed"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorldOf(t, 5, 62)
			create := "CREATE TABLE code_observations AS under ENGINE = " + c.engine
			if c.engine == "" {
				create = "CREATE TABLE code_observations AS remote('" + clickhouse.Native + "', currentDatabase(), under)"
				c.reason = "no parts"
			}
			w.sql("RENAME TABLE code_observations TO under", create)
			w.neverCached(w.serve(w.miniredis()), c.writeTo, c.reason)
		})
	}
}

// neverCached checks that each write shows, and that the log gives the reason once.
func (w *world) neverCached(s *server, writeTo, reason string) {
	w.Helper()
	var last []byte
	for range 3 {
		w.sql(insertCommits(writeTo, 1, "2026-09-10", 1))
		reply := s.ask(bypass+"uncacheable", commits(1, 2, rig.Period))
		if bytes.Equal(last, reply.Body) {
			w.Fatal("a write did not show")
		}
		last = reply.Body
	}
	if log := s.Output(); reason != "" && (strings.Count(log, "relation is not cached") != 1 || !strings.Contains(log, reason)) {
		w.Errorf("want one line that says %q in:\n%s", reason, log)
	}
}

func TestZeroUUIDIsUncacheable(t *testing.T) {
	w := newWorldOf(t, 5, 62)
	table := w.database + "_ordinary.code_observations"
	w.sql("CREATE DATABASE "+w.database+"_ordinary ENGINE = Ordinary", "CREATE TABLE "+table+" AS code_observations")
	w.editCatalog("code_observations", table)
	w.neverCached(w.serve(w.miniredis()), table, "zero UUID")
}

func TestUserWhoCannotFingerprintIsServedUncached(t *testing.T) {
	w := newWorldOf(t, 5, 62)
	w.neverCached(w.serve(w.miniredis(), "--clickhouse-user=no_parts", "--clickhouse-password=no-parts-secret"), "code_observations", "system.parts")
	w.neverCached(w.serve(w.miniredis(), "--clickhouse-user=on_the_fly"), "code_observations", "apply_mutations_on_fly")
}

func TestObservationSQLIsNeverCached(t *testing.T) {
	w := newWorldOf(t, 5, 62)
	w.editCatalog("source_ref: code_observations", `observation_sql: "SELECT * FROM code_observations WHERE (1 ? '{\"a\":1}' : '') != '' -- why\n;"`)
	s := w.serve(w.miniredis())
	w.neverCached(s, "code_observations", "")
	mixed := rig.Request(sample.People(1, 2), september, rig.Metric("code.commits", rig.Peer), rig.Metric("support.tickets", rig.Period))
	s.ask(miss, mixed)
	s.ask(partial, mixed)
}

func TestUncacheableCohortsStillLeaveTheValuesCached(t *testing.T) {
	w := newWorld(t)
	const cohorts = "metric_entity_cohorts_current"
	w.sql("CREATE TABLE next AS "+cohorts+" ENGINE = Memory", "INSERT INTO next SELECT * FROM "+cohorts, "EXCHANGE TABLES next AND "+cohorts)
	s := w.serve(w.miniredis())
	s.ask(bypass+"uncacheable", commits(1, 1, rig.Peer))
	w.sql("ALTER TABLE " + cohorts + " UPDATE cohort_id = 'all' WHERE 1")
	s.ask(bypass+"uncacheable", commits(1, 1, rig.Peer))
	if builds := s.count("metricache_population_builds_total", `"period"`); builds != 1 {
		t.Errorf("the values were built %d times", builds)
	}
}

func TestEpochThatMovesDuringEveryFill(t *testing.T) {
	w := newWorld(t)
	front, flag := w.clickhouseFront()
	s := w.serve(w.miniredis(), flag)
	s.ask(miss, commits(1, 1, rig.Period))
	s.awaitWrites(1)
	front.on(dataQuery, func(rw http.ResponseWriter, c call, next http.Handler) {
		w.sql(insertCommits("code_observations", 1, "2026-09-10", 100))
		next.ServeHTTP(rw, c.Request)
	})
	// Person 1 is an old hit, and must not stand beside person 2's new row.
	s.ask(bypass+"epoch_moved", commits(1, 2, rig.Period))
	s.ask(bypass+"epoch_moved", commits(5, 5, rig.Period))
	w.eventually("both fills are discarded", func() bool { return s.count("metricache_discarded_fills_total", "epoch_moved") == 2 })
	if writes := s.count("metricache_redis_duration_seconds_count", `"write"`); writes != 1 {
		t.Errorf("%d writes, want only the first request's", writes)
	}
}

func TestTableSwappedOutAndBackDuringAFill(t *testing.T) {
	w := newWorld(t)
	w.sql("CREATE TABLE other AS code_observations") // it is empty, so a check that runs for each row would never run
	front, flag := w.clickhouseFront()
	s := w.serve(w.miniredis(), flag)
	front.on(dataQuery, func(rw http.ResponseWriter, c call, next http.Handler) {
		front.on(dataQuery, nil)
		w.sql("EXCHANGE TABLES other AND code_observations")
		rewrite(func(_ call, body string) string { w.sql("EXCHANGE TABLES other AND code_observations"); return body })(rw, c, next)
	})
	s.ask(bypass+"epoch_moved", commits(1, 1, rig.Period))
	s.ask(miss, commits(1, 1, rig.Period))
}

func TestRequestNeverUsesAnEpochReadThatBeganBeforeIt(t *testing.T) {
	w := newWorld(t)
	front, flag := w.clickhouseFront()
	s, request := w.serve(w.miniredis(), flag, "--max-requests=21", "--max-waiting=0"), commits(1, 1, rig.Period)
	s.ask(miss, request)
	s.awaitWrites(1)
	// Hold back the reply of one reading, which has already seen the old table.
	read, release := make(chan struct{}), make(chan struct{})
	front.on(epochQuery, rewrite(func(_ call, body string) string {
		front.on(epochQuery, nil)
		close(read)
		<-release
		return body
	}))
	var requests sync.WaitGroup
	requests.Go(func() { s.try(request) })
	<-read
	w.sql("SYSTEM STOP MERGES code_observations", insertCommits("code_observations", 1, "2026-09-10", 100))
	want := s.truth(request).Body
	front.take("")
	var refused atomic.Bool
	for range 21 { // the one that is refused shows that the others have arrived
		requests.Go(func() {
			if reply := s.try(request); reply.Status == http.StatusServiceUnavailable {
				refused.Store(true)
			} else if !bytes.Equal(reply.Body, want) {
				t.Errorf("a request that began after the insert got %s", reply.Body)
			}
		})
	}
	w.eventually("all have arrived", refused.Load)
	close(release)
	requests.Wait()
	if reads := len(front.take(epochQuery)); reads > 5 {
		t.Errorf("20 concurrent requests made %d readings", reads)
	}
}

func TestFailedEpochReadsBypassUntilTheyRecover(t *testing.T) {
	w := newWorld(t)
	front, flag := w.clickhouseFront()
	s, request := w.serve(w.miniredis(), flag), commits(1, 2, rig.Period)
	s.ask(miss, request)
	front.on(epochQuery, answer(http.StatusInternalServerError, "down"))
	w.sql(insertCommits("code_observations", 1, "2026-09-10", 100))
	front.take("")
	for range 20 {
		s.ask(bypass+"epoch_unavailable", request)
	}
	if tries := len(front.take(epochQuery)); tries > 12 {
		t.Errorf("the breaker let %d of 20 readings through", tries)
	}
	front.on(epochQuery, nil)
	s.awaitHit(request)
	if log := s.Output(); strings.Count(log, "breaker opened") != 1 || strings.Count(log, "breaker closed") != 1 {
		t.Errorf("want one line for each change of state:\n%s", log)
	}
}

func TestFaultFrozenEpochReadsCostOnlyTheFirstRequest(t *testing.T) {
	w := newWorld(t)
	front, flag := w.clickhouseFront()
	s, _ := w.sidecar(flag)
	arrived, release := front.stall(epochQuery)
	defer release()
	for range 10 {
		s.ask(bypass+"epoch_unavailable", commits(1, 2, rig.Period))
	}
	if len(arrived) > 4 {
		t.Errorf("10 requests waited for %d readings", len(arrived))
	}
	release()
	s.awaitHit(commits(1, 2, rig.Period))
}
