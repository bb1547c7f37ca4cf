package test

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/metricache/metricache/internal/clickhouse/quote"
	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/dev/sample"
	"github.com/metricache/metricache/internal/metric"
)

// wideTable is one shape of the table.
type wideTable struct {
	idType, timeType, tenant string
	ids                      []string // the last has no row
}

var wideTables = map[string]wideTable{
	"text ids and tenants": {"String", "DateTime('UTC')", ", tenant: org", []string{
		"all", "a,b", "a", "b", "o'brien@x.example", `say "hi"`, `back\slash\`, "{tag}", "é😀", "Ann@x.example", "ann@x.example", " padded ",
		"tab\tnew\nline", `\N`, "%s?{p0:String}", strings.ToUpper(sample.Person(1)), sample.Person(1), strings.Repeat("x", 256), "nobody",
	}},
	"number ids and dates": {"Int64", "Date", "", strings.Fields("-5 0 1 2 3 4 5 6 7 10 11 12 9007199254740993 01")},
}

const wideCatalog = `
sources:
  - source: {key: git, source_ref: changes}
    columns: {entity: author, time: at%[1]s}
    measures: [{key: net, value: toInt64(added) - deleted}, {key: added}, {key: cost}, {key: commits, subject: sha}]
    dimensions: [repo, {key: language, value: "attrs['language']"}]
cohorts:
  - {key: team, source_ref: staff, columns: {entity: id, cohort: team}}
metrics:
`

// loadWide fills the tables with random rows, some of which have an older version that must not count.
func (w *world) loadWide(shape wideTable, dice *rand.Rand) model {
	m := model{teams: map[string]string{}}
	var current, replaced, staff []string
	for i := range 1200 {
		c := change{
			org: "7", author: pick(dice, shape.ids[:len(shape.ids)-1]...), sha: fmt.Sprint(dice.IntN(40)),
			repo: pick(dice, "api", "l'atelier", "=web"), language: pick(dice, "go", "sql", `c"`),
			at:    lastDay.Add(-time.Duration(dice.IntN(75*24*4)) * 15 * time.Minute),
			added: float64(dice.IntN(50)), deleted: float64(dice.IntN(50)), cost: pick(dice, null, float64(dice.IntN(400))/4, float64(dice.IntN(9))),
		}
		if shape.tenant != "" && i%4 == 0 {
			c.org = "8"
		}
		m.rows = append(m.rows, c)
		row := func(version int, added float64) string {
			at := c.at.Format(map[bool]string{true: time.DateOnly, false: time.DateTime}[shape.timeType == "Date"])
			return fmt.Sprintf("(%d, %d, %s, %v, %v, %s, {'language': %s})", i, version, quote.Texts([]string{c.org, c.author, at, c.sha, c.repo}),
				added, c.deleted, strings.Replace(fmt.Sprint(c.cost), "NaN", "NULL", 1), quote.Text(c.language))
		}
		current = append(current, row(2, c.added))
		if i%5 == 0 {
			replaced = append(replaced, row(1, 1000))
		}
	}
	for i, id := range shape.ids[1 : len(shape.ids)-1] {
		m.teams[id] = map[bool]string{true: "small", false: "it's large"}[i < 3]
		staff = append(staff, "("+quote.Texts([]string{id, m.teams[id]})+")")
	}
	w.sql(fmt.Sprintf("CREATE TABLE changes (n UInt32, version UInt8, org UInt32, author %s, at %s, sha String, repo LowCardinality(String), "+
		"added UInt32, deleted UInt32, cost Nullable(Decimal(9, 2)), attrs Map(String, String)) "+
		"ENGINE = ReplacingMergeTree(version) PARTITION BY toYYYYMM(at) ORDER BY (org, author, at, n)", shape.idType, shape.timeType),
		"CREATE TABLE staff (id "+shape.idType+", team String) ENGINE = MergeTree ORDER BY id", "SYSTEM STOP MERGES changes",
		"INSERT INTO changes VALUES "+strings.Join(current, ","), "INSERT INTO changes VALUES "+strings.Join(replaced, ","),
		"INSERT INTO staff VALUES "+strings.Join(staff, ","))
	catalog := fmt.Sprintf(wideCatalog, shape.tenant)
	for key, m := range modelMetrics {
		catalog += fmt.Sprintf("  - {metric_key: %s, source_key: git, peer_cohort_key: team, computation: %s}\n", key, m.yaml)
	}
	w.catalog = w.write("catalog.yaml", catalog)
	return m
}

