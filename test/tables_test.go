package test

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/dev/sample"
	"github.com/metricache/metricache/internal/metric"
)

func TestLoadThatRanTwiceCountsOnce(t *testing.T) {
	const key = " ORDER BY (tenant_id, entity_id, measure_key, metric_date)"
	const rows = "INSERT INTO twice SELECT *, %d FROM once WHERE measure_key = 'commits'"
	for name, c := range map[string]struct {
		engine string
		signs  []int
		over   string // what the catalog names, if not the table itself
		users  []string
	}{
		"replacing":    {"ReplacingMergeTree", []int{1, 1}, "", []string{"default", "locked"}},
		"collapsing":   {"CollapsingMergeTree(sign)", []int{1, -1, 1}, "", []string{"default", "locked"}},
		"materialized": {"ReplacingMergeTree", []int{1, 1}, "CREATE MATERIALIZED VIEW code_observations TO twice AS SELECT *, toInt8(1) AS sign FROM once", []string{"default", "locked"}},
		"under a view that says FINAL": {
			"ReplacingMergeTree", []int{1, 1}, "CREATE VIEW code_observations AS SELECT * FROM twice AS t FINAL", []string{"locked"},
		},
		"under a view": {"ReplacingMergeTree", []int{1, 1}, "CREATE VIEW code_observations AS SELECT * FROM twice", []string{"default"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorldOf(t, 8, 62)
			request := commits(1, 5, rig.Period, rig.Peer, topGroups("week", "code.commits", 2, true))
			want := w.serve().expect(http.StatusOK, request).Body
			w.sql("RENAME TABLE code_observations TO once", "CREATE TABLE twice ENGINE = "+c.engine+key+" EMPTY AS SELECT *, toInt8(1) AS sign FROM once",
				"SYSTEM STOP MERGES twice")
			for _, sign := range c.signs {
				w.sql(fmt.Sprintf(rows, sign))
			}
			if c.over == "" {
				w.sql("RENAME TABLE twice TO code_observations")
				holder := w.serve(w.miniredis(), w.holdsFlag())
				if got := holder.with(holdHeader, holder.hold("{}")).expect(http.StatusOK, request); !bytes.Equal(got.Body, want) {
					t.Errorf("under a hold:\n got %s\nwant %s", got.Body, want)
				}
			} else {
				w.sql(c.over)
			}
			if name == "under a view" {
				w.serve("--clickhouse-user=locked", "--clickhouse-password=locked-secret").expect(http.StatusInternalServerError, request, "may not set final")
			}
			for _, user := range c.users {
				s := w.serve("--redis-url=memory", "--clickhouse-user="+user, "--clickhouse-password="+map[string]string{"locked": "locked-secret"}[user])
				if got := s.ask(miss, request); !bytes.Equal(got.Body, want) {
					t.Errorf("for user %s:\n got %s\nwant %s", user, got.Body, want)
				}
			}
		})
	}
}

func TestDateColumnMayHoldTimesOrNulls(t *testing.T) {
	w := newWorldOf(t, 14, 62)
	want := w.serve().repliesTo(everyView())
	tables := []string{"code_observations", "sandbox_observations", "build_observations"}
	for _, table := range tables {
		w.sql("RENAME TABLE " + table + " TO dated_" + table)
	}
	for kind, value := range map[string]string{
		"DateTime":                      "toDateTime(metric_date) + 50000",
		"DateTime64(3, 'Asia/Tokyo')":   "toDateTime64(toString(metric_date), 3, 'Asia/Tokyo') + 60",
		"Nullable(Date)":                "metric_date",
		"Date32":                        "metric_date",
		"Nullable(DateTime('Etc/UTC'))": "toDateTime(toString(metric_date), 'UTC') + 86399",
	} {
		t.Run(kind, func(t *testing.T) {
			w := w.in(t)
			for _, table := range tables {
				w.sql(fmt.Sprintf("CREATE OR REPLACE TABLE %[1]s ENGINE = MergeTree ORDER BY entity_id AS "+
					"SELECT * REPLACE (CAST(%[2]s AS %[3]s) AS metric_date) FROM dated_%[1]s", table, value, kind))
			}
			w.serve("--redis-url=memory").answersEveryView(want)
		})
	}
	w.sql("CREATE OR REPLACE TABLE code_observations ENGINE = MergeTree ORDER BY entity_id AS " +
		"SELECT * REPLACE (toYYYYMMDD(metric_date) AS metric_date) FROM dated_code_observations")
	w.serve().expect(http.StatusInternalServerError, commits(1, 1, rig.Period), "metric_date")
	if output, passed := w.doctor(); passed || !strings.Contains(output, "metric_date") {
		t.Errorf("of a number for a date, doctor said: %s", output)
	}
}

