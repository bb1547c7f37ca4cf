package test

import (
	"bytes"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/dev/sample"
	"github.com/metricache/metricache/internal/metric"
)

const insertRows = "INSERT INTO code_observations (tenant_id, source_key, entity_type, entity_id, metric_date, measure_key, value, dimensions) VALUES "

// observe spells one row for insertRows. repository is a value and a label, in SQL.
func observe(person int, date, measure, value, repository string) string {
	if repository != "" {
		repository = "('repository', " + repository + ")"
	}
	return fmt.Sprintf("('%s', 'code', 'person', '%s', '%s', '%s', %s, [%s])", sample.Tenant, sample.Person(person), date, measure, value, repository)
}

func TestViewsOverRowsSmallEnoughToAddUpByEye(t *testing.T) {
	w := newWorld(t)
	rows := []string{
		observe(1, "2026-09-01", "commits", "2", "'a', 'Old'"),
		observe(1, "2026-09-08", "commits", "3", "'a', 'New'"),
		observe(1, "2026-09-08", "commits", "4", "'b', NULL"),
		observe(1, "2026-09-09", "commits", "1", ""),
		observe(1, "2026-09-09", "commits", "NULL", "'c', 'C'"),
		observe(1, "2026-09-02", "reviews_asked", "4", ""),
		observe(1, "2026-09-02", "reviews_done", "5", ""),
		observe(2, "2026-09-02", "reviews_asked", "4", ""),
		observe(1, "2026-09-02", "repositories", "1", "'a', 'A'"),
		observe(2, "2026-09-02", "lines_added", "inf", ""),
	}
	for _, hours := range []string{"0", "1", "5", "10"} {
		rows = append(rows, observe(1, "2026-09-03", "review_hours", hours, ""))
	}
	for _, person := range []int{4, 5, 7, 8, 9} {
		rows = append(rows, observe(person, "2026-09-03", "commits", strconv.Itoa(10*person), ""))
	}
	w.sql("TRUNCATE code_observations", insertRows+strings.Join(rows, ","))
	repository := func(value, label string) string {
		return fmt.Sprintf(`"dimensions":[{"key":"repository","value":%q,"label":%q}]`, value, label)
	}
	points := func(first, second string) string {
		return `"points":[{"bucket_start":"2026-08-31","value":` + first + `},{"bucket_start":"2026-09-07","value":` + second + `}]`
	}
	cases := []struct {
		last            int
		key, view, want string
	}{
		{2, "code.commits", rig.Period, `[{#1,"value":10},{#2,"value":null}]`},
		{2, "code.review_rate", rig.Period, `[{#1,"value":100},{#2,"value":null}]`},
		{2, "code.lines_added", rig.Period, `[{#1,"value":null},{#2,"value":null}]`},
		{1, "code.review_hours", rig.Period, `[{#1,"value":5}]`},
		{1, "code.repositories", rig.Period, `[{#1,"value":null}]`},
		{1, "code.repositories", byRepository, `[{#1,` + repository("a", "A") + `,"value":0}]`},
		{4, "code.commits", rig.Peer, `[{#1,"target_value":10,"p25":50,"median":70,"p75":80,"min":10,"max":90,"n":5},` +
			`{#2,"target_value":null,"p25":50,"median":70,"p75":80,"min":10,"max":90,"n":5},` +
			`{#4,"target_value":null,"p25":null,"median":null,"p75":null,"min":null,"max":null,"n":0}]`},
		{1, "code.review_hours", rig.Peer, `[{#1,"target_value":5,"p25":null,"median":null,"p75":null,"min":null,"max":null,"n":1}]`},
		{2, "code.commits", weekly, `[{#1,"dimensions":[],"total":10,` + points("2", "8") + `},{#2,"dimensions":[],"total":null,` + points("null", "null") + `}]`},
		{2, "code.commits", byRepository, `[{#1,` + repository("__unknown__", "Unknown") + `,"value":1},{#1,` + repository("a", "New") + `,"value":3},{#1,` +
			repository("a", "Old") + `,"value":2},{#1,` + repository("b", "Unknown") + `,"value":4},{#1,` + repository("c", "C") + `,"value":null}]`},
		{2, "code.commits", `{"view":"timeseries","bucket":"week","dimensions":["repository"],"group_limit":{"count":1,"include_remainder":true}}`,
			`[{#1,` + repository("a", "New") + `,"total":5,"rank":1,` + points("2", "3") + `},{#1,"dimensions":[],"total":5,"remainder":true,"label":"Other",` + points("null", "5") + `}]`},
		{2, "code.review_hours", rig.Histogram, `{"lo":5,"hi":6,"count":1},{"lo":6,"hi":7,"count":0},{"lo":7,"hi":8,"count":0},{"lo":8,"hi":9,"count":0},{"lo":9,"hi":10,"count":1}]},{#2,"bins":[]}]`},
	}
	ids := strings.NewReplacer("#1", `"entity_id":"`+sample.Person(1)+`"`, "#2", `"entity_id":"`+sample.Person(2)+`"`, "#4", `"entity_id":"`+sample.Person(4)+`"`)
	period := metric.Span{From: "2026-09-01", To: "2026-09-10"}
	for _, s := range []*server{w.serve(), w.serve("--clickhouse-url=http://"+clickhouse.HTTP+"/"+w.database, w.miniredis())} {
		for _, c := range cases {
			s.expect(http.StatusOK, rig.Request(sample.People(1, c.last), period, rig.Metric(c.key, c.view)), ids.Replace(c.want))
		}
	}
	w.serve("--peers=tenant").expect(http.StatusOK, rig.Request(sample.People(3, 4), period, rig.Metric("code.commits", rig.Peer)),
		`"target_value":null,"p25":40,"median":70,"p75":80,"min":10,"max":90,"n":6}`, `"target_value":40,`)
}

