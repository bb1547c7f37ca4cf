package metric

import (
	"cmp"
	"encoding/json/v2"
	"fmt"
	"maps"
	"math"
	"slices"
)

// Difference is the first place at which two results disagree.
type Difference struct {
	Path string
	// Ours and Theirs are the values there. They are people's data, so keep them out of logs.
	Ours, Theirs string
}

// Differ compares two parts of replies, and returns nil if they agree. path names the part.
//
// Numbers agree to 1e-9, relative, because ClickHouse adds in any order. An absent member
// counts as null. The order of peer and breakdown rows does not count, since Insight leaves it open.
func Differ(path string, ours, theirs []byte) *Difference {
	var a, b any // they stay nil for what is empty or no JSON
	_ = json.Unmarshal(ours, &a)
	_ = json.Unmarshal(theirs, &b)
	return differ(path, a, b)
}

func differ(path string, ours, theirs any) *Difference {
	switch a := ours.(type) {
	case map[string]any:
		if b, ok := theirs.(map[string]any); ok {
			return differObjects(path, a, b)
		}
	case []any:
		if b, ok := theirs.([]any); ok {
			return differArrays(path, a, b)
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
	return &Difference{Path: path, Ours: fmt.Sprintf("%.200s", Marshal(ours)), Theirs: fmt.Sprintf("%.200s", Marshal(theirs))}
}

func differArrays(path string, a, b []any) *Difference {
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

// sortRows orders a view's rows if their order is open. Two rows of a breakdown
// can have the same entity and dimensions, so their values have the last word.
func sortRows(view map[string]any) {
	if view["view"] != "peer" && view["view"] != "breakdown" {
		return
	}
	type keyed struct {
		key string
		row any
	}
	rows, _ := view["values"].([]any)
	all := make([]keyed, len(rows))
	for i, row := range rows {
		members, _ := row.(map[string]any)
		all[i] = keyed{fmt.Sprintf("%v %v %.6g", members["entity_id"], members["dimensions"], members["value"]), row}
	}
	slices.SortStableFunc(all, func(a, b keyed) int { return cmp.Compare(a.key, b.key) })
	for i := range all {
		rows[i] = all[i].row
	}
}
