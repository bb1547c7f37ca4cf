package metric

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

const testCatalog = `sources:
  - source:
      key: git
      source_ref: git_rows
    measures: [{key: commits}, {key: merged}]
    dimensions: [project, repository]
metrics:
  - metric_key: git.commits
    source_key: git
    label: Коммиты – größer
    computation: sum
    peer_cohort_key: team
    inputs: [{input_role: value, measure_key: commits}]
    dimensions: [project, repository]
  - metric_key: git.rate
    source_key: git
    computation: !ratio
      scale: 100
    inputs:
      - {input_role: denominator, measure_key: commits}
      - {input_role: numerator, measure_key: merged}
`

func mustParse(t testing.TB, text string) *Catalog {
	t.Helper()
	catalog, err := ParseCatalog(File{"c.yaml", []byte(text)})
	if err != nil {
		t.Fatal(err)
	}
	return catalog
}

func TestCatalogAsPeopleSaveIt(t *testing.T) {
	want := mustParse(t, testCatalog).Metrics
	if rate := want["git.rate"]; *rate.Computation.Scale != 100 || !cmp.Equal(rate.Measures, []string{"merged", "commits"}) {
		t.Fatalf("the ratio is %+v", rate)
	}
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(testCatalog)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"CRLF":          strings.ReplaceAll(testCatalog, "\n", "\r\n"),
		"BOM":           "\ufeff" + testCatalog,
		"UTF-16":        utf16,
		"two documents": "---\n" + strings.Replace(testCatalog, "metrics:", "---\nmetrics:", 1) + "---\n",
		"anchors":       "shared: &git {source_key: git}\nx-how: &rate !ratio {scale: 1e2}\n" + strings.NewReplacer("source_key: git", "<<: *git", "!ratio\n      scale: 100", "*rate").Replace(testCatalog),
	} {
		if diff := cmp.Diff(want, mustParse(t, text).Metrics, cmp.AllowUnexported(Metric{})); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestBadCatalogNamesFileLineAndCause(t *testing.T) {
	for _, c := range [][3]string{
		{"label:", "lable:", `line 10: unknown key "lable"`},
		{"metrics:", "metrcs:", `unknown key "metrcs"`},
		{"computation: sum", "computation: total", `line 11: metric "git.commits": computation "total" is none of`},
		{"scale: 100", "scale: many", "line 17: metric \"git.rate\": a ratio needs a number"},
		{"scale: 100", "scale:", "line 17: metric \"git.rate\": a ratio needs a number"},
		{"scale: 100", "{scale: 1, sclae: 2}", `unknown key "sclae"`},
		{"computation: sum", "computation: !quantile {level: 95}", "line 11: metric \"git.commits\": a quantile needs a level from 0 to 1"},
		{"computation: sum", "computation: !increase {lookback: 5}", "lookback is a duration"},
		{"git_rows", "rows; DROP TABLE x", "line 4: source_ref"},
		{"source_ref: git_rows", "kind: x", "line 2: source \"git\" needs either"},
		{"measure_key: merged", "measure_key: merges", `line 19: metric "git.rate": source "git" has no measure "merges"`},
		{"input_role: numerator", "input_role: denominator", "line 19"},
		{"git.rate", "git.commits", `line 15: metric "git.commits" is defined twice`},
		{"source_key: git\n    label", "source_key: got\n    label", `line 9: metric "git.commits": no source has the key "got"`},
		{"peer_cohort_key: team", "transform: {clamp_min: 2, clamp_max: 1}", "line 12"},
		{"peer_cohort_key: team", "format: money", `line 12: metric "git.commits": format "money"`},
		{"    label", "\tlabel", "line "},
		{testCatalog, "```yaml\n" + testCatalog + "```\n", "no Markdown fence"},
		{testCatalog, "", "defines no metrics"},
	} {
		_, err := ParseCatalog(File{"c.yaml", []byte(strings.Replace(testCatalog, c[0], c[1], 1))})
		if err == nil || !strings.HasPrefix(err.Error(), "c.yaml: line ") || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("with %q: got %v, want %s", c[1], err, c[2])
		}
	}
}
