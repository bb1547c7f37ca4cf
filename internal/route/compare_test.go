package route

import (
	"strings"
	"testing"
)

func TestOnlyRealDifferencesCount(t *testing.T) {
	const a, b = `{"entity_id":"a","n":1,"p25":null}`, `{"entity_id":"b","n":0.3}`
	const ours = `{"metrics":[{"metric_key":"m.k","label":"L","computation":"sum","views":[{"view":"peer","values":[` + a + `,` + b + `]}]}]}`
	for _, c := range [][3]string{
		{a + "," + b, b + "," + a, ""},
		{"0.3", "0.30000000000000004", ""},
		{`,"p25":null`, "", ""},
		{`"L"`, `"M"`, ""},
		{"0.3", "0.300001", "metrics[0].views[0].values[1].n"},
		{"null", "0", "metrics[0].views[0].values[0].p25"},
		{"," + b, "", "metrics[0].views[0].values"},
		{"sum", "median", "metrics[0].computation"},
	} {
		differences, err := Compare([]byte(ours), []byte(strings.Replace(ours, c[0], c[1], 1)))
		var path string
		for _, d := range differences {
			path += d.Path
		}
		if err != nil || path != c[2] {
			t.Errorf("with %s: got %q, %v", c[1], path, err)
		}
	}
}
