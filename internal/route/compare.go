// Package route compares our replies with the upstream's.
package route

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/go-json-experiment/json"
)

// Difference is the first place at which two results for one metric disagree.
type Difference struct {
	Metric, Path string
	// Ours and Theirs are the values there. They are people's data, so keep them out of logs.
	Ours, Theirs string
}

// Compare returns a Difference for each metric whose computation or views
// disagree. Numbers agree to 1e-9, relative, because ClickHouse adds in any
// order. Labels do not count, and neither does the order of peer and breakdown
// rows, which Insight leaves open.
func Compare(ours, theirs []byte) ([]Difference, error) {
	var a, b struct {
		Metrics []map[string]any `json:"metrics"`
	}
	if cmp.Or(json.Unmarshal(ours, &a), json.Unmarshal(theirs, &b)) != nil || len(a.Metrics) != len(b.Metrics) {
		return nil, fmt.Errorf("the replies are not two results of one request: they hold %d and %d metrics", len(a.Metrics), len(b.Metrics))
	}
	var differences []Difference
	for i, our := range a.Metrics {
		for _, member := range []string{"metric_key", "computation", "scale", "views"} {
			if d := differ(fmt.Sprintf("metrics[%d].%s", i, member), our[member], b.Metrics[i][member]); d != nil {
				d.Metric = fmt.Sprint(our["metric_key"])
				differences = append(differences, *d)
				break
			}
		}
	}
	return differences, nil
}

func differ(path string, ours, theirs any) *Difference {
	switch a := ours.(type) {
	case map[string]any:
		if b, ok := theirs.(map[string]any); ok {
			return differObjects(path, a, b)
		}
	case []any:
		if b, ok := theirs.([]any); ok {
			if len(a) != len(b) {
				return &Difference{Path: path, Ours: fmt.Sprint(len(a), " items"), Theirs: fmt.Sprint(len(b), " items")}
			}
			for i := range a {
				if d := differ(fmt.Sprintf("%s[%d]", path, i), a[i], b[i]); d != nil {
					return d
				}
			}
			return nil
		}
	case float64:
		if b, ok := theirs.(float64); ok && math.Abs(a-b) <= max(1e-12, 1e-9*math.Abs(a), 1e-9*math.Abs(b)) {
			return nil
		}
	default:
		if ours == theirs {
			return nil
		}
	}
	return &Difference{Path: path, Ours: spell(ours), Theirs: spell(theirs)}
}

// differObjects takes an absent member for null.
func differObjects(path string, a, b map[string]any) *Difference {
	sortRows(a)
	sortRows(b)
	names := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if d := differ(path+"."+name, a[name], b[name]); d != nil {
			return d
		}
	}
	return nil
}

func sortRows(view map[string]any) {
	rows, _ := view["values"].([]any)
	if view["view"] != "peer" && view["view"] != "breakdown" {
		return
	}
	identity := func(row any) string {
		members, _ := row.(map[string]any)
		return fmt.Sprint(members["entity_id"], members["dimensions"])
	}
	slices.SortStableFunc(rows, func(a, b any) int { return cmp.Compare(identity(a), identity(b)) })
}

func spell(value any) string {
	text, _ := json.Marshal(value, json.Deterministic(true)) // it was just decoded
	return fmt.Sprintf("%.200s", text)
}
