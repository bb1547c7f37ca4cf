package test

import (
	"encoding/json/v2"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/metricache/metricache/internal/dev/child"
	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/dev/sample"
)

func (w *world) read(path string) string {
	content, err := os.ReadFile(path)
	w.must(err)
	return string(content)
}

const (
	dashboardFile = "../deploy/monitoring/dashboard.json"
	alertsFile    = "../deploy/monitoring/alerts.yaml"
)

func TestEverySeriesThatIsNamedExistsAndNoneNamesAUser(t *testing.T) {
	w := newWorld(t)
	s, _ := w.sidecar("--compute=warehouse", w.holdsFlag())
	s.caches()
	scraped, err := rig.Do(t.Context(), http.MethodGet, s.Admin+"/metrics", nil)
	w.must(err)
	exposed := string(scraped.Body)
	named := strings.ReplaceAll(w.read(dashboardFile), `\"`, `"`) + w.read(alertsFile) + w.read("../docs/operations.md")
	selectors := regexp.MustCompile(`(metricache_[a-z_]+)(?:\{(\w+)=~?"([^"]+)"\})?`).FindAllStringSubmatch(named, -1)
	for _, selector := range selectors {
		pattern := `(?m)^` + selector[1] + `(_count)?[ {]`
		if selector[2] != "" {
			pattern += `.*` + selector[2] + `="(` + selector[3] + `)"`
		}
		if !regexp.MustCompile(pattern).MatchString(exposed) {
			t.Errorf("no series matches %s", selector[0])
		}
	}
	for _, family := range regexp.MustCompile(`# TYPE (metricache_\w+)`).FindAllStringSubmatch(exposed, -1) {
		w.contains(w.read("../docs/operations.md"), family[1])
	}
	if len(selectors) < 30 || strings.Contains(exposed, "5a3b1e00") || strings.Contains(exposed, "7e4a4700") {
		t.Errorf("%d selectors were checked, against:\n%s", len(selectors), exposed)
	}
}

func TestPrometheusAcceptsTheAlertsAndTheDashboardsQueries(t *testing.T) {
	w := &world{T: t}
	w.need("prometheus")
	var dashboard struct {
		Panels []struct {
			Targets []struct {
				Query string `json:"expr"`
			} `json:"targets"`
		} `json:"panels"`
	}
	w.must(json.Unmarshal([]byte(w.read(dashboardFile)), &dashboard))
	rules := w.read(alertsFile)
	for i, panel := range dashboard.Panels {
		for j, target := range panel.Targets {
			rules += fmt.Sprintf("      - {record: panel_%d_%d, expr: %q}\n", i, j, strings.ReplaceAll(target.Query, "$__rate_interval", "5m"))
		}
	}
	prometheus, err := child.Start(exec.Command("prometheus", "--web.listen-address="+child.FreeAddress(), "--storage.tsdb.path="+t.TempDir(),
		"--config.file="+w.write("prometheus.yaml", "rule_files: ["+w.write("rules.yaml", rules)+"]")))
	w.must(err)
	defer prometheus.Kill()
	w.must(prometheus.Await(t.Context(), time.Minute, func() bool { return strings.Contains(prometheus.Output(), "Server is ready") }))
}

func TestTracesFollowTheStandardVariables(t *testing.T) {
	w := newWorld(t)
	collector := w.front("http://" + child.FreeAddress())
	collector.on("", answer(http.StatusOK, ""))
	w.uncached = w.serve()
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.URL)
	t.Setenv("OTEL_SERVICE_NAME", "named-by-the-operator")
	s := w.serve(w.miniredis()).with("Traceparent", "00-6162636465666768696a6b6c6d6e6f70-0102030405060708-01", "Authorization", "Bearer s3cret")
	w.contains(s.ask(miss, commits(1, 2, rig.Period)).Header.Get("Server-Timing"), "epoch;dur=", "origin;dur=", "total;dur=")
	s.Stop()
	var spans string
	for _, export := range collector.take("/v1/traces") {
		spans += export.body
	}
	// The trace's id is these sixteen letters, as bytes.
	if w.contains(spans, "named-by-the-operator", "abcdefghijklmnop", "clickhouse code_observations", "redis fetch"); strings.Contains(spans, "s3cret") {
		t.Error("a span holds the token")
	}
}

func TestSlowAndFailedRequestsSayWhichMetricTableAndReason(t *testing.T) {
	w := newWorld(t)
	w.sql("RENAME TABLE support_observations TO aside", "CREATE TABLE support_observations AS aside ENGINE = Memory")
	s := w.serve(w.miniredis(), "--slow-request=1ns")
	table := w.database + ".code_observations"
	logged := func(texts ...string) {
		t.Helper()
		w.eventually(fmt.Sprint("the log has ", texts), func() bool { return strings.Contains(s.Output(), texts[0]) })
		w.contains(s.Output(), texts...)
	}
	s.caches()
	logged(`"code.commits: first_request"`, `"msg":"slow request"`, `"tenant":"`+sample.Tenant, `"metrics":["code.commits"]`, `"stages":{"receive":`)
	w.rebuild("code_observations")
	s.caches()
	logged(`"code.commits: table_changed: ` + table)

	s.ask(partial, rig.Request(sample.People(1, 2), september, rig.Metric("code.commits", rig.Period), rig.Metric("support.tickets", rig.Period)))
	logged(`"support.tickets: uncacheable: ` + w.database + ".support_observations: its engine, Memory")
	for want, series := range map[string][]string{
		"3": {"metricache_metric_requests_total", `"code.commits"`, `"hit"`},
		"2": {"metricache_metric_requests_total", `"code.commits"`, `"miss"`},
		"1": {"metricache_bypasses_total", `"uncacheable"`},
	} {
		if got := s.count(series[0], series[1:]...); fmt.Sprint(got) != want {
			t.Errorf("%v is %d, want %s", series, got, want)
		}
	}
	if seconds, _ := s.Metric(t.Context(), "metricache_metric_origin_seconds_total", `"support.tickets"`); seconds == 0 || s.count("metricache_relation_changes_total", table) == 0 {
		t.Error("the origin's time or the table's change is not counted")
	}

	w.sql("ALTER TABLE code_observations RENAME COLUMN value TO amount")
	s.expect(http.StatusInternalServerError, commits(1, 2, rig.Period))
	logged(`"msg":"request failed"`, `"detail":"`+table+` has no column value"`)
}
