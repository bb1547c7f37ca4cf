package query

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/metricache/metricache/internal/metric"
)

var update = flag.Bool("update", false, "rewrite the golden files in testdata")

const testCatalog = `
sources:
  - source: {key: git, source_ref: git_rows}
  - source: {key: review, source_ref: git_rows}
  - source: {key: chat, source_ref: other.chat_rows}
  - source: {key: "it's", observation_sql: "SELECT * FROM raw -- a comment"}
  - source: {key: wide, source_ref: changes}
    columns: {entity: email, time: at, tenant: org}
    measures: [{key: added}, {key: net, value: toInt64(added) - deleted, subject: sha}]
    dimensions: [repo, {key: language, value: "attrs['language']", label: "upper(attrs['language'])"}]
cohorts:
  - {key: team, source_ref: staff, columns: {entity: lower(email), cohort: team}}
metrics:
  - {metric_key: wide, source_key: wide, computation: sum, inputs: [{measure_key: net}], peer_cohort_key: team}
  - {metric_key: wide_rows, source_key: wide, computation: count}
  - {metric_key: wide_spread, source_key: wide, computation: stddev, inputs: [{measure_key: added}]}
  - metric_key: wide_ratio
    source_key: wide
    computation: !ratio {scale: 1, denominator_aggregation: distinct_count}
    inputs: [{input_role: numerator, measure_key: added}, {input_role: denominator, measure_key: net}]
  - {metric_key: sum, source_key: git, computation: sum, inputs: [{measure_key: commits}]}
  - {metric_key: lines, source_key: git, computation: sum, inputs: [{measure_key: lines}]}
  - {metric_key: reviews, source_key: review, computation: sum, inputs: [{measure_key: reviews}]}
  - {metric_key: chat, source_key: chat, computation: sum, inputs: [{measure_key: messages}]}
  - {metric_key: custom, source_key: "it's", computation: sum, inputs: [{measure_key: 'a\b''c'}]}
  - {metric_key: tenant, source_key: git, entity_type: tenant, computation: sum, inputs: [{measure_key: commits}]}
  - metric_key: ratio
    source_key: git
    computation: !ratio {scale: 100}
    inputs: [{input_role: numerator, measure_key: merged}, {input_role: denominator, measure_key: opened}]
  - {metric_key: median, source_key: git, computation: median, inputs: [{measure_key: hours}]}
  - {metric_key: quantile, source_key: git, computation: !quantile {level: 0.95}, inputs: [{measure_key: hours}]}
  - {metric_key: mean, source_key: git, computation: mean, inputs: [{measure_key: hours}]}
  - {metric_key: min, source_key: git, computation: min, inputs: [{measure_key: hours}]}
  - {metric_key: max, source_key: git, computation: max, inputs: [{measure_key: hours}]}
  - {metric_key: distinct, source_key: git, computation: distinct_count, inputs: [{measure_key: days}]}
  - {metric_key: increase, source_key: git, computation: !increase {lookback: 90m}, inputs: [{measure_key: bytes}]}
  - {metric_key: increase_2d, source_key: git, computation: !increase {lookback: 2d}, inputs: [{measure_key: bytes}]}
  - {metric_key: scaled, source_key: git, computation: sum, inputs: [{measure_key: a}], transform: {multiplier: 0.5}}
  - {metric_key: shifted, source_key: git, computation: sum, inputs: [{measure_key: a}], transform: {offset: -3}}
  - {metric_key: floored, source_key: git, computation: sum, inputs: [{measure_key: a}], transform: {clamp_min: 0}}
  - {metric_key: capped, source_key: git, computation: sum, inputs: [{measure_key: a}], transform: {clamp_max: 9}}
  - metric_key: transformed
    source_key: git
    computation: median
    inputs: [{measure_key: hours}]
    transform: {multiplier: -1, offset: 100, clamp_min: 0, clamp_max: 100}
`

var (
	testMetrics  = mustParseCatalog()
	testCompiler = Compiler{Database: "insight", TenantScope: true}
	september    = metric.Days(midnight(2026, 9, 1), midnight(2026, 9, 30))

	// The SQL does not depend on the form of an id, so short ones keep the files readable.
	people   = []string{"bob", "ann"}
	everyone []string
)

func mustParseCatalog() map[string]*metric.Metric {
	catalog, err := metric.ParseCatalog(metric.File{Name: "test.yaml", Content: []byte(testCatalog)})
	if err != nil {
		panic(err)
	}
	return catalog.Metrics
}

func midnight(year int, month time.Month, day int) time.Time {
	return time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
}

type option func(*metric.View)

func newView(kind metric.Kind, key string, options ...option) *metric.View {
	view := &metric.View{Kind: kind, Tenant: "acme", Metric: testMetrics[key], Period: september}
	for _, apply := range options {
		apply(view)
	}
	return view
}

func period(key string, options ...option) *metric.View {
	return newView(metric.PeriodView, key, options...)
}

func timeseries(key string, bucket metric.Bucket, options ...option) *metric.View {
	view := newView(metric.TimeseriesView, key, options...)
	view.Bucket = bucket
	return view
}

