package starter

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"text/template"

	"github.com/metricache/metricache/internal/metric"
)

var catalogTemplate = template.Must(template.New("").Funcs(template.FuncMap{"yaml": scalar}).Parse(
	`# A first draft, guessed from the table's columns. Edit it freely; docs/catalog.md has the format.
sources:
  - source: {key: {{yaml .Key}}, source_ref: {{yaml .Table}}}
    columns: {entity: {{yaml .Entity}}, time: {{yaml .Time}}{{with .Tenant}}, tenant: {{yaml .}}{{end}}}
    measures:
{{- range .Measures}}
      - {key: {{yaml .Key}}, value: {{yaml .SQL}}}
{{- end}}
    dimensions:
{{- range .Dimensions}}
      - {key: {{yaml .Key}}, value: {{yaml .SQL}}}
{{- end}}
metrics:
{{- range .Measures}}
  - {metric_key: {{yaml .Metric}}, source_key: {{yaml $.Key}}, computation: sum, inputs: [{measure_key: {{yaml .Key}}}]{{with .Label}}, label: {{yaml .}}{{end}}}
{{- end}}
  - {metric_key: {{yaml .Count}}, source_key: {{yaml .Key}}, computation: count}
`))

// catalog is what the template gets.
type catalog struct {
	Key, Table, Entity, Time, Tenant string
	Measures, Dimensions             []entry
	Count                            string // the key of the metric that counts rows
}

type entry struct{ Key, SQL, Metric, Label string }

var bareScalar = regexp.MustCompile(`^[A-Za-z_][\w.]*$`)

// scalar spells a text in YAML, which takes JSON's strings.
func scalar(text string) string {
	if bareScalar.MatchString(text) && !strings.EqualFold(text, "null") {
		return text
	}
	return string(metric.Marshal(text))
}

var notInKeys = regexp.MustCompile(`[^a-z0-9_]+`)

// keys hands out catalog keys, each once.
type keys map[string]bool

func (taken keys) of(name string) string {
	base := cmp.Or(strings.Trim(notInKeys.ReplaceAllString(strings.ToLower(name), "_"), "_"), "unnamed")
	key := base
	for n := 2; taken[key]; n++ {
		key = base + "_" + strconv.Itoa(n)
	}
	taken[key] = true
	return key
}

// Catalog returns the draft as a file, and the key of its first metric.
func (d *Draft) Catalog() (file []byte, firstMetric string, err error) {
	c := catalog{
		Key: keys{}.of(d.table.Name), Table: metric.SourceRef(d.table.Database, d.table.Name),
		Entity: d.entity.SQL, Time: d.time.SQL, Tenant: d.tenant.SQL,
	}
	measures, dimensions := keys{}, keys{}
	for _, column := range d.measures {
		key := measures.of(column.Name)
		measure := entry{Key: key, SQL: column.SQL, Metric: c.Key + "." + key}
		if key != column.Name {
			measure.Label = column.Name
		}
		c.Measures = append(c.Measures, measure)
	}
	for _, column := range d.dimensions {
		c.Dimensions = append(c.Dimensions, entry{Key: dimensions.of(column.Name), SQL: column.SQL})
	}
	c.Count = c.Key + "." + measures.of("rows")
	firstMetric = c.Count
	if len(c.Measures) > 0 {
		firstMetric = c.Measures[0].Metric
	}
	var text bytes.Buffer
	if err := catalogTemplate.Execute(&text, c); err != nil {
		return nil, "", err
	}
	_, err = metric.ParseCatalog(metric.File{Name: "the draft", Content: text.Bytes()})
	return text.Bytes(), firstMetric, err
}

// Summary says what the rows were taken to be.
func (d *Draft) Summary() string {
	summary := fmt.Sprintf("A row is about %s, at the time in %s", d.entity.SQL, d.time.SQL)
	if d.tenant.SQL == "" {
		return summary + ". It has no tenant (--tenant), so every caller sees it."
	}
	return summary + ", and belongs to the tenant in " + d.tenant.SQL + "."
}