func TestCallersTextStaysText(t *testing.T) {
	w := newWorld(t)
	awkward := []string{`it's`, `back\slash\`, `{p0:String}`, `?`, `$1`, "tab\tand\nline", `') OR 1=1 --`, `\N`, "nul\x00", `日本語`, `%_`}
	var rows []string
	for _, text := range awkward {
		rows = append(rows, observe(6, "2026-09-01", "commits", "1", fmt.Sprintf("unhex('%x'), 'x'", text)))
	}
	w.sql(insertRows + strings.Join(rows, ","))
	// The largest legal filters: every value at its limit, of characters that a URL spells in three bytes.
	largest := append([]string{}, awkward...)
	for len(largest) < 100 {
		largest = append(largest, fmt.Sprintf("%02d%s", len(largest), strings.Repeat("é", 255)))
	}
	filtered := func(key string, values []string, more string) string {
		return fmt.Sprintf(`{"metric_key":%q,"views":[%s],"filters":[{"dimension":"repository","values":%s}%s]}`, key, rig.Period, metric.Marshal(values), more)
	}
	for _, url := range []string{"clickhouse://" + clickhouse.Native, "http://" + clickhouse.HTTP} {
		s := w.serve("--clickhouse-url=" + url + "/" + w.database)
		for _, text := range awkward {
			s.expect(http.StatusOK, rig.Request(sample.People(6, 6), september, filtered("code.commits", []string{text}, "")), `"value":1}`)
		}
		metrics := []string{filtered("code.commits", largest, "")}
		for i, key := range []string{"code.lines_added", "code.reviews", "code.review_rate", "code.review_hours", "code.repositories"} {
			metrics = append(metrics, filtered(key, largest[i+1:], fmt.Sprintf(`,{"dimension":"language","values":%s}`, metric.Marshal(largest[i+20:]))))
		}
		s.expect(http.StatusOK, rig.Request(sample.People(1, 1000), september, metrics...), fmt.Sprintf(`"value":%d}`, len(awkward)))
	}
}

func TestRefusalsComeInTheContractsOrder(t *testing.T) {
	w := newWorld(t)
	s := w.serve(w.miniredis(), "--tenant-metrics=false")
	s.with("X-Tenant-ID", "", "Content-Type", "text/plain").expect(http.StatusUnauthorized, []byte("{"), "cf.core.err.unauthenticated")
	s.with("X-Tenant-ID", "' OR 1").expect(http.StatusUnauthorized, commits(1, 1, rig.Period))
	s.with("Content-Type", "text/plain").expect(http.StatusUnsupportedMediaType, []byte("{"))
	s.expect(http.StatusBadRequest, []byte("{"), "not valid JSON")
	s.expect(http.StatusUnprocessableEntity, []byte("{}"), "entity")
	s.expect(http.StatusForbidden, rig.Request(nil, september), `"reason":"tenant_metrics_disabled"`)
	s.expect(http.StatusBadRequest, rig.Request(sample.People(1, 1), september, rig.Metric("no.such", rig.Period)), `"reason":"UNAVAILABLE"`, `"resource_type"`)
	tooLarge := rig.Request(sample.People(1, 60), september,
		rig.Metric("support.tickets", rig.Period), rig.Metric("code.commits", rig.Period, `{"view":"timeseries","dimensions":["repository"]}`))
	for range 2 { // computed, then remembered
		s.expect(http.StatusBadRequest, tooLarge, `"field":"metrics[1].views[1]"`, "metric_result_too_large")
	}
	w.sql("DROP TABLE code_observations")
	s.expect(http.StatusBadRequest, commits(1, 1, rig.Period), "failed_precondition", "SOURCE_RELATION_MISSING")
	w.sql("CREATE TABLE code_observations (secret_column Int8) ENGINE = MergeTree ORDER BY ()")
	if reply := s.with("X-Correlation-Id", "trace-me").expect(http.StatusInternalServerError, commits(1, 1, rig.Period), `"context":{}`); bytes.Contains(reply.Body, []byte("SELECT")) {
		t.Errorf("a 500 shows SQL: %s", reply.Body)
	}
	w.eventually("the failure is logged with its correlation id", func() bool { return strings.Contains(s.Output(), `"correlation_id":"trace-me"`) })
}

func TestDatesBeyondClickHousesRangeHaveNoRows(t *testing.T) {
	w := newWorld(t)
	w.sql(insertCommits("code_observations", 1, "1970-01-01", 5), insertCommits("code_observations", 1, "2149-06-06", 5))
	s := w.serve()
	for _, year := range []string{"0001", "1960", "2200", "9999"} {
		s.expect(http.StatusOK, rig.Request(sample.People(1, 1), metric.Span{From: year + "-01-01", To: year + "-01-31"},
			rig.Metric("code.commits", rig.Period, weekly)), `"value":null}]},{"view":"timeseries"`, `"total":null`)
	}
}

func TestOneQueryServesEveryMetricAndViewOfATable(t *testing.T) {
	w := newWorld(t)
	top := `{"view":"timeseries","bucket":"week","dimensions":["repository"],"group_limit":{"count":3,"rank_by_metric":"code.commits","include_remainder":true}}`
	w.serve().expect(http.StatusOK, rig.Request(sample.People(1, 3), september,
		rig.Metric("code.commits", rig.Period, top, byRepository), rig.Metric("code.review_rate", rig.Period, top), rig.Metric("code.review_hours", weekly, rig.Histogram)))
	if got := w.queries("code_observations"); got != 1 {
		t.Errorf("%d queries, want 1", got)
	}
}

func TestTenantScope(t *testing.T) {
	w := newWorld(t)
	s := w.serve(w.miniredis())
	value := func(reply rig.Reply) float64 { return *w.parse(reply).Metrics[0].Views[0].Values[0].Value }
	request := commits(1, 1, rig.Period, rig.Peer, weekly)
	ours, theirs := value(s.ask(miss, request)), value(s.with("X-Tenant-ID", sample.OtherTenant).ask(miss, request))
	if both := value(w.serve("--tenant-scope=false").expect(http.StatusOK, request)); ours == theirs || both != ours+theirs {
		t.Errorf("the tenants have %v and %v, and %v without a scope", ours, theirs, both)
	}
	s.expect(http.StatusOK, rig.Request(nil, september, rig.Metric("builds.runs", rig.Period)), `"entity_id":"`+sample.Tenant, `"entity":{"type":"tenant"}`)
}

func TestReadOnlyUserIsServedAndCached(t *testing.T) {
	w := newWorld(t)
	for _, url := range []string{"clickhouse://" + clickhouse.Native, "http://" + clickhouse.HTTP} {
		s := w.serve(w.miniredis(), "--clickhouse-url="+url, "--clickhouse-database="+w.database, "--clickhouse-user=locked", "--clickhouse-password=locked-secret")
		s.ask(miss, commits(1, 2, rig.Period, rig.Peer))
		s.ask(hit, commits(1, 2, rig.Period, rig.Peer))
		for person := 1; person <= 8; person++ {
			s.ask(miss, commits(person, person, topGroups("week", "code.commits", 2, false)))
		}
	}
}
