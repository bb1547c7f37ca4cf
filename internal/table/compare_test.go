package table

import (
	"strings"
	"testing"

	"github.com/metricache/metricache/internal/metric"
)

func TestBreakdownsOfTwoWindowsAreJoinedByGroup(t *testing.T) {
	row := func(id, rest string) string {
		return `{"entity_id":"` + id + `","dimensions":[{"key":"k","value":"v","label":"l"}],` + rest + `}`
	}
	view := func(rows ...string) string {
		return `{"view":"breakdown","dimensions":["k"],"values":[` + strings.Join(rows, ",") + `]}`
	}
	first := view(row("b", `"value":1`), row("c", `"value":null`))
	second := view(row("a", `"value":2`), row("b", `"value":3`))
	want := view(
		row("a", `"value":null,"present":false,"compare_to":{"value":2,"present":true}`),
		row("b", `"value":1,"present":true,"compare_to":{"value":3,"present":true}`),
		row("c", `"value":null,"present":true,"compare_to":{"value":null,"present":false}`))
	got, err := CompareBreakdowns(&metric.View{Metric: &metric.Metric{}}, []byte(first), []byte(second))
	if err != nil || string(got) != want {
		t.Errorf("%v:\n got %s\nwant %s", err, got, want)
	}
}
