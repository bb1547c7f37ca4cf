package test

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/dev/sample"
	"github.com/metricache/metricache/internal/metric"
)

// reading is one raw row. Its value is NaN for NULL.
type reading struct {
	person                 int
	measure, process, zone string
	at                     time.Time
	value                  float64
}

// midnight is the edge of a day, a week and a month, and of a partition.
var midnight = time.Date(2026, 6, 1, 0, 0, 0, 0, time.UTC)

// randomReadings has resets, gaps, equal times, NULLs, lone samples, and times on and beside the edges of buckets.
func (w *world) randomReadings(dice *rand.Rand, people int) (readings []reading) {
	var rows []string
	for series := range people * 8 {
		r := reading{person: 1 + series/8, measure: []string{"cpu", "requests"}[series%2], process: []string{"web", "worker"}[series/2%2], zone: []string{"a", "b"}[series/4%2]}
		r.at = midnight.Add(-time.Duration(dice.IntN(200)) * time.Minute)
		for counter, left := 0.0, pick(dice, 0, 1, 2, 40, 40); left > 0; left-- {
			r.at = r.at.Add(pick(dice, 0, time.Millisecond, time.Minute-time.Millisecond, time.Minute, 5*time.Minute, 7*time.Minute, 7*time.Minute, 70*time.Minute))
			if counter += float64(dice.IntN(20)); dice.IntN(9) == 0 {
				counter = float64(dice.IntN(4))
			}
			r.value = pick(dice, counter, counter, counter, counter, counter, math.NaN())
			// The dimensions come in any order, and metric_date is a local date.
			dimensions := []string{"('process', '" + r.process + "', 'P')", "('zone', '" + r.zone + "', '" + pick(dice, "Z", "relabelled") + "')"}
			dice.Shuffle(2, func(i, j int) { dimensions[i], dimensions[j] = dimensions[j], dimensions[i] })
			readings, rows = append(readings, r), append(rows, fmt.Sprintf("('%s', 'sandbox', 'person', '%s', '%s', %d, '%s', %s, NULL, [%s])", sample.Tenant, sample.Person(r.person),
				r.at.Add(-9*time.Hour).Format(time.DateOnly), r.at.UnixMilli(), r.measure, strings.Replace(fmt.Sprint(r.value), "NaN", "NULL", 1), strings.Join(dimensions, ",")))
		}
	}
	w.sql("TRUNCATE sandbox_observations", "INSERT INTO sandbox_observations VALUES "+strings.Join(rows, ","))
	return readings
}

func quantile(values []float64, level float64) *float64 {
	return &slices.Sorted(slices.Values(values))[min(len(values)-1, int(level*float64(len(values))))]
}

// calculate is the plain calculation of a metric, over the readings that keep passes, from first to before last, within a period that starts at start.
func calculate(key string, readings []reading, start, first, last time.Time, keep func(reading) bool) *float64 {
	readings = slices.Clone(readings)
	slices.SortFunc(readings, func(a, b reading) int { return cmp.Or(a.at.Compare(b.at), cmp.Compare(a.value, b.value)) })
	var values []float64
	var sum float64
	previous := map[[2]string]float64{}
	for _, r := range readings {
		if !keep(r) || math.IsNaN(r.value) || (r.measure == "requests") != (key == "sandbox.requests") || r.at.Before(start.Add(-time.Hour)) {
			continue
		}
		value, series := r.value, [2]string{fmt.Sprint(r.person, r.process), r.zone}
		if before, known := previous[series]; r.measure == "requests" && !known {
			value = 0
		} else if r.measure == "requests" && r.value >= before {
			value -= before
		}
		if previous[series] = r.value; !r.at.Before(first) && !r.at.Before(start) && r.at.Before(last) {
			values, sum = append(values, value), sum+value
		}
	}
	if len(values) == 0 {
		return nil
	}
	return map[string]*float64{
		"sandbox.requests": &sum, "sandbox.cpu_mean": new(sum / float64(len(values))),
		"sandbox.cpu_min": quantile(values, 0), "sandbox.cpu_max": quantile(values, 1), "sandbox.cpu_p95": quantile(values, 0.95),
	}[key]
}