func breakdown(key string, options ...option) *metric.View {
	return newView(metric.BreakdownView, key, options...)
}

func by(dimensions ...string) option {
	return func(v *metric.View) { v.Dimensions = dimensions }
}

func filtered(dimension string, values ...string) option {
	return func(v *metric.View) {
		v.Filters = append(v.Filters, metric.Filter{Dimension: dimension, Values: values})
	}
}

func rankedBy(key string) option {
	return func(v *metric.View) {
		v.Limit = &metric.GroupLimit{Count: 3, RankBy: testMetrics[key], Remainder: true}
	}
}

func during(p metric.Period) option {
	return func(v *metric.View) { v.Period = p }
}

func instants(length time.Duration) option {
	start := midnight(2026, 9, 1).Add(8 * time.Hour)
	return during(metric.Period{Start: start, End: start.Add(length), Instants: true})
}

func inCohort(v *metric.View) { v.CohortKey = "org_unit" }

func paged(size int, offset uint16) option {
	return func(v *metric.View) { v.Page = &metric.Page{Size: size, Cursor: metric.Cursor{Offset: offset}} }
}

// wantsOf asks for the basis of each view, as the warehouse does.
func wantsOf(ids []string, views ...*metric.View) []Want {
	var wants []Want
	for _, view := range views {
		wants = append(wants, Want{View: view, IDs: ids}.Basis()...)
	}
	return wants
}

// goldenCases returns the statements of each golden file, by the file's name.
func goldenCases() map[string][]*Statement {
	cases := map[string][]*Statement{}
	add := func(name string, ids []string, views ...*metric.View) {
		cases[name] = testCompiler.Compile(wantsOf(ids, views...))
	}
	ranked := timeseries("sum", metric.Day, by("repo"), rankedBy("sum"))

	add("view_period", people, period("sum"))
	add("view_peer", people, newView(metric.PeerView, "sum", inCohort))
	add("view_peer_whole_tenant", people, newView(metric.PeerView, "sum"))
	add("view_timeseries", people, timeseries("sum", metric.Day))
	add("view_timeseries_dimensions", people, timeseries("sum", metric.Week, by("repo", "branch")))
	add("view_breakdown", people, breakdown("sum", by("repo")))
	add("view_histogram", people, newView(metric.HistogramView, "median"))
	add("view_top", people, newView(metric.TopView, "sum"))

	add("view_rollup", people, newView(metric.RollupView, "sum", by("repo")))
	add("view_histogram_pooled", people, newView(metric.HistogramView, "median", by("repo")))

	add("mapped", people, period("wide"), period("wide_rows"), period("wide_spread"), period("wide_ratio"))
	add("mapped_breakdown", people, breakdown("wide", by("language"), filtered("repo", "a")))
	add("mapped_peer", people, newView(metric.PeerView, "wide", inCohort))
	add("mapped_total", everyone, newView(metric.RollupView, "wide"))

	add("computations", people, period("sum"), period("ratio"), period("median"), period("quantile"),
		period("mean"), period("min"), period("max"), period("distinct"))
	add("computation_ratio", people, period("ratio"))
	add("computation_distinct_grouped", people, breakdown("distinct", by("repo")))
	add("transforms", people,
		period("scaled"), period("shifted"), period("floored"), period("capped"), period("transformed"))
	add("transform_histogram", people, newView(metric.HistogramView, "transformed"))

	add("filters", people, period("sum", filtered("repo", "a", "it's"), filtered("branch", "main")), period("lines"))
	add("filter_long", people, period("sum", filtered("repo", strings.Repeat("é", 2100))))

	add("scan_two_sources", people, period("sum"), period("reviews"))
	add("scan_apart", people, period("sum"), period("chat"), period("custom"), period("tenant"))
	add("scan_rollup", people, period("sum"), breakdown("sum", by("repo")), timeseries("sum", metric.Day, by("repo")))
	add("scan_too_many_shapes", people, period("sum"), timeseries("sum", metric.Day), timeseries("sum", metric.Month),
		breakdown("sum", by("repo")), breakdown("sum", by("branch")), period("lines"))

	add("rank_in_pass", people, ranked)
	add("rank_in_pass_shared", people, period("median"), ranked,
		timeseries("ratio", metric.Week, by("repo", "branch"), rankedBy("reviews"), filtered("repo", "a")))
	add("rank_in_pass_timed", people, timeseries("sum", metric.Hour, by("repo"), rankedBy("lines")))
	add("rank_apart_other_table", people,
		timeseries("sum", metric.Day, by("repo", "branch"), rankedBy("chat"), filtered("repo", "a")))
	add("rank_apart_increase", people, timeseries("sum", metric.Day, by("repo"), rankedBy("increase")))
	cases["rank_apart_fewer_ids"] = testCompiler.Compile([]Want{
		{View: ranked, IDs: people[:1]},
		{View: timeseries("lines", metric.Day, by("repo"), rankedBy("ratio")), IDs: people},
	})
	apart := testCompiler
	apart.RankApart = true
	cases["rank_apart"] = apart.Compile(wantsOf(people, ranked))

	add("population", everyone, period("sum"), timeseries("sum", metric.Day), breakdown("sum", by("repo")))
	add("population_ranked", everyone, ranked, timeseries("lines", metric.Day, by("repo"), rankedBy("lines")))
	add("population_timed", everyone, timeseries("mean", metric.Hour))

	add("timed_instants", people, period("mean", instants(time.Hour)), timeseries("max", metric.Minute, instants(time.Hour)))
	add("timed_nanoseconds", people, timeseries("sum", metric.Week, instants(time.Hour+time.Nanosecond)))
	add("timed_fine_bucket", people, timeseries("sum", metric.FiveMinutes), period("sum"))
	add("dates_far_away", people,
		period("sum", during(metric.Days(midnight(1800, 1, 1), midnight(1800, 1, 2)))),
		timeseries("sum", metric.Hour, during(metric.Days(midnight(2500, 1, 1), midnight(2500, 1, 2)))))
	add("increase", people, period("increase"), timeseries("increase", metric.Month), period("increase_2d"))

	add("page", []string{"dan", "cat", "bob", "ann"}, timeseries("sum", metric.Day, paged(62, 1)), period("sum"))
	add("page_ranked", people, timeseries("sum", metric.Day, by("repo"), rankedBy("sum"), paged(200, 1)))

	rows := Relation{"insight", "git_rows"}
	readsBoth := wantsOf(people, ranked, newView(metric.PeerView, "sum", inCohort))
	expect := apart
	september := Proof{HasParts: true, Marks: 7, First: ranked.Period.Start, Last: ranked.Period.End}
	expect.Expect = map[Relation]map[Relation]Proof{
		rows:                   {{"raw", "b"}: {HasParts: true, Marks: 9}, {"raw", "a's"}: {UUID: "uuid-a"}, {"raw", "c"}: {}},
		testCompiler.Cohorts(): {testCompiler.Cohorts(): september},
	}
	expect.Final = map[Relation]bool{rows: true}
	cases["expect"] = expect.Compile(readsBoth)
	instead := apart
	instead.Instead = map[Relation]Relation{rows: {"holds", "clone`1"}, testCompiler.Cohorts(): {"holds", "clone2"}}
	cases["instead"] = instead.Compile(readsBoth)

	cases["no_tenant_scope"] = Compiler{Database: "insight"}.Compile(wantsOf(people, period("sum")))
	cases["probe"] = testCompiler.Probe(timeseries("sum", metric.Day, paged(62, 1)))
	cases["sample"] = []*Statement{testCompiler.Sample("acme", testMetrics["ratio"], 5)}
	return cases
}

