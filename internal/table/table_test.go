package table

import (
	"encoding/hex"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/metricache/metricache/internal/metric"
)

var (
	periodView  = &metric.View{Kind: metric.PeriodView}
	cohortsView = &metric.View{Kind: metric.CohortsView}
	september1  = time.Date(2026, 9, 1, 0, 0, 0, 0, time.UTC)
	twoDays     = metric.Days(september1, september1.AddDate(0, 0, 1))
)

const idPrefix = "00000000-0000-0000-0000-"

// person returns the id of the nth person. Ids sort as their numbers do.
func person(n int) string { return fmt.Sprintf("%s%012d", idPrefix, n) }

func people(numbers ...int) []string {
	var ids []string
	for _, n := range numbers {
		ids = append(ids, person(n))
	}
	return ids
}

// dailyView is a timeseries of two days, so each series has a total and two points.
func dailyView(dimensions ...string) *metric.View {
	return &metric.View{Kind: metric.TimeseriesView, Period: twoDays, Bucket: metric.Day, Dimensions: dimensions}
}

// input is one series for a builder.
type input struct {
	id     string
	rank   int
	group  []string
	values []float64
}

func valueOf(n int, values ...float64) input { return input{id: person(n), values: values} }

func memberOf(n int, cohort string) input { return input{id: person(n), group: []string{cohort}} }

func build(t testing.TB, view *metric.View, inputs ...input) Table {
	t.Helper()
	builder := NewBuilder(view, math.MaxInt, math.MaxInt)
	for _, in := range inputs {
		copy(builder.Series(in.id, in.rank, in.group), in.values)
	}
	table, err := builder.Table()
	if err != nil {
		t.Fatal(err)
	}
	return table
}

// Tables outlive the process in Redis, so their layout must not change by accident.
func TestPackedLayout(t *testing.T) {
	const (
		key1 = "11 75 00000000000000000000000000000001" // 17 bytes: 'u' and the UUID
		key2 = "11 75 00000000000000000000000000000002"
		one  = "000000000000f03f"
		null = "6c6c756e0000f87f"
	)
	ranked := dailyView("repo")
	ranked.Limit = &metric.GroupLimit{Count: 1}
	cases := []struct {
		name  string
		table Table
		want  []string
	}{
		{"empty", build(t, periodView), []string{"00000000", "08000000"}},
		{
			"a text key sorts before a UUID",
			build(t, periodView, valueOf(1, 1), input{id: "x"}),
			[]string{"02000000", "10000000 1b000000 35000000", "02 74 78", null, key1, one},
		},
		{
			"a rank and a group come before the floats",
			build(t, ranked, input{person(1), 1, []string{"a", "A"}, []float64{1, Null, 1}}),
			[]string{"01000000", "0c000000 3b000000", key1, "01", "01 61", "01 41", one, null, one},
		},
		{
			"a cohort lists the positions of its members",
			build(t, cohortsView, memberOf(2, "a"), valueOf(1)),
			[]string{"03000000", "14000000 26000000 39000000 40000000", key1, key2, "00", "05 76 00000000", "01"},
		},
	}
	for _, c := range cases {
		want := strings.ReplaceAll(strings.Join(c.want, ""), " ", "")
		if got := hex.EncodeToString(c.table); got != want {
			t.Errorf("%s:\n got %s\nwant %s", c.name, got, want)
		}
	}
}

func TestLookupFindsEveryEntityAndNoOther(t *testing.T) {
	var inputs []input
	for n := 200; n > 0; n -= 2 {
		inputs = append(inputs, valueOf(n, float64(n)))
	}
	table := build(t, periodView, inputs...)
	for n := 1; n <= 201; n++ {
		payload, found := table.entity(person(n))
		if found != (n%2 == 0) {
			t.Errorf("person %d: found is %t", n, found)
		}
		if found && payload.float() != float64(n) {
			t.Errorf("person %d has another's value", n)
		}
	}
}

// ClickHouse compares ids as text, so two spellings of a UUID are two entities.
func TestSpellingsOfAnIDStayApart(t *testing.T) {
	const id = "abcdef00-0000-0000-0000-000000000001"
	spellings := []string{id, strings.ToUpper(id), strings.ReplaceAll(id, "-", ""), "{" + id + "}", "ann", ""}
	var inputs []input
	for i, spelling := range spellings {
		inputs = append(inputs, input{id: spelling, values: []float64{float64(i)}})
	}
	table := build(t, periodView, inputs...)
	for i, spelling := range spellings {
		payload, _ := table.entity(spelling)
		if got := payload.float(); got != float64(i) {
			t.Errorf("%q has the value %v, want %d", spelling, got, i)
		}
	}
}

func TestTruncatedTableLosesOnlyTheRecordsPastTheCut(t *testing.T) {
	table := build(t, periodView, valueOf(1, 10), valueOf(2, 20), valueOf(3, 30))
	readout := Readout{View: periodView, IDs: people(1, 2, 3), Basis: []Table{table[:len(table)-1]}}
	checkJSON(t, readout,
		`{"entity_id":"#1","value":10}`, `{"entity_id":"#2","value":20}`, `{"entity_id":"#3","value":null}`)
}

// damaged returns every prefix of a table, and copies with one byte changed.
func damaged(table Table) []Table {
	var tables []Table
	for i := range table {
		tables = append(tables, table[:i:i])
		for _, b := range []byte{0x00, 0x7f, 0xff, table[i] + 1} {
			changed := slices.Clone(table)
			changed[i] = b
			tables = append(tables, changed)
		}
	}
	return tables
}

func TestDamagedBytesStillReadAsJSON(t *testing.T) {
	for name, readout := range sampleReadouts(t, 6) {
		t.Run(name, func(t *testing.T) {
			for i, intact := range readout.Basis {
				for _, table := range damaged(intact) {
					broken := readout
					broken.Basis = slices.Clone(readout.Basis)
					broken.Basis[i] = table
					checkValidJSON(t, broken)
				}
			}
		})
	}
}