func TestOperationalMetricsEqualAPlainCalculation(t *testing.T) {
	const people = 12
	w, dice := newWorldOf(t, people, 1), rand.New(rand.NewPCG(8, 8))
	readings := w.randomReadings(dice, people)
	s := w.serve(w.miniredis(), "--peers=tenant")
	compared := 0
	for round := range 40 {
		key := []string{"sandbox.requests", "sandbox.cpu_mean", "sandbox.requests", "sandbox.cpu_min", "sandbox.cpu_max", "sandbox.cpu_p95"}[round%6]
		start := midnight.Add(pick(dice, -2*time.Hour, -time.Minute, -time.Millisecond, 0, time.Millisecond, 17*time.Minute, 90*time.Minute))
		end := start.Add(pick(dice, time.Minute, time.Hour, 150*time.Minute))
		bucket, length := []string{"minute", "five_minutes", "hour", "day"}[round%4], []time.Duration{time.Minute, 5 * time.Minute, time.Hour, 24 * time.Hour}[round%4]
		request := rig.Request(sample.People(1, people), metric.Span{From: start.In(time.FixedZone("", 2*60*60)).Format(time.RFC3339Nano), To: end.Format(time.RFC3339Nano)}, rig.Metric(key,
			rig.Period, `{"view":"peer","quantiles":[0.9,0,1]}`, `{"view":"top","count":3}`, `{"view":"top","count":4,"order":"lowest"}`, `{"view":"breakdown","dimensions":["process"]}`,
			`{"view":"timeseries","bucket":"`+bucket+`"`+pick(dice, "", `,"dimensions":["process"]`, `,"dimensions":["process"],"group_limit":{"count":2,"include_remainder":false}`)+`}`))
		views := w.parse(s.expect(http.StatusOK, request)).Metrics[0].Views
		same := func(what string, got, want *float64) {
			if compared++; (got == nil) != (want == nil) || got != nil && math.Abs(*got-*want) > 1e-9 {
				t.Fatalf("%s is %s, want %s, for %s", what, metric.Marshal(got), metric.Marshal(want), request)
			}
		}
		of := func(r row, first, last time.Time) *float64 {
			return calculate(key, readings, start, first, last, func(x reading) bool {
				return sample.Person(x.person) == r.ID && x.at.Before(end) && (len(r.Dimensions) == 0 || x.process == r.Dimensions[0].Value)
			})
		}
		var pool []float64
		for _, r := range slices.Concat(views[0].Values, views[4].Values) {
			if same("a value", r.Value, of(r, start, end)); r.Value != nil && len(r.Dimensions) == 0 {
				pool = append(pool, *r.Value)
			}
		}
		for i, level := range []float64{0.9, 0, 1} {
			var want *float64
			if len(pool) >= 5 {
				want = quantile(pool, level)
			}
			same("a peer quantile", views[1].Values[0].Quantiles[i].Value, want)
		}
		for i, sign := range []float64{-1, 1} {
			ranked := slices.DeleteFunc(slices.Clone(views[0].Values), func(r row) bool { return r.Value == nil })
			slices.SortStableFunc(ranked, func(a, b row) int { return cmp.Compare(sign**a.Value, sign**b.Value) })
			if want := ranked[:min(len(ranked), 3+i)]; !reflect.DeepEqual(views[2+i].Values, want) {
				t.Fatalf("the top is %+v, want %+v", views[2+i].Values, want)
			}
		}
		for _, r := range views[5].Series {
			same("a total", r.Total, of(r, start, end))
			for i := 0; start.Truncate(length).Add(time.Duration(i) * length).Before(end); i++ {
				first := start.Truncate(length).Add(time.Duration(i) * length)
				if same("the point at "+r.Points[i].Start, r.Points[i].Value, of(r, first, first.Add(length))); !strings.HasPrefix(first.Format(time.RFC3339), r.Points[i].Start) {
					t.Fatalf("point %d starts at %s, want %s", i, r.Points[i].Start, first)
				}
			}
		}
		if repeat := s.expect(http.StatusOK, request); repeat.Cache() != hit {
			t.Fatalf("a repeat was a %s", repeat.Cache())
		}
	}
	if compared < 10_000 {
		t.Errorf("only %d values were compared", compared)
	}
}

