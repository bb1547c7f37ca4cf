package table

import (
	"encoding/json/jsontext"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/metricache/metricache/internal/metric"
)

var (
	longID = regexp.MustCompile(idPrefix + "0*")
	layout = strings.NewReplacer("\n", "", "\t", "")
)

// checkText compares JSON byte for byte. In want, #7 stands for person(7), and tabs and newlines do not count.
func checkText(t *testing.T, got []byte, want string) {
	t.Helper()
	short := longID.ReplaceAllString(string(got), "#")
	if short != layout.Replace(want) {
		t.Errorf("\n got %s\nwant %s", short, layout.Replace(want))
	}
}

// checkJSON compares each row of a readout. An empty want stands for no row.
func checkJSON(t *testing.T, readout Readout, want ...string) {
	t.Helper()
	rows, err := readout.JSON()
	if err != nil || len(rows) != len(want) {
		t.Fatalf("got %d rows and error %v, want %d rows", len(rows), err, len(want))
	}
	for i, row := range rows {
		checkText(t, row, want[i])
		if want[i] == "" && row != nil {
			t.Errorf("row %d is empty but not nil", i)
		}
	}
}

func checkValidJSON(t *testing.T, readout Readout) {
	t.Helper()
	rows, err := readout.JSON()
	if err != nil {
		t.Fatalf("tables %x: %v", readout.Basis, err)
	}
	for _, row := range rows {
		if row != nil && !jsontext.Value(row).IsValid() {
			t.Fatalf("tables %x read as %s", readout.Basis, row)
		}
	}
}

func TestPeriodRowsFollowTheRequest(t *testing.T) {
	table := build(t, periodView, valueOf(1, 1.5), valueOf(2, 20), valueOf(3, Null), valueOf(5, 50))
	checkJSON(t, Readout{View: periodView, IDs: people(2, 4, 1, 3), Basis: []Table{table}},
		`{"entity_id":"#2","value":20}`,
		`{"entity_id":"#4","value":null}`,
		`{"entity_id":"#1","value":1.5}`,
		`{"entity_id":"#3","value":null}`)
}

func TestSpellingOfNumbers(t *testing.T) {
	spellings := map[string]float64{"0": math.Copysign(0, -1), "-3": -3, "0.1": 0.1, "1e+21": 1e21, "null": math.Inf(1)}
	for want, value := range spellings {
		table := build(t, periodView, valueOf(1, value))
		checkJSON(t, Readout{View: periodView, IDs: people(1), Basis: []Table{table}},
			`{"entity_id":"#1","value":`+want+`}`)
	}
}

func TestAppendingToARowLeavesTheNextAlone(t *testing.T) {
	rows, err := Readout{View: periodView, IDs: people(1, 2, 3), Basis: []Table{nil}}.JSON()
	if err != nil {
		t.Fatal(err)
	}
	checkText(t, append(rows[1], '!'), `{"entity_id":"#2","value":null}!`)
	checkText(t, rows[2], `{"entity_id":"#3","value":null}`)
}

func TestHistogram(t *testing.T) {
	view := &metric.View{Kind: metric.HistogramView}
	table := build(t, view,
		valueOf(1, 5, 30, 3, 0, 0, 1, 0, 0, 0, 0, 0, 2),
		valueOf(2, 7, 7, 4, 0, 0, 0, 0, 0, 0, 0, 0, 0),
		valueOf(3, Null, 0))
	checkJSON(t, Readout{View: view, IDs: people(2, 1, 3, 4), Basis: []Table{table}}, `{"view":"histogram","values":[
		{"entity_id":"#2","bins":[{"lo":7,"hi":7,"count":4}]},
		{"entity_id":"#1","bins":[
			{"lo":5,"hi":7.5,"count":3},{"lo":7.5,"hi":10,"count":0},
			{"lo":10,"hi":12.5,"count":0},{"lo":12.5,"hi":15,"count":1},
			{"lo":15,"hi":17.5,"count":0},{"lo":17.5,"hi":20,"count":0},
			{"lo":20,"hi":22.5,"count":0},{"lo":22.5,"hi":25,"count":0},
			{"lo":25,"hi":27.5,"count":0},{"lo":27.5,"hi":30,"count":2}]},
		{"entity_id":"#3","bins":[]},
		{"entity_id":"#4","bins":[]}]}`)
}

func TestTop(t *testing.T) {
	table := build(t, periodView,
		valueOf(1, 0.3), valueOf(2, 0.30000000000000004), // a tie: they differ only past 12 digits
		valueOf(3, 0.300000000001), valueOf(4, 0), valueOf(5, -2),
		valueOf(6, Null), valueOf(7, math.Inf(1)), valueOf(8, math.NaN()),
		valueOf(9, 1e15), valueOf(10, 1e15+1), // no tie: whole numbers keep every digit
		valueOf(11, 1e18)) // not asked for
	top := func(top metric.Top) Readout {
		view := &metric.View{Kind: metric.TopView, Top: top}
		return Readout{View: view, IDs: people(12, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1), Basis: []Table{table}}
	}
	checkJSON(t, top(metric.Top{Count: 100}), `{"view":"top","values":[
		{"entity_id":"#10","value":1000000000000001},
		{"entity_id":"#9","value":1000000000000000},
		{"entity_id":"#3","value":0.300000000001},
		{"entity_id":"#1","value":0.3},
		{"entity_id":"#2","value":0.30000000000000004},
		{"entity_id":"#4","value":0},
		{"entity_id":"#5","value":-2}]}`)
	checkJSON(t, top(metric.Top{Count: 3, Lowest: true}), `{"view":"top","values":[
		{"entity_id":"#5","value":-2},{"entity_id":"#4","value":0},{"entity_id":"#1","value":0.3}]}`)
}

// sampleReadouts returns a readout of each kind for so many people.
func sampleReadouts(t testing.TB, count int) map[string]Readout {
	ranked := dailyView("repo")
	ranked.Limit = &metric.GroupLimit{Count: 1, Remainder: true}
	breakdown := &metric.View{Kind: metric.BreakdownView, Dimensions: []string{"repo"}}
	histogram := &metric.View{Kind: metric.HistogramView}

	var ids []string
	var plain, cohorts, groups []input
	for n := 1; n <= count; n++ {
		values := []float64{float64(n%17) / 4, 100, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10}
		ids = append(ids, person(n))
		plain = append(plain, valueOf(n, values...))
		cohorts = append(cohorts, memberOf(n, strconv.Itoa(n/20)))
		groups = append(groups, input{person(n), 1, []string{"a", "A"}, values})
	}
	values := build(t, periodView, plain...)
	readout := func(view *metric.View, basis ...Table) Readout { return Readout{View: view, IDs: ids, Basis: basis} }
	return map[string]Readout{
		"period":     readout(periodView, values),
		"peer":       readout(cohortPeers, values, build(t, cohortsView, cohorts...)),
		"tenant":     readout(tenantPeers, values),
		"top":        readout(&metric.View{Kind: metric.TopView, Top: metric.Top{Count: 5}}, values),
		"histogram":  readout(histogram, build(t, histogram, plain...)),
		"timeseries": readout(dailyView(), build(t, dailyView(), plain...)),
		"ranked":     readout(ranked, build(t, ranked, groups...)),
		"breakdown":  readout(breakdown, build(t, breakdown, groups...)),
	}
}

func BenchmarkReadout(b *testing.B) {
	readouts := sampleReadouts(b, 200)
	for _, name := range slices.Sorted(maps.Keys(readouts)) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			readout := readouts[name]
			for b.Loop() {
				if _, err := readout.JSON(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
