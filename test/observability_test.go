package test

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/metricache/metricache/internal/dev/child"
	"github.com/metricache/metricache/internal/dev/rig"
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

var screenshot = flag.String("screenshot", "", "a PNG file for a picture of the status page")

func TestStatusPageInABrowser(t *testing.T) {
	w := newWorld(t)
	w.sql("RENAME TABLE build_observations TO aside", "CREATE TABLE build_observations AS aside ENGINE = Memory")
	s, service := w.sidecar("--compute=warehouse")
	s.caches()
	service.on("/health", answer(http.StatusServiceUnavailable, ""))
	arguments := []string{"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir=" + t.TempDir(), "--window-size=1200,1000"}
	if os.Geteuid() == 0 {
		arguments = append(arguments, "--no-sandbox")
	}
	if *screenshot != "" { // with some history to draw
		for round, end := 0, time.Now().Add(22*time.Second); time.Now().Before(end); round++ {
			s.correct(commits(1+round%40, 1+round%40+round/40%9, rig.Period, `{"view":"timeseries","dimensions":["language"],"group_limit":{"count":2,"include_remainder":true}}`))
		}
		w.tool("chromium", append(arguments, "--screenshot="+*screenshot, s.Admin)...)
		return
	}
	page := w.tool("chromium", append(arguments, "--dump-dom", s.Admin)...)
	w.contains(page, "<dd>50.0%</dd>", "Time saved", `Redis</td><td class="good">up`, `ClickHouse</td><td class="good">up`, `Upstream</td><td class="bad">down`,
		w.database+".code_observations", "no: its engine, Memory,")
	if lines := regexp.MustCompile(`<path class="line\d" d="M[\d. ]+h0`).FindAllString(page, -1); len(lines) != 3 {
		t.Errorf("%d of the charts' 3 lines are drawn", len(lines))
	}
	if outside := regexp.MustCompile(`5a3b1e00|(src|href)="[^d]|url\(|NaN`).FindString(page); outside != "" {
		t.Errorf("the page has %q", outside)
	}
}