// describe prints statements, with all that is not SQL as comments.
func describe(statements []*Statement) string {
	var parts []string
	for _, s := range statements {
		text := fmt.Sprintf("-- relation=%q grouped=%t columns=%d max_groups=%d\n",
			s.Relation, s.Grouped, s.Columns, s.MaxGroups)
		for _, output := range s.Outputs {
			text += fmt.Sprintf("-- output %+v\n", output)
		}
		for _, param := range s.Params {
			text += fmt.Sprintf("-- %s list=%t %q\n", param.Name, param.List, param.Values)
		}
		parts = append(parts, text+s.SQL+";\n")
	}
	return strings.Join(parts, "\n")
}

// The SQL is part of every cache key, so any change to it empties the cache on upgrade.
// After a deliberate change, run: go test ./internal/query -update
func TestGoldenSQL(t *testing.T) {
	cases := goldenCases()
	for _, name := range slices.Sorted(maps.Keys(cases)) {
		t.Run(name, func(t *testing.T) { checkGolden(t, name+".sql", describe(cases[name])) })
	}
	files, err := filepath.Glob("testdata/*.sql")
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range files {
		if cases[strings.TrimSuffix(filepath.Base(file), ".sql")] == nil {
			t.Errorf("%s belongs to no case", file)
		}
	}
}

var digestViews = map[string]*metric.View{
	"period":    period("sum"),
	"peer":      newView(metric.PeerView, "ratio", inCohort),
	"histogram": newView(metric.HistogramView, "transformed"),
	"ranked":    timeseries("sum", metric.Day, by("repo"), rankedBy("sum"), filtered("branch", "main")),
	"apart":     timeseries("sum", metric.Day, by("repo"), rankedBy("chat")),
	"timed":     timeseries("mean", metric.Minute, instants(time.Hour)),
	"increase":  period("increase"),
}

func TestGoldenDigests(t *testing.T) {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(digestViews)) {
		fmt.Fprintf(&text, "%x %s\n", testCompiler.Digest(digestViews[name]), name)
	}
	checkGolden(t, "digests.txt", text.String())
}

func checkGolden(t *testing.T, name, got string) {
	t.Helper()
	path := filepath.Join("testdata", name)
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if got != string(want) {
		t.Errorf("%s differs; run with -update if that is intended\ngot:\n%s\nwant:\n%s", path, got, want)
	}
}

func BenchmarkDigest(b *testing.B) {
	for _, name := range slices.Sorted(maps.Keys(digestViews)) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			view := digestViews[name]
			for b.Loop() {
				testCompiler.Digest(view)
			}
		})
	}
}
