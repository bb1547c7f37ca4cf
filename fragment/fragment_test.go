package fragment

import (
	"bytes"
	"encoding/json/jsontext"
	"math"
	"testing"
	"time"

	"github.com/metricache/metricache/internal/metric"
	"github.com/metricache/metricache/internal/table"
)

// FuzzFragment reads any bytes as a stored fragment, and its body as every kind
// of population. Nothing may panic, and a readout is always JSON.
func FuzzFragment(f *testing.F) {
	const id = "0f0e0d0c-0000-4000-8000-00000000000a"
	day := time.Date(2026, 9, 1, 0, 0, 0, 0, time.UTC)
	period := metric.Days(day, day.AddDate(0, 0, 2))
	views := []*metric.View{
		{Kind: metric.PeriodView},
		{Kind: metric.HistogramView},
		{Kind: metric.BreakdownView, Dimensions: []string{"d"}},
		{Kind: metric.TimeseriesView, Period: period, Bucket: metric.Day, Dimensions: []string{"d"}, Limit: &metric.GroupLimit{Count: 2}},
		{Kind: metric.CohortsView, Dimensions: []string{"d"}},
	}
	for _, view := range views {
		builder := table.NewBuilder(view, math.MaxInt, math.MaxInt)
		builder.Series(id, 1, []string{"value", "label"}[:2*len(view.Dimensions)])[0] = 1.5
		table, err := builder.Table()
		if err != nil {
			f.Fatal(err)
		}
		f.Add([]byte(Values(table)))
	}
	f.Add([]byte(JSON([]byte(`{"value":1}`), Wrapping{Envelope: []byte(`{"a":1}`), Expires: day})))
	f.Add([]byte(Refusal(metric.TooLarge)))
	f.Add([]byte("r\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"))
	views[len(views)-1] = &metric.View{Kind: metric.PeerView, CohortKey: "team"}
	views = append(views, &metric.View{Kind: metric.PeerView})
	f.Fuzz(func(t *testing.T, stored []byte) {
		if got, err := JSON(stored, Wrapping{}).JSON(); err != nil || !bytes.Equal(got, stored) {
			t.Fatalf("a body came back as %q, %v", got, err)
		}
		body, _ := Fragment(stored).JSON()
		table.Rows(body).JSON(new(table.Finder), views[0], []string{id}, nil)
		for _, view := range views {
			rows, err := table.Readout{View: view, IDs: []string{id}, Basis: []table.Table{body, body}}.JSON()
			if err == nil && rows[0] != nil && !jsontext.Value(rows[0]).IsValid() {
				t.Fatalf("a %s readout is not JSON: %q", view.Kind, rows[0])
			}
		}
	})
}