func (q question) span() metric.Span { return metric.Days(q.first, q.last).Span() }

func (q question) request() []byte {
	view := map[string]any{"view": q.view}
	if q.dimensions != nil {
		view["dimensions"] = q.dimensions
	}
	if q.limit > 0 {
		view["group_limit"] = map[string]any{"count": q.limit, "include_remainder": true}
	}
	if q.view == "timeseries" {
		view["bucket"] = q.bucket
		view["include_parts"] = modelMetrics[q.metric].denominator != nil
	}
	if q.view == "top" {
		view["count"] = 3
	}
	var filters []metric.Filter
	if q.languages != nil {
		filters = []metric.Filter{{Dimension: "language", Values: q.languages}}
	}
	return metric.Marshal(map[string]any{
		"entity": metric.Entity{Type: metric.Person, IDs: q.ids, All: q.ids == nil}, "period": q.span(),
		"metrics": []any{map[string]any{"metric_key": q.metric, "filters": filters, "views": []any{view}}},
	})
}

// randomQuestion draws from few enough shapes that populations get built.
func randomQuestion(dice *rand.Rand, shape wideTable, key, view string) question {
	q := question{org: "7", metric: key, view: view, bucket: pick(dice, "day", "week", "month"), last: pick(dice, lastDay, lastDay.AddDate(0, 0, -24))}
	q.first = q.last.AddDate(0, 0, -pick(dice, 3, 35))
	for _, i := range dice.Perm(len(shape.ids))[:1+dice.IntN(6)] {
		q.ids = append(q.ids, shape.ids[i])
	}
	if (view == "top" || view == "rollup") && dice.IntN(3) == 0 {
		q.ids = nil
	}
	q.languages = pick(dice, nil, nil, []string{"go", `c"`})
	if view == "breakdown" || view != "period" && view != "peer" && view != "top" && dice.IntN(3) > 0 {
		q.dimensions = pick(dice, []string{"repo"}, []string{"language", "repo"})
	}
	if q.dimensions != nil && (view == "timeseries" || view == "rollup") {
		q.limit = pick(dice, 0, 2)
	}
	return q
}

// replyItem is a row, series, point or bin of a reply.
type replyItem struct {
	ID         string `json:"entity_id"`
	Start      string `json:"bucket_start"`
	Dimensions []struct {
		Value string `json:"value"`
	} `json:"dimensions"`
	Points []replyItem               `json:"points"`
	Bins   []replyItem               `json:"bins"`
	Others map[string]jsontext.Value `json:",embed"`
}

func (it replyItem) path() string {
	var values []string
	for _, dimension := range it.Dimensions {
		values = append(values, dimension.Value)
	}
	return it.ID + "|" + strings.Join(values, "\x00")
}

func (it replyItem) addTo(n numbers, path string) {
	for name, text := range it.Others {
		number := null
		if json.Unmarshal(text, &number) == nil {
			n.set(map[bool]float64{true: null, false: number}[text.Kind() == 'n'], path, name)
		}
	}
	for i, inner := range append(it.Points, it.Bins...) {
		inner.addTo(n, path+"|"+cmp.Or(inner.Start, fmt.Sprint(i)))
	}
}

// itemsOf returns those of a reply's first view.
func (w *world) itemsOf(reply rig.Reply) []replyItem {
	var parsed struct {
		Metrics []struct {
			Views []struct{ Values, Series []replyItem }
		}
	}
	w.must(json.Unmarshal(reply.Body, &parsed, json.MatchCaseInsensitiveNames(true)))
	view := parsed.Metrics[0].Views[0]
	return append(view.Values, view.Series...)
}

