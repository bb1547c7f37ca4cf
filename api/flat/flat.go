// Package flat writes a reply as CSV: one row for each value, point or bin.
package flat

import (
	"encoding/csv"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"io"
	"regexp"
	"slices"

	"github.com/metricache/metricache/internal/metric"
)

type reply struct {
	Metrics []struct {
		Key   string `json:"metric_key"`
		Views []view `json:"views"`
	} `json:"metrics"`
}

type view struct {
	Kind   string `json:"view"`
	Next   string `json:"next_cursor"`
	Values []item `json:"values"`
	Series []item `json:"series"`
}

// item is a row or a series of a view.
type item struct {
	ID         string `json:"entity_id"`
	Dimensions []struct {
		Key   string `json:"key"`
		Value string `json:"value"`
		Label string `json:"label"`
	} `json:"dimensions"`
	Points    []point `json:"points"`
	Bins      []bin   `json:"bins"`
	Quantiles []struct {
		Level float64        `json:"level"`
		Value jsontext.Value `json:"value"`
	} `json:"quantiles"`
	// CompareTo is a number, or in a breakdown an object that has one.
	CompareTo jsontext.Value `json:"compare_to"`
	// Numbers has the other members. Each goes into the column of its name, if there is one.
	Numbers map[string]jsontext.Value `json:",embed"`
}

type point struct {
	Start       string         `json:"bucket_start"`
	Value       jsontext.Value `json:"value"`
	Numerator   jsontext.Value `json:"numerator"`
	Denominator jsontext.Value `json:"denominator"`
}

type bin struct {
	Low   jsontext.Value `json:"lo"`
	High  jsontext.Value `json:"hi"`
	Count jsontext.Value `json:"count"`
}

// Write writes the reply to a request. The request alone decides the columns.
func Write(out io.Writer, request *metric.Request, body []byte) error {
	var parsed reply
	if err := json.Unmarshal(body, &parsed); err != nil {
		return err
	}
	w := writer{csv: csv.NewWriter(out), columns: columnsOf(request)}
	w.row = slices.Clone(w.columns)
	w.emit()
	for _, m := range parsed.Metrics {
		for _, v := range m.Views {
			w.writeView(m.Key, v)
		}
	}
	w.csv.Flush()
	return w.csv.Error()
}

type writer struct {
	csv          *csv.Writer
	columns, row []string
}

// emit writes the row. The CSV writer keeps its first error.
func (w *writer) emit() { _ = w.csv.Write(w.row) }

func (w *writer) set(column, cell string) {
	if at := slices.Index(w.columns, column); at >= 0 {
		w.row[at] = cell
	}
}

// setNumber leaves the cell of a null empty.
func (w *writer) setNumber(column string, number jsontext.Value) {
	if number.Kind() == 'n' {
		number = nil
	}
	w.set(column, string(number))
}

func (w *writer) writeView(metricKey string, v view) {
	items := slices.Concat(v.Values, v.Series)
	if len(items) == 0 && v.Next != "" { // an empty page still has to lead to the next
		items = []item{{}}
	}
	for _, it := range items {
		clear(w.row)
		w.set("metric_key", metricKey)
		w.set("view", v.Kind)
		w.set("next_cursor", v.Next)
		w.writeItem(it)
	}
}

func (w *writer) writeItem(it item) {
	w.set("entity_id", asText(it.ID))
	for _, dimension := range it.Dimensions {
		w.set(dimensionColumn(dimension.Key), asText(dimension.Value))
		w.set(labelColumn(dimension.Key), asText(dimension.Label))
	}
	for name, number := range it.Numbers {
		if name == "target_value" {
			name = "value"
		}
		if slices.Contains(fixedColumns, name) {
			w.setNumber(name, number)
		}
	}
	for _, quantile := range it.Quantiles {
		w.setNumber(quantileColumn(quantile.Level), quantile.Value)
	}
	compared := point{Value: it.CompareTo}
	if it.CompareTo.Kind() == '{' {
		compared.Value = nil
		_ = json.Unmarshal(it.CompareTo, &compared) // it was parsed once already
	}
	w.setNumber("compare_to", compared.Value)

	for _, p := range it.Points {
		w.set("bucket_start", p.Start)
		w.setNumber("value", p.Value)
		w.setNumber("numerator", p.Numerator)
		w.setNumber("denominator", p.Denominator)
		w.emit()
	}
	for _, b := range it.Bins {
		w.setNumber("lo", b.Low)
		w.setNumber("hi", b.High)
		w.setNumber("count", b.Count)
		w.emit()
	}
	if it.Points == nil && it.Bins == nil {
		w.emit()
	}
}

var (
	formulaStart = regexp.MustCompile(`^(?:[\t\r\n]|[\s\p{Z}]*[-=+@＝＋－＠])`)
	plainNumber  = regexp.MustCompile(`^-\d+(?:\.\d+)?$`)
)

// asText puts an apostrophe before a text that a spreadsheet would run as a formula.
func asText(text string) string {
	if formulaStart.MatchString(text) && !plainNumber.MatchString(text) {
		return "'" + text
	}
	return text
}
