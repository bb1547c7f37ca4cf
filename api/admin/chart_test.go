package admin

import (
	"slices"
	"testing"
	"time"
)

func TestChartsLeaveAGapWhereNothingWasAsked(t *testing.T) {
	// Each request takes up to 2 ms, so the median is estimated as 1 ms.
	at := func(second int64, hits, others float64) sample {
		within := map[float64]float64{0.002: hits + others}
		return sample{at: time.Unix(second, 0), hits: hits, others: others, within: within}
	}
	drawn := charts([]sample{at(0, 0, 0), at(5, 0, 2), at(10, 1, 3), at(15, 1, 3), at(20, 3, 3)})

	got := []string{drawn[0].Lines[0].Path, drawn[1].Lines[0].Path}
	want := []string{
		"M176.0 172.0h0L300.0 92.0h0M548.0 12.0h0", // 0%, 50%, a gap, 100%
		"M176.0 140.0h0L300.0 140.0h0M548.0 140.0h0",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
