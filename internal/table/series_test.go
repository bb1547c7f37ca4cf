package table

import (
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/metricache/metricache/internal/metric"
)

func breakdownView(dimensions ...string) *metric.View {
	return &metric.View{Kind: metric.BreakdownView, Dimensions: dimensions}
}

func groupOf(n int, value float64, group ...string) input {
	return input{id: person(n), group: group, values: []float64{value}}
}

func TestTimeseriesHasASeriesForEveryEntityInOrderOfID(t *testing.T) {
	view := dailyView()
	table := build(t, view, valueOf(2, 5, Null, 5))
	checkJSON(t, Readout{View: view, IDs: people(2, 1), Basis: []Table{table}},
		`{"view":"timeseries","bucket":"day","series":[
		{"entity_id":"#1","dimensions":[],"total":null,"points":[
			{"bucket_start":"2026-09-01","value":null},{"bucket_start":"2026-09-02","value":null}]},
		{"entity_id":"#2","dimensions":[],"total":5,"points":[
			{"bucket_start":"2026-09-01","value":null},{"bucket_start":"2026-09-02","value":5}]}]}`)
}

func TestFineBucketsStartAtInstants(t *testing.T) {
	start := september1.Add(90 * time.Minute)
	period := metric.Period{Start: start, End: start.Add(time.Hour), Instants: true}
	view := &metric.View{Kind: metric.TimeseriesView, Period: period, Bucket: metric.Hour}
	checkJSON(t, Readout{View: view, IDs: people(1), Basis: []Table{build(t, view, valueOf(1, 3, 1, 2))}},
		`{"view":"timeseries","bucket":"hour","series":[{"entity_id":"#1","dimensions":[],"total":3,"points":[
		{"bucket_start":"2026-09-01T01:00:00Z","value":1},{"bucket_start":"2026-09-01T02:00:00Z","value":2}]}]}`)
}

func TestRankedSeriesEndWithTheRemainder(t *testing.T) {
	view := dailyView("repo")
	view.Bucket = metric.Month
	view.Limit = &metric.GroupLimit{Count: 2, Remainder: true}
	table := build(t, view,
		input{person(1), 0, nil, []float64{1, 1}},
		input{person(1), 2, []string{"a", "A"}, []float64{2, 2}},
		input{person(1), 1, []string{"z", "Z"}, []float64{3, 3}})
	checkJSON(t, Readout{View: view, IDs: people(1, 2), Basis: []Table{table}},
		`{"view":"timeseries","bucket":"month","series":[
		{"entity_id":"#1","dimensions":[{"key":"repo","value":"z","label":"Z"}],"total":3,"rank":1,
			"points":[{"bucket_start":"2026-09-01","value":3}]},
		{"entity_id":"#1","dimensions":[{"key":"repo","value":"a","label":"A"}],"total":2,"rank":2,
			"points":[{"bucket_start":"2026-09-01","value":2}]},
		{"entity_id":"#1","dimensions":[],"total":1,"remainder":true,"label":"Other",
			"points":[{"bucket_start":"2026-09-01","value":1}]}]}`)
}

// A breakdown compares all values before any label. A timeseries goes dimension by dimension.
func TestOrderOfGroups(t *testing.T) {
	inputs := []input{groupOf(1, 1, "a", "x", "New", "X"), groupOf(1, 2, "a", "w", "Old", "W")}
	const (
		newX = `{"entity_id":"#1","dimensions":[{"key":"d","value":"a","label":"New"},{"key":"e","value":"x","label":"X"}]`
		oldW = `{"entity_id":"#1","dimensions":[{"key":"d","value":"a","label":"Old"},{"key":"e","value":"w","label":"W"}]`
		none = `"points":[{"bucket_start":"2026-09-01","value":null}]`
	)
	breakdown := breakdownView("d", "e")
	checkJSON(t, Readout{View: breakdown, IDs: people(1), Basis: []Table{build(t, breakdown, inputs...)}},
		`{"view":"breakdown","dimensions":["d","e"],"values":[`+oldW+`,"value":2},`+newX+`,"value":1}]}`)

	monthly := dailyView("d", "e")
	monthly.Bucket = metric.Month
	checkJSON(t, Readout{View: monthly, IDs: people(1), Basis: []Table{build(t, monthly, inputs...)}},
		`{"view":"timeseries","bucket":"month","series":[`+newX+`,"total":1,`+none+`},`+oldW+`,"total":2,`+none+`}]}`)
}

func TestBreakdownEscapesTextAndSkipsEntitiesWithoutRows(t *testing.T) {
	view := breakdownView("repo")
	table := build(t, view, groupOf(2, Null, `a"b`, "bad\xff"))
	checkJSON(t, Readout{View: view, IDs: people(1, 2, 3), Basis: []Table{table}},
		`{"view":"breakdown","dimensions":["repo"],"values":[
		{"entity_id":"#2","dimensions":[{"key":"repo","value":"a\"b","label":"bad`+"\uFFFD"+`"}],"value":null}]}`)
}

func TestViewPastMaxRowsIsRefused(t *testing.T) {
	view := breakdownView("repo")
	inputs := []input{groupOf(2, 1, "a", "A")}
	for i := range metric.MaxRows {
		inputs = append(inputs, groupOf(1, 1, strconv.Itoa(i), ""))
	}
	readout := Readout{View: view, IDs: people(1), Basis: []Table{build(t, view, inputs...)}}
	checkValidJSON(t, readout)

	readout.IDs = people(1, 2)
	if _, err := readout.JSON(); !errors.Is(err, metric.TooLarge) {
		t.Errorf("one row too many gave the error %v", err)
	}
}

func TestPagesHoldWholeEntities(t *testing.T) {
	view := breakdownView("d")
	table := build(t, view,
		groupOf(1, 1, "a", "A"),
		groupOf(3, 2, "a", "A"), groupOf(3, 3, "b", "B"),
		groupOf(4, 4, "a", "A"))
	read := func(size int, offset uint16) ([][]byte, error) {
		view.Page = &metric.Page{Size: size, Cursor: metric.Cursor{Offset: offset}}
		return Readout{View: view, IDs: people(4, 3, 2, 1), Basis: []Table{table}}.JSON()
	}
	const a, b = `"dimensions":[{"key":"d","value":"a","label":"A"}]`, `"dimensions":[{"key":"d","value":"b","label":"B"}]`
	pages := []struct {
		offset, next uint16
		values       string
	}{
		{0, 2, `{"entity_id":"#1",` + a + `,"value":1}`}, // 2 has no rows, and the two rows of 3 do not fit
		{2, 3, `{"entity_id":"#3",` + a + `,"value":2},{"entity_id":"#3",` + b + `,"value":3}`},
		{3, 0, `{"entity_id":"#4",` + a + `,"value":4}`},
	}
	for _, page := range pages {
		rows, err := read(2, page.offset)
		if err != nil {
			t.Fatal(err)
		}
		body, next := SplitPage(rows[0])
		checkText(t, body, `{"view":"breakdown","dimensions":["d"],"values":[`+page.values+`]}`)
		if next != page.next {
			t.Errorf("after the page at %d comes %d, want %d", page.offset, next, page.next)
		}
	}
	if _, err := read(1, 2); !errors.Is(err, metric.TooLarge) {
		t.Errorf("an entity larger than a page gave the error %v", err)
	}
}

func TestSplitPageOfTooFewBytes(t *testing.T) {
	body, next := SplitPage([]byte{7})
	if body != nil || next != 0 {
		t.Errorf("got %q and offset %d", body, next)
	}
}
