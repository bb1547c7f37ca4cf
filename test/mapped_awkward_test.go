package test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/metric"
)

// drafted makes init's catalog of a table the world's, and returns what init printed.
func (w *world) drafted(table string) string {
	w.catalog = filepath.Join(w.TempDir(), "drafted.yaml")
	output, ok := w.run("init", table, "--catalog", w.catalog, "--clickhouse-url=http://"+clickhouse.HTTP+"/"+w.database)
	if !ok {
		w.Fatal(output)
	}
	return output
}

func (w *world) editDraft(old, replacement string) {
	w.catalog = w.write("edited.yaml", strings.Replace(w.read(w.catalog), old, replacement, 1))
}

// filteredSum asks for the September of user a.
func filteredSum(key, dimension string, values ...string) []byte {
	const form = `{"metric_key":%q,"filters":[{"dimension":%q,"values":%s}],"views":[{"view":"period"}]}`
	return rig.Request([]string{"a"}, september, fmt.Sprintf(form, key, dimension, metric.Marshal(values)))
}

func TestFilterOfAMappedTablePicksTheGroupThatABreakdownShows(t *testing.T) {
	w := newWorldOf(t, 1, 1)
	w.sql("CREATE TABLE t (user String, day Date, lang Nullable(String), n Int32) ENGINE = MergeTree ORDER BY (user, day)",
		"INSERT INTO t VALUES ('a', '2026-09-05', 'go', 1), ('a', '2026-09-05', 'go ', 20), ('a', '2026-09-05', '', 300), ('a', '2026-09-05', NULL, 4000)")
	w.drafted("t")
	s := w.serve(w.miniredis())
	for values, want := range map[string]string{"go": "1", "go |rust": "20", "": "300", "__unknown__": "4000", "|go|__unknown__": "4301"} {
		request := filteredSum("t.n", "lang", strings.Split(values, "|")...)
		s.expect(http.StatusOK, request, `"value":`+want+"}")
		s.awaitHit(request)
	}
}

func TestEnumsInTheSortingKeyTakeNamesThatTheyLack(t *testing.T) {
	w := newWorldOf(t, 1, 1)
	w.sql("CREATE TABLE t (tenant_id Enum('x' = 1, 'y' = 2), kind Enum('click' = 1, 'view' = 2), user String, day Date, n Int32) "+
		"ENGINE = MergeTree ORDER BY (tenant_id, kind, user, day)",
		"INSERT INTO t VALUES ('x', 'click', 'a', '2026-09-05', 1), ('x', 'view', 'a', '2026-09-05', 20), ('y', 'click', 'a', '2026-09-05', 300)")
	w.contains(w.drafted("t"), "the tenant in tenant_id")
	s := w.serve()
	for tenant, want := range map[string]string{"x": "1", "y": "300", "z": "null"} {
		s.with("X-Tenant-ID", tenant).expect(http.StatusOK, filteredSum("t.n", "kind", "click", "buy"), `"value":`+want+"}")
	}
}

func TestTenantsUUIDMayBeStoredInCapitals(t *testing.T) {
	const tenant = "5A3B1E00-0000-4000-9000-00000000000A"
	w := newWorldOf(t, 1, 1)
	w.sql("CREATE TABLE t (tenant String, user String, day Date, n Int32) ENGINE = MergeTree ORDER BY (tenant, user)",
		"INSERT INTO t VALUES ('"+tenant+"', 'a', '2026-09-05', 5), ('Acme Inc', 'a', '2026-09-06', 70)")
	w.contains(w.drafted("t"), `no caller can name the tenant "Acme Inc"`)
	w.serve().with("X-Tenant-ID", tenant).expect(http.StatusOK, rig.Request([]string{"a"}, september, rig.Metric("t.n", rig.Period)), `"value":5}`)
}

func TestInitTellsMeasuresFromTheRest(t *testing.T) {
	w := newWorldOf(t, 1, 1)
	w.sql("CREATE TABLE `мои события` (user String, day Date, hour UInt8, `сумма` SimpleAggregateFunction(sum, UInt64)) "+
		"ENGINE = AggregatingMergeTree ORDER BY (user, day, hour)",
		"INSERT INTO `мои события` VALUES ('a', '1965-03-03', 9, 5), ('a', '1965-03-03', 9, 2)",
		"CREATE TABLE versioned (user String, updated_at DateTime, created_at DateTime) ENGINE = ReplacingMergeTree(updated_at) ORDER BY user")
	w.contains(w.drafted("versioned"), "the time in created_at", "It has no tenant")

	w.sql("ALTER TABLE `мои события` ADD COLUMN born Date32 DEFAULT '1965-03-03'")
	w.drafted("мои события")
	w.editDraft("time: day", "time: born")
	s := w.serve(w.miniredis())
	for bucket, start := range map[string]string{"day": "1965-03-03", "week": "1965-03-01", "month": "1965-03-01"} {
		request := rig.Request([]string{"a"}, metric.Span{From: "1965-03-01", To: "1965-03-31"},
			rig.Metric("unnamed.unnamed", `{"view":"timeseries","bucket":"`+bucket+`","dimensions":["hour"]}`))
		s.expect(http.StatusOK, request, `"label":"сумма"`, `"value":"9"`, `"bucket_start":"`+start+`","value":7`)
		s.awaitHit(request)
	}
}

func TestMistakesInAMappingAreNamed(t *testing.T) {
	w := newWorldOf(t, 1, 1)
	w.sql("CREATE TABLE t (user String, day Date, n Int32, tags Array(String)) ENGINE = MergeTree ORDER BY user",
		"INSERT INTO t VALUES ('a', '2026-09-05', 5, ['x', 'y'])")
	w.drafted("t")
	request := rig.Request([]string{"a"}, september, rig.Metric("t.n", rig.Period))

	w.editDraft("value: n}", "value: nn}")
	w.serve().expect(http.StatusInternalServerError, request, ".t has no column nn")

	w.editDraft("value: nn}", "value: current_timestamp}")
	w.editDraft("computation: sum", "computation: max")
	s := w.serve(w.miniredis())
	for range 3 {
		if s.expect(http.StatusOK, request).Cache() == hit {
			t.Fatal("the time of day was cached")
		}
	}

	w.editDraft("value: current_timestamp}", "value: length(arrayJoin(tags))}")
	output, _ := w.run(append([]string{"serve"}, w.flags()...)...)
	w.contains(output, "line 3", "calls arrayJoin", "ARRAY JOIN")
}
