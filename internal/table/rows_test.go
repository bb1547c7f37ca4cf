package table

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/metricache/metricache/internal/metric"
)

func TestRowsComeBackByteForByte(t *testing.T) {
	rows := map[string][][]byte{
		person(1): {[]byte(`{"entity_id":"` + person(1) + `","value":-1.50e+3,"n":0,"x":null,"on":true,"off":false}`)},
		person(2): {
			[]byte(`{ "entity_id": "` + person(2) + `", "label": "a \"12\" null \\", "boss": "` + person(1) + `"}`),
			[]byte(`{"points":[1,null,[2.0]],"søk":"\u0001"}`),
		},
		person(3): nil,
	}
	var builder RowsBuilder
	for id, own := range rows {
		builder.Add(id, own, 2000)
	}
	packed := builder.Rows()
	var finder Finder
	for id, own := range rows {
		if got := packed.Append(nil, &finder, id); !packed.Has(&finder, id) || !bytes.Equal(got, bytes.Join(own, []byte(","))) {
			t.Errorf("got %s, want %s", got, own)
		}
	}
	if !packed.CanAnswer(&finder, []string{person(1), person(3)}) || packed.CanAnswer(&finder, []string{person(1), person(4)}) {
		t.Error("it should answer for exactly those who were added")
	}
	if packed.CanAnswer(&finder, []string{person(1), person(2), person(3)}) {
		t.Error("it answers past the limit of rows")
	}
}

func TestWholeViewOfRowsIsInTheContractsOrder(t *testing.T) {
	var builder RowsBuilder
	for n := 1; n <= 3; n++ {
		builder.Add(person(n), [][]byte{fmt.Append(nil, n)}[:n%2], 1)
	}
	for want, view := range map[string]*metric.View{
		`{"view":"timeseries","bucket":"day","series":[1,3],"x":1}`:    {Kind: metric.TimeseriesView, Bucket: metric.Day},
		`{"view":"breakdown","dimensions":["d"],"values":[1,3],"x":1}`: {Kind: metric.BreakdownView, Dimensions: []string{"d"}},
		`{"view":"histogram","values":[3,1],"x":1}`:                    {Kind: metric.HistogramView},
	} {
		if got := builder.Rows().JSON(new(Finder), view, []string{person(3), person(2), person(1)}, []byte(`{"x":1}`)); string(got[0]) != want {
			t.Errorf("got %s, want %s", got[0], want)
		}
	}
}

func TestPeerRowsTakeAFractionOfTheirText(t *testing.T) {
	var builder RowsBuilder
	text := 0
	for n := range 2000 {
		cohort := float64(n/25) / 7
		row := fmt.Appendf(nil, `{"entity_id":%q,"target_value":%v,"p25":%v,"median":%v,"p75":%v,"min":0.0,"max":%v,"n":25}`,
			person(n), float64(n)/3, cohort, cohort+1, cohort+2, cohort+3)
		text += len(row)
		builder.Add(person(n), [][]byte{row}, 1)
	}
	if packed := len(builder.Rows()); packed > text/3 {
		t.Errorf("%d bytes of rows take %d", text, packed)
	}
}

func TestOneFinderServesTablesOfDifferentPeople(t *testing.T) {
	var finder Finder
	for _, people := range [][]int{{1, 2, 3}, {1, 2, 3}, {2, 3}, {1, 3}, {}, {3}} {
		var b RowsBuilder
		for _, n := range people {
			b.Add(person(n), [][]byte{[]byte(strconv.Itoa(n))}, 1)
		}
		rows := b.Rows()
		for n := 1; n <= 3; n++ {
			want := ""
			if slices.Contains(people, n) {
				want = strconv.Itoa(n)
			}
			if got := string(rows.Append(nil, &finder, person(n))); got != want {
				t.Errorf("among %v, person %d has %q", people, n, got)
			}
		}
	}
}