var lastDayOnly = metric.Span{From: "2026-10-31", To: "2026-10-31"}

func TestEpochOfAnIncreaseCoversItsLookback(t *testing.T) {
	w := newWorldOf(t, 1, 1)
	w.editCatalog("lookback: 1h", "lookback: 5d")
	counts := func(at string, value int) string {
		return fmt.Sprintf("INSERT INTO sandbox_observations VALUES ('%s', 'sandbox', 'person', '%s', '%.10s', '%[3]s', 'requests', %d, NULL, [])", sample.Tenant, sample.Person(1), at, value)
	}
	w.sql("TRUNCATE sandbox_observations", counts("2026-10-02 12:00:00", 50))
	s, request := w.serve(w.miniredis()), rig.Request(sample.People(1, 1), october, rig.Metric("sandbox.requests", rig.Period))
	s.expect(http.StatusOK, request, `"value":0}`)
	s.ask(hit, request)
	w.sql(counts("2026-09-27 12:00:00", 20))
	s.expect(http.StatusOK, request, `"value":30}`)
}

func TestAutoPicksTheFinestBucketThatFits(t *testing.T) {
	w := newWorld(t)
	s := w.serve(w.miniredis())
	for _, c := range []struct {
		people          int
		key, more, want string
	}{
		{3, "sandbox.cpu_mean", "", "minute"},
		{4, "sandbox.cpu_mean", "", "five_minutes"},
		{3, "sandbox.cpu_mean", `,"dimensions":["process"]`, "five_minutes"},
		{60, "sandbox.requests", "", "hour"},
		{3, "code.commits", "", "day"},
	} {
		request := rig.Request(sample.People(1, c.people), lastDayOnly, rig.Metric(c.key, `{"view":"timeseries","bucket":"auto"`+c.more+`}`))
		s.ask(miss, request)
		w.contains(string(s.ask(hit, request).Body), `"bucket":"`+c.want+`"`)
	}
}

func TestFineBucketWithoutObservedAtIsAClear400(t *testing.T) {
	w := newWorld(t)
	w.sql("ALTER TABLE support_observations DROP COLUMN observed_at")
	w.editCatalog("dimensions: [repository, language]", "dimensions: [repository, language, process]")
	const hourly = `{"view":"timeseries","bucket":"hour"}`
	for _, s := range []*server{w.serve(w.miniredis()), w.serve("--clickhouse-url=http://" + clickhouse.HTTP + "/" + w.database)} {
		for _, key := range []string{"code.commits", "support.tickets"} {
			s.expect(http.StatusBadRequest, rig.Request(sample.People(1, 9), september, rig.Metric(key, rig.Peer, `{"view":"timeseries","bucket":"hour","page":{"size":5000}}`)), key+" has rows without observed_at")
			s.expect(http.StatusBadRequest, rig.Request(sample.People(1, 2), metric.Span{From: "2026-09-01T00:00:00Z", To: "2026-09-09T00:00:00Z"}, rig.Metric(key, rig.Peer)), key+" has rows without observed_at")
		}
		s.expect(http.StatusBadRequest, rig.Request(sample.People(1, 9), lastDayOnly, rig.Metric("sandbox.cpu_max",
			`{"view":"timeseries","bucket":"hour","dimensions":["process"],"group_limit":{"count":1,"rank_by_metric":"code.commits","include_remainder":true}}`)), "code.commits has rows without")
		s.correct(rig.Request(sample.People(1, 2), lastDayOnly, rig.Metric("sandbox.cpu_max", hourly, rig.Histogram)))
	}
	w.sql("SYSTEM FLUSH LOGS")
	if rows := w.sql("SELECT max(result_rows) FROM system.query_log WHERE current_database = currentDatabase() AND query LIKE '%intDiv(toUnix%'"); rows != "51" { // over HTTP, one more marks the end
		t.Errorf("a day by the hour for two entities took %s rows from ClickHouse", rows)
	}
}