func TestMaterializedViewExchangedForItsLikeHasTheNewTablesEpoch(t *testing.T) {
	w := newWorldOf(t, 8, 62)
	const view = " ENGINE = MergeTree ORDER BY () POPULATE AS SELECT * FROM base"
	w.sql("RENAME TABLE code_observations TO base", "CREATE MATERIALIZED VIEW code_observations"+view)
	s := w.serve(w.miniredis())
	request := commits(1, 2, rig.Period)
	s.awaitHit(request)
	w.sql("CREATE MATERIALIZED VIEW next"+view, "EXCHANGE TABLES next AND code_observations")
	s.awaitHit(request)
	old := s.correct(request)
	w.sql(insertCommits("code_observations", 1, "2026-09-10", 7))
	if bytes.Equal(s.ask(miss, request).Body, old.Body) {
		t.Error("the write did not show")
	}
}

func TestWithoutATenantScopeATenantIsWhatItsRowsCallIt(t *testing.T) {
	w := newWorldOf(t, 8, 62)
	request := rig.Request(nil, september, rig.Metric("builds.runs", rig.Period, byRepository, topGroups("week", "builds.runs", 2, true)))
	want := w.serve().expect(http.StatusOK, request).Body
	const rows = "INSERT INTO build_observations SELECT * REPLACE ('default' AS tenant_id, '%s' AS entity_id) FROM old WHERE old.tenant_id = '" + sample.Tenant + "'"
	w.sql("RENAME TABLE build_observations TO old", "CREATE TABLE build_observations AS old", fmt.Sprintf(rows, "default"), fmt.Sprintf(rows, sample.Tenant))
	if got := w.serve("--tenant-scope=false", "--redis-url=memory").expect(http.StatusOK, request).Body; !bytes.Equal(got, want) {
		t.Errorf(" got %s\nwant %s", got, want)
	}
}

func TestInsertThatIsUndoneWithinOneStatementIsNotStored(t *testing.T) {
	w := newWorldOf(t, 8, 62)
	w.sql("CREATE TABLE next AS code_observations ENGINE = MergeTree PARTITION BY ifNull(value, 0) = 999 ORDER BY entity_id",
		"INSERT INTO next SELECT * FROM code_observations", "EXCHANGE TABLES next AND code_observations")
	front, flag := w.clickhouseFront()
	s := w.serve(w.miniredis(), flag)
	var done atomic.Bool
	front.on(dataQuery, func(to http.ResponseWriter, c call, next http.Handler) {
		if !done.Swap(true) {
			w.sql(insertCommits("code_observations", 1, "2026-09-10", 999))
			next = undoneAfter(next, func() { w.sql("ALTER TABLE code_observations DROP PARTITION 1") })
		}
		next.ServeHTTP(to, c.Request)
	})
	s.ask(bypass+"epoch_moved", commits(1, 2, rig.Period))
	s.awaitHit(commits(1, 2, rig.Period))
}

// undoneAfter calls undo once next has answered, and before its caller knows.
func undoneAfter(next http.Handler, undo func()) http.Handler {
	return http.HandlerFunc(func(to http.ResponseWriter, r *http.Request) {
		rewrite(func(_ call, body string) string {
			undo()
			return body
		})(to, call{Request: r}, next)
	})
}

