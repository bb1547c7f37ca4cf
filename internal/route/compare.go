package route

import (
	"cmp"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/metricache/metricache/internal/metric"
)

// Difference is the first place at which two results for one metric disagree.
type Difference struct {
	Metric string
	metric.Difference
}

// Compare returns a Difference for each metric whose computation or views disagree. Labels do not count.
func Compare(ours, theirs []byte) ([]Difference, error) {
	var a, b struct {
		Metrics []map[string]jsontext.Value `json:"metrics"`
	}
	if cmp.Or(json.Unmarshal(ours, &a), json.Unmarshal(theirs, &b)) != nil || len(a.Metrics) != len(b.Metrics) {
		return nil, fmt.Errorf("the replies are not two results of one request: they hold %d and %d metrics",
			len(a.Metrics), len(b.Metrics))
	}
	var differences []Difference
	for i, our := range a.Metrics {
		var key string
		_ = json.Unmarshal(our["metric_key"], &key)
		for _, member := range []string{"metric_key", "computation", "scale", "q", "views"} {
			if d := metric.Differ(fmt.Sprintf("metrics[%d].%s", i, member), our[member], b.Metrics[i][member]); d != nil {
				differences = append(differences, Difference{key, *d})
				break
			}
		}
	}
	return differences, nil
}