func TestAnyLevelsAndCountsShareOnePopulation(t *testing.T) {
	w := newWorld(t)
	s := w.serve(w.miniredis())
	for i, view := range []string{`{"view":"peer","quantiles":[0.5]}`, `{"view":"peer","quantiles":[0.9,0.99]}`, `{"view":"top","count":1}`, `{"view":"top","count":5}`} {
		s.ask(map[bool]string{true: miss, false: hit}[i == 0], rig.Request(sample.People(1+i, 30), lastDayOnly, rig.Metric("sandbox.cpu_p95", view)))
	}
	if built := s.count(builds, `"period"`); built != 1 {
		t.Errorf("%d builds", built)
	}
}

// paged asks for a page of a view, which is an unclosed JSON object.
func paged(ids []string, view string, size int, cursor string) []byte {
	if cursor != "" {
		cursor = `,"cursor":"` + cursor + `"`
	}
	return rig.Request(ids, september, rig.Metric("code.review_hours", fmt.Sprintf(`%s,"page":{"size":%d%s}}`, view, size, cursor)))
}

func TestPagesJoinedEqualTheUnpagedResult(t *testing.T) {
	w, dice := newWorld(t), rand.New(rand.NewPCG(9, 9))
	servers := []*server{w.serve(w.miniredis()), w.serve()}
	for _, view := range []string{
		`{"view":"timeseries","bucket":"week"`, `{"view":"timeseries","bucket":"week","dimensions":["language"]`, `{"view":"breakdown","dimensions":["repository","language"]`,
		`{"view":"timeseries","bucket":"week","dimensions":["repository"],"group_limit":{"count":2,"include_remainder":true}`,
	} {
		ids := slices.Concat(sample.People(40, 200), sample.People(1, 20)) // most have no rows
		dice.Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
		whole := w.parse(servers[0].correct(rig.Request(ids, september, rig.Metric("code.review_hours", view+"}")))).Metrics[0].Views[0]
		var joined []row
		pages := 0
		for size, cursor := 60+dice.IntN(100), ""; pages == 0 || cursor != ""; pages++ {
			page := w.parse(servers[pages%2].correct(paged(ids, view, size, cursor))).Metrics[0].Views[0]
			rows := slices.Concat(page.Values, page.Series)
			if len(rows) > 0 && (len(rows)*(len(rows[0].Points)+1) > size || len(joined) > 0 && joined[len(joined)-1].ID == rows[0].ID) {
				t.Fatalf("a page of size %d has %d series, or splits an entity", size, len(rows))
			}
			joined, cursor = append(joined, rows...), page.Next
		}
		if pages < 3 || !reflect.DeepEqual(joined, slices.Concat(whole.Values, whole.Series)) {
			t.Errorf("%d pages of %s differ from the whole", pages, view)
		}
	}
}