func TestRowPolicyIsPartOfAnEpochOrEndsCaching(t *testing.T) {
	w := &world{T: t, database: "guarded", catalog: catalogFile}
	w.must(sample.Load(t.Context(), clickhouse, w.database, 8, 62, lastDay))
	w.sql("RENAME TABLE build_observations TO base", "CREATE VIEW build_observations AS SELECT * FROM base")
	support := rig.Request(sample.People(1, 2), september, rig.Metric("support.tickets", rig.Period))
	builds := rig.Request(nil, september, rig.Metric("builds.runs", rig.Period))

	w.uncached = w.serve("--clickhouse-user=guarded")
	blind := w.serve("--redis-url=memory", "--clickhouse-user=guarded_blind")
	blind.ask(bypass+"uncacheable", commits(1, 2, rig.Period))
	blind.ask(bypass+"uncacheable", builds)
	blind.contains(blind.Output(), "GRANT SHOW ROW POLICIES")

	s := w.serve("--redis-url=memory", "--clickhouse-user=guarded")
	s.awaitHit(commits(1, 2, rig.Period))
	s.awaitHit(builds)
	s.ask(bypass+"uncacheable", support)
	s.contains(s.Output(), "row policy that calls today")
}

func TestNoEntryOutlivesTheTTLWhateverItsEpochMissed(t *testing.T) {
	w := newWorldOf(t, 8, 62)
	service := w.front(w.serve().URL)
	s := w.serve("--upstream-url="+service.URL, w.miniredis(), "--ttl=3s", "--verify-share=0")
	for person := 1; person <= 3; person++ {
		s.try(commits(person, person, rig.Period))
	}
	s.awaitMaintained("ready", 1)
	service.on(resultsCall, replace(`"value":null`, `"value":99`))
	// The regular checks would find it only after half a minute.
	w.eventually("the population is computed again", func() bool {
		reply := s.try(commits(6, 6, rig.Period))
		return reply.Cache() == hit && strings.Contains(string(reply.Body), `"value":99`)
	})
	if checks := s.count("metricache_verifications_total"); checks > 0 {
		t.Errorf("it took %d checks", checks)
	}
}

func TestLargestLegalRequestIsAnswered(t *testing.T) {
	w := newWorldOf(t, 8, 62)
	var dimensions, filters []string
	for n := range 10 {
		dimensions = append(dimensions, fmt.Sprint("dimension_with_a_rather_long_name_", n))
		filters = append(filters, fmt.Sprintf(`{"dimension":%q,"values":["x%d"]}`, dimensions[n], n))
	}
	all := metric.Marshal(dimensions)
	catalog := "sources: [{source: {key: code, source_ref: code_observations}}]\nmetrics:\n"
	views := fmt.Sprintf(`[{"view":"period"},{"view":"peer"},{"view":"histogram"},{"view":"breakdown","dimensions":%[1]s},`+
		`{"view":"timeseries","bucket":"week","dimensions":%[1]s,"group_limit":{"count":2,"include_remainder":true}}]`, all)
	var metrics []string
	for n := range metric.MaxMetrics {
		catalog += fmt.Sprintf("  - {metric_key: wide.m%[1]d, source_key: code, computation: median, peer_cohort_key: team, dimensions: %s, "+
			"transform: {multiplier: 2, clamp_min: 0, clamp_max: 9}, inputs: [{measure_key: m%[1]d}]}\n", n, all)
		// Every fifth has all filters and the others none, since each kind fills statements in its own way.
		some := filters[:len(filters)*(n%5/4)]
		metrics = append(metrics, fmt.Sprintf(`{"metric_key":"wide.m%d","filters":[%s],"views":%s}`, n, strings.Join(some, ","), views))
	}
	w.catalog = w.write("wide.yaml", catalog)
	s := w.serve("--redis-url=memory", "--clickhouse-url=http://"+clickhouse.HTTP+"/"+w.database)
	s.expect(http.StatusOK, rig.Request(sample.People(1, 2), september, metrics...))
}
