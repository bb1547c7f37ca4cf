package admin

import (
	"slices"
	"testing"

	"github.com/metricache/metricache/api/traffic"
)

func TestOneFailureAmongThousandsIsDrawn(t *testing.T) {
	var history [traffic.Minutes]traffic.Tally
	history[0].ByOutcome[traffic.Hit] = 5000
	history[10].ByOutcome[traffic.Failed] = 1
	want := []mark{{"hit", plotLeft, plotTop, plotBottom - plotTop}, {"failed", plotLeft + 10*columnWidth, plotBottom - leastHeight, leastHeight}}
	if drawn := charts(history); !slices.Equal(drawn[0].Marks, want) || len(drawn[1].Marks) != 4 {
		t.Errorf("the charts are %+v", drawn)
	}
}
