package table

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"slices"
	"strings"

	"github.com/metricache/metricache/internal/metric"
)

// These put a view's JSON for a second window into that for the first. Each window is computed and stored by itself.

// ComparePeriods returns each of a period view's rows with the same entity's value in the other window, unless that is null.
func ComparePeriods(rows, others [][]byte) [][]byte {
	const member = `,"value":`
	compared := make([][]byte, len(rows))
	for i, row := range rows {
		compared[i] = row
		// The value is a row's last member. An id cannot spell its name, because the quotes would be escaped.
		_, ending, found := bytes.Cut(others[i], []byte(member))
		if found && string(ending) != "null}" && len(row) > 0 {
			compared[i] = slices.Concat(metric.OpenObject(row), []byte(`,"compare_to":`), ending)
		}
	}
	return compared
}

type breakdown struct {
	Kind       string         `json:"view"`
	Dimensions []string       `json:"dimensions"`
	Rows       []breakdownRow `json:"values"`
}

type breakdownRow struct {
	ID    string `json:"entity_id"`
	Group []struct {
		Key   string `json:"key"`
		Value string `json:"value"`
		Label string `json:"label"`
	} `json:"dimensions"`
	Window    windowValue `json:",embed"`
	CompareTo windowValue `json:"compare_to"`
}

// windowValue is a group's value in one window, and whether it has any row there.
type windowValue struct {
	Value   jsontext.Value `json:"value"`
	Present bool           `json:"present"`
}

// compareRows is the order of a breakdown: by entity, then by values, then by labels.
func compareRows(a, b breakdownRow) int {
	order := strings.Compare(a.ID, b.ID)
	byLabels := 0
	for i := range min(len(a.Group), len(b.Group)) {
		order = cmp.Or(order, strings.Compare(a.Group[i].Value, b.Group[i].Value))
		byLabels = cmp.Or(byLabels, strings.Compare(a.Group[i].Label, b.Group[i].Label))
	}
	return cmp.Or(order, byLabels)
}

// CompareBreakdowns returns a breakdown with a row for each group that either window has.
func CompareBreakdowns(view *metric.View, body, otherBody []byte) ([]byte, error) {
	var first, second breakdown
	if err := errors.Join(json.Unmarshal(body, &first), json.Unmarshal(otherBody, &second)); err != nil {
		return nil, err
	}
	absent := windowValue{Value: jsontext.Value("null")}
	if view.Metric.Computation.Aggregate == metric.DistinctCount {
		absent.Value = jsontext.Value("0")
	}
	for i := range first.Rows {
		first.Rows[i].Window.Present = true
		first.Rows[i].CompareTo = absent
	}
	slices.SortStableFunc(first.Rows, compareRows)
	known := first.Rows
	var onlySecond []breakdownRow
	for _, row := range second.Rows {
		other := windowValue{Value: row.Window.Value, Present: true}
		if at, found := slices.BinarySearchFunc(known, row, compareRows); found {
			known[at].CompareTo = other
		} else {
			onlySecond = append(onlySecond, breakdownRow{ID: row.ID, Group: row.Group, Window: absent, CompareTo: other})
		}
	}
	first.Rows = append(first.Rows, onlySecond...)
	if len(first.Rows) > metric.MaxRows {
		return nil, metric.TooLarge
	}
	slices.SortStableFunc(first.Rows, compareRows)
	return metric.Marshal(first), nil
}