func TestCursorIsBoundAndExpiresExceptUnderAHold(t *testing.T) {
	w := newWorld(t)
	front, flag := w.clickhouseFront()
	s := w.serve(w.miniredis(), w.holdsFlag(), flag)
	const daily = `{"view":"timeseries"`
	ids := sample.People(1, 200)
	s.expect(http.StatusBadRequest, rig.Request(ids, september, rig.Metric("code.review_hours", daily+"}")), "metric_result_too_large")
	held := s.with(holdHeader, s.hold(""))
	next := w.parse(s.ask(miss, paged(ids, daily, 5000, ""))).Metrics[0].Views[0].Next
	second := paged(ids, daily, 5000, next)
	before := s.truth(second)
	s.with("X-Tenant-ID", sample.OtherTenant).expect(http.StatusBadRequest, second, "another request")
	s.expect(http.StatusBadRequest, paged(ids[1:], daily, 5000, next), "another request")
	s.expect(http.StatusBadRequest, paged(ids, daily+`,"bucket":"week"`, 5000, next), "another request")
	s.expect(http.StatusBadRequest, paged(ids, daily+`,"dimensions":["language"]`, 40, ""), "metric_result_too_large")

	front.on(dataQuery, func(rw http.ResponseWriter, c call, next http.Handler) { // while the last page is computed
		front.on(dataQuery, nil)
		w.sql(insertCommits("code_observations", 1, "2026-09-10", 1))
		next.ServeHTTP(rw, c.Request)
	})
	for range 2 {
		s.expect(http.StatusBadRequest, second, "cursor_expired")
	}
	if got := held.expect(http.StatusOK, second, `"next_cursor":null`); !bytes.Equal(got.Body, before.Body) {
		t.Error("the page differs under the hold")
	}
	front.on(epochQuery, answer(http.StatusInternalServerError, "down"))
	s.ask(bypass+"epoch_unavailable", paged(ids[:9], daily, 5000, ""))
	s.expect(http.StatusInternalServerError, second, "needs epochs")
	w.editCatalog("source_ref: code_observations", "observation_sql: SELECT * FROM code_observations")
	w.serve().expect(http.StatusBadRequest, paged(ids, daily, 5000, ""), "has no epoch")
}

func TestAdditionsNeedTheWarehouseOrigin(t *testing.T) {
	w := newWorld(t)
	request := rig.Request(sample.People(1, 9), lastDayOnly, rig.Metric("sandbox.cpu_max", `{"view":"top","count":2}`))
	forwarding, _ := w.sidecar()
	forwarding.ask(bypass+"not_understood", request)
	computing, service := w.sidecar("--compute=warehouse", "--verify-share=1")
	service.on(listingCall, rewrite(func(_ call, body string) string { // Insight has no such metrics
		return regexp.MustCompile(`"sandbox\.(.*?)"builtin"`).ReplaceAllString(body, `"unknown.$1"custom"`)
	}))
	if computing.ask(miss, request); len(service.take(resultsCall)) > 0 {
		t.Error("the upstream was asked")
	}
}

func TestTypesOfColumnsChangeNoReply(t *testing.T) {
	w := newWorld(t)
	s := w.serve()
	const ranked = `{"view":"timeseries","bucket":"hour","dimensions":["process"],"group_limit":{"count":1,"include_remainder":true}}`
	request := rig.Request(sample.People(1, 9), lastDayOnly, rig.Metric("sandbox.cpu_max", rig.Period, rig.Peer, ranked),
		rig.Metric("sandbox.requests", ranked), rig.Metric("sandbox.cpu_min", `{"view":"timeseries","bucket":"hour"}`))
	want := s.expect(http.StatusOK, request, `"rank":1`, `"remainder":true`)
	w.sql("RENAME TABLE sandbox_observations TO samples")
	for _, types := range [][2]string{{"UUID", "String"}, {"LowCardinality(String)", "LowCardinality(String)"}} {
		w.sql(fmt.Sprintf("CREATE OR REPLACE TABLE sandbox_observations ENGINE = MergeTree ORDER BY (tenant_id, entity_id) AS SELECT * REPLACE ("+
			"CAST(tenant_id AS %[1]s) AS tenant_id, CAST(entity_id AS %[1]s) AS entity_id, "+
			"CAST(dimensions AS Array(Tuple(key %[2]s, value %[2]s, label Nullable(String)))) AS dimensions) FROM samples", types[0], types[1]))
		if got := s.expect(http.StatusOK, request); !bytes.Equal(got.Body, want.Body) {
			t.Errorf("with %s ids:\n got %.1500s\nwant %.1500s", types[0], got.Body, want.Body)
		}
	}
}
