package route

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"maps"
	"slices"

	"github.com/metricache/metricache/internal/metric"
)

// Difference is the first place at which two results for one metric disagree.
type Difference struct {
	// Metric is its key. For a member beside the metrics, it is that member's name.
	Metric string
	metric.Difference
	// Failed says that one of the two has an error or not_ready view.
	Failed bool
}

type members map[string]jsontext.Value

// labelMembers are those of a result that say nothing of its values.
var labelMembers = []string{"label", "short_label", "description", "explanation", "unit", "format", "direction", "drilldown"}

// Compare returns a Difference for each metric, and each member beside the metrics, on which two replies disagree.
func Compare(ours, theirs []byte) ([]Difference, error) {
	var a, b struct {
		Metrics []members `json:"metrics"`
		Rest    members   `json:",embed"`
	}
	if cmp.Or(json.Unmarshal(ours, &a), json.Unmarshal(theirs, &b)) != nil || len(a.Metrics) != len(b.Metrics) {
		return nil, fmt.Errorf("the replies are not two results of one request: they hold %d and %d metrics",
			len(a.Metrics), len(b.Metrics))
	}
	var differences []Difference
	for i, our := range a.Metrics {
		if d := compareResults(fmt.Sprintf("metrics[%d]", i), our, b.Metrics[i]); d != nil {
			var key string
			_ = json.Unmarshal(our["metric_key"], &key)
			differences = append(differences, Difference{Metric: key, Difference: *d, Failed: failed(our) || failed(b.Metrics[i])})
		}
	}
	for _, name := range namesOf(a.Rest, b.Rest) {
		if d := metric.Differ(name, a.Rest[name], b.Rest[name]); d != nil {
			differences = append(differences, Difference{Metric: name, Difference: *d})
		}
	}
	return differences, nil
}

func compareResults(path string, ours, theirs members) *metric.Difference {
	for _, name := range namesOf(ours, theirs) {
		if slices.Contains(labelMembers, name) {
			continue
		}
		if d := metric.Differ(path+"."+name, ours[name], theirs[name]); d != nil {
			return d
		}
	}
	return nil
}

func namesOf(a, b members) []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(names)
	return slices.Compact(names)
}

func failed(result members) bool {
	var views []struct {
		Kind metric.Kind `json:"view"`
	}
	_ = json.Unmarshal(result["views"], &views)
	for _, view := range views {
		if view.Kind.Failure() {
			return true
		}
	}
	return false
}