func (s *server) answersAsModelled(m model, q question) rig.Reply {
	s.Helper()
	reply, got := s.expect(http.StatusOK, q.request()), numbers{}
	for _, it := range s.itemsOf(reply) {
		it.addTo(got, it.path())
	}
	if diff := gocmp.Diff(m.answer(q), got, cmpopts.EquateNaNs(), cmpopts.EquateApprox(1e-9, 1e-9)); diff != "" {
		s.Fatalf("a %s to %s differs (-want +got):\n%.2000s", reply.Cache(), q.request(), diff)
	}
	return reply
}

func TestMappedTablesAnswerAsPlainGoDoes(t *testing.T) {
	for name, shape := range wideTables {
		t.Run(name, func(t *testing.T) { newWorldOf(t, 1, 1).checkMapped(shape, 1) })
	}
}

// checkMapped asks for every view of every computation, or for one in so many.
func (w *world) checkMapped(shape wideTable, oneIn int, flags ...string) {
	dice := rand.New(rand.NewPCG(uint64(len(shape.ids)), *mappedSeed))
	m := w.loadWide(shape, dice)
	s := w.serve(append(flags, w.miniredis())...)
	s.headers = nil
	if shape.tenant != "" {
		s = s.with("X-Tenant-ID", "7")
	}
	for _, key := range slices.Sorted(maps.Keys(modelMetrics)) {
		for _, view := range []string{"period", "peer", "top", "timeseries", "timeseries", "breakdown", "rollup", "rollup", "histogram"} {
			impossible := view == "histogram" && !modelMetrics[key].binned || key == "m.rise" && shape.timeType == "Date"
			if impossible || dice.IntN(oneIn) > 0 {
				continue
			}
			q := randomQuestion(dice, shape, key, view)
			s.answersAsModelled(m, q)
			w.eventually("it hits", func() bool { return s.answersAsModelled(m, q).Cache() == hit })
			if view == "period" || view == "breakdown" {
				s.checkComparison(q)
			}
		}
	}
	// Each id alone must get its own result, also once they come out of a population.
	q := question{org: "7", metric: "m.net", view: "breakdown", dimensions: []string{"repo"}, first: lastDay.AddDate(0, 0, -9), last: lastDay}
	readouts := s.count("metricache_population_readouts_total")
	for _, ids := range [][]string{{"a", "b"}, {"a,b"}, {"b", "a"}} {
		q.ids = ids
		s.answersAsModelled(m, q)
	}
	w.eventually("a population answers", func() bool {
		for i := range shape.ids {
			q.ids = []string{shape.ids[i], pick(dice, shape.ids...)}
			s.answersAsModelled(m, q)
		}
		return s.count("metricache_population_readouts_total") > readouts+len(shape.ids)
	})
	if shape.tenant != "" {
		q.org = "8"
		s.with("X-Tenant-ID", "8").answersAsModelled(m, q)
	}
}

var mappedSeed = flag.Uint64("mapped-seed", 1, "the seed of the rows and requests for mapped tables")

// checkComparison compares a question's window with another, which must give what a request for that alone does, and share its fragments.
func (s *server) checkComparison(q question) {
	s.Helper()
	other := q
	other.first, other.last = q.first.AddDate(0, 0, -5), q.first.AddDate(0, 0, 1)
	alone := map[string]string{}
	for _, it := range s.itemsOf(s.expect(http.StatusOK, other.request())) {
		alone[it.path()] = string(it.Others["value"])
	}
	s.eventually("the other window hits", func() bool { return s.try(other.request()).Cache() == hit })
	compared := s.expect(http.StatusOK, rig.CompareTo(q.request(), other.span()))
	if compared.Cache() != hit {
		s.Errorf("a window was computed again for %s", q.request())
	}
	for _, it := range s.itemsOf(compared) {
		value, present := alone[it.path()]
		delete(alone, it.path())
		want := strings.TrimSuffix(value, "null")
		if q.view == "breakdown" {
			want = fmt.Sprintf(`{"value":%s,"present":%t}`, cmp.Or(value, map[bool]string{true: "0", false: "null"}[q.metric == "m.commits"]), present)
		}
		if got := string(it.Others["compare_to"]); got != want {
			s.Fatalf("%q is compared to %s, want %s, in %s", it.path(), got, want, q.request())
		}
	}
	if len(alone) > 0 {
		s.Errorf("the comparison lacks %q", slices.Collect(maps.Keys(alone)))
	}
}
