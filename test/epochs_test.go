package test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/dev/sample"
)

func TestInsertIntoOneMonthKeepsTheOthersWhereThatCanBeProved(t *testing.T) {
	const byDate = " ORDER BY (entity_id, measure_key, metric_date)"
	for layout, inSeptember := range map[string]string{
		"MergeTree PARTITION BY toYYYYMM(metric_date)" + byDate:              hit,
		"MergeTree PARTITION BY (tenant_id, toMonday(metric_date))" + byDate: hit,
		"MergeTree PARTITION BY tenant_id" + byDate:                          miss,
		"MergeTree PARTITION BY loaded_on" + byDate:                          miss,
		"ReplacingMergeTree PARTITION BY toYYYYMM(metric_date)" + byDate:     hit,
		// Here a row of October can replace one of September.
		"ReplacingMergeTree PARTITION BY toYYYYMM(metric_date) ORDER BY (entity_id, measure_key, toDayOfMonth(metric_date))": miss,
	} {
		t.Run(layout, func(t *testing.T) {
			w := newWorldOf(t, 8, 62)
			w.sql("ALTER TABLE code_observations ADD COLUMN loaded_on Date DEFAULT today()",
				"CREATE TABLE next AS code_observations ENGINE = "+layout, "SYSTEM STOP MERGES next",
				"INSERT INTO next SELECT * FROM code_observations", "EXCHANGE TABLES next AND code_observations")
			s := w.serve(w.miniredis(), "--clickhouse-url=http://"+clickhouse.HTTP+"/"+w.database)
			earlier, later := commits(1, 2, rig.Period, rig.Peer, weekly), rig.Request(sample.People(1, 2), october, rig.Metric("code.commits", rig.Period))
			for _, request := range [][]byte{earlier, later} {
				s.ask(miss, request)
				s.ask(hit, request)
			}
			w.sql(insertCommits("code_observations", 1, "2026-10-20", 5))
			s.ask(inSeptember, earlier)
			s.ask(miss, later)
			for _, edge := range []string{"2026-09-01", "2026-09-30"} {
				w.sql(insertCommits("code_observations", 1, edge, 5))
				s.ask(miss, earlier)
				s.ask(hit, earlier)
			}
		})
	}
}

func TestViewIsCachedByWhatIsUnderIt(t *testing.T) {
	const all = "SELECT * FROM base"
	for name, c := range map[string]struct {
		create []string
		change string
	}{
		"plain":              {[]string{"CREATE VIEW v AS " + all}, ""},
		"nested":             {[]string{"CREATE VIEW inner AS " + all, "CREATE VIEW v AS WITH x AS (SELECT * FROM inner) SELECT * REPLACE (arrayJoin([value]) AS value) FROM x"}, ""},
		"redefined inside":   {[]string{"CREATE VIEW inner AS " + all, "CREATE VIEW v AS SELECT * FROM inner"}, "CREATE OR REPLACE VIEW inner AS SELECT * FROM base WHERE value > 3"},
		"subquery":           {[]string{"CREATE VIEW v AS " + all + " WHERE value NOT IN (SELECT n FROM side)"}, "INSERT INTO side SELECT number / 2 FROM numbers(9)"},
		"table after IN":     {[]string{"CREATE VIEW v AS " + all + " WHERE value NOT IN side"}, "INSERT INTO side SELECT number / 2 FROM numbers(9)"},
		"folded condition":   {[]string{"CREATE VIEW v AS SELECT * REPLACE (if((SELECT count() FROM side) = 0, value, 1) AS value) FROM base"}, "INSERT INTO side VALUES (1)"},
		"exists":             {[]string{"CREATE VIEW v AS " + all + " WHERE value > 3 OR NOT EXISTS (SELECT * FROM side)"}, "INSERT INTO side VALUES (1)"},
		"materialized":       {[]string{"CREATE MATERIALIZED VIEW v ENGINE = MergeTree ORDER BY () AS " + all}, ""},
		"materialized, with": {[]string{"CREATE TABLE filled AS base", "CREATE MATERIALIZED VIEW v TO filled AS " + all}, insertCommits("filled", 1, "2026-09-10", 5)},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorldOf(t, 8, 62)
			w.sql("RENAME TABLE code_observations TO base", "CREATE TABLE side (n Float64) ENGINE = MergeTree ORDER BY n")
			w.sql(c.create...)
			w.editCatalog("code_observations", "v")
			s, request := w.serve(w.miniredis()), commits(1, 2, rig.Period, weekly)
			old := s.ask(miss, request)
			s.ask(hit, request)
			if c.change == "" {
				c.change = insertCommits("base", 1, "2026-09-10", 5)
			}
			if w.sql(c.change); bytes.Equal(s.ask(miss, request).Body, old.Body) {
				t.Fatal("the change left the numbers as they were, so this proves nothing")
			}
			s.awaitHit(request)
		})
	}
}

func TestViewThatCanChangeByItselfIsUncacheable(t *testing.T) {
	const view = "CREATE VIEW code_observations AS SELECT * FROM base WHERE "
	for _, c := range []struct {
		reason string
		create []string
	}{
		{"calls today", []string{view + "metric_date < today()"}},
		{"calls now", []string{view + "if(NOW() > 0, 1, 0)"}},
		{"calls", []string{view + "metric_date < CURRENT_DATE"}},
		{"calls dictGet", []string{"CREATE DICTIONARY d (k UInt64, v UInt8) PRIMARY KEY k SOURCE(NULL()) LAYOUT(FLAT()) LIFETIME(0)", view + "dictGet('d', 'v', 1) = 0"}},
		{"table function numbers", []string{view + "1 IN (SELECT * FROM numbers(2))"}},
		{"it sets use_query_cache", []string{view + "1 SETTINGS use_query_cache = 1"}},
		{"Memory", []string{"CREATE TABLE side (n Float64) ENGINE = Memory", view + "value NOT IN side"}},
		{"computed on reading, that calls now", []string{"ALTER TABLE base ADD COLUMN seen DateTime DEFAULT now()", "SYSTEM STOP MERGES base", view + "1"}},
		{"computed on reading, that calls today", []string{"ALTER TABLE base ADD COLUMN age Int32 ALIAS today() - metric_date", "CREATE VIEW code_observations AS SELECT * FROM base"}},
	} {
		t.Run(c.reason, func(t *testing.T) {
			w := newWorldOf(t, 5, 62)
			w.sql(append([]string{"RENAME TABLE code_observations TO base"}, c.create...)...)
			s := w.serve(w.miniredis())
			if w.neverCached(s, "base", "view"); !strings.Contains(strings.ToLower(s.Output()), strings.ToLower(c.reason)) {
				t.Errorf("the log does not say %q", c.reason)
			}
		})
	}
}
