package insight

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/metricache/metricache/internal/dev/embedded"
	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/dev/sample"
	"github.com/metricache/metricache/internal/metric"
)

var (
	clickhouse *embedded.ClickHouse
	databases  int

	september = metric.Span{From: "2026-09-01", To: "2026-09-30"}
	october   = metric.Span{From: "2026-10-01", To: "2026-10-31"}
)

func TestMain(m *testing.M) {
	var err error
	clickhouse, err = embedded.Start(context.Background(), os.Stderr)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer clickhouse.Close()
	m.Run()
}

// handWritten replaces the sample's code observations with so few that results can be worked out by hand.
const handWritten = `
TRUNCATE TABLE code_observations;
INSERT INTO code_observations
    (tenant_id, source_key, entity_type, entity_id, metric_date, measure_key, value, subject_key, dimensions)
SELECT {tenant:String}, 'code', 'person', concat(who, '@sample.test'), day, measure, amount, subject,
    [('repository', repository, upper(repository))]
FROM values('who String, day Date, measure String, amount Float64, subject Nullable(String), repository String',
    ('user1', '2026-10-01', 'commits', 1, 'a day', 'api'),
    ('user1', '2026-10-06', 'commits', 2, 'another day', 'app'),
    ('user1', '2026-09-10', 'commits', 7, NULL, 'docs'),
    ('user2', '2026-10-02', 'commits', 4, NULL, 'api'),
    ('user2', '2026-09-02', 'commits', 1, 'a day', 'api'),
    ('user2', '2026-10-02', 'repositories', 1, 'api', 'api'),
    ('user5', '2026-10-02', 'commits', 5, NULL, 'api'),
    ('user7', '2026-10-02', 'commits', 8, NULL, 'api'),
    ('user8', '2026-10-02', 'commits', 9, NULL, 'api'),
    ('user9', '2026-10-02', 'commits', 20, NULL, 'api'),
    ('user1', '2026-10-01', 'reviews_done', 1, NULL, 'api'),
    ('user1', '2026-10-01', 'reviews_asked', 4, NULL, 'api'),
    ('user1', '2026-10-01', 'review_hours', 10, NULL, 'api'),
    ('user1', '2026-10-02', 'review_hours', 20, NULL, 'api'),
    ('user2', '2026-10-02', 'review_hours', 6, NULL, 'app'),
    ('stranger', '2026-10-03', 'commits', 100, NULL, 'api'))`

// fixture is a stand-in with twelve people, all of one team, and a lead as its caller.
type fixture struct {
	*testing.T
	server  *Server
	gateway *rig.Gateway
	bearer  string
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{T: t}
	ctx := t.Context()
	databases++
	database := fmt.Sprint("later", databases)
	f.must(sample.Load(ctx, clickhouse, database, 12, 3, time.Date(2026, 10, 31, 0, 0, 0, 0, time.UTC)))
	f.must(Reshape(ctx, clickhouse, database, 12))
	f.must(clickhouse.Script(ctx, database, handWritten, "param_tenant="+sample.Tenant))

	var err error
	f.gateway, err = rig.NewGateway(t.TempDir())
	f.must(err)
	t.Cleanup(f.gateway.Close)
	f.server, err = Start(ctx, Options{clickhouse, database, f.gateway, database + ":"})
	f.must(err)
	t.Cleanup(f.server.Close)
	f.become("lead", nil)
	return f
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) become(subject string, claims map[string]any) {
	f.bearer = f.gateway.Bearer(sample.Tenant, subject, claims)
}

// expect checks a reply's status, and that its body has each of the texts.
// To keep those short, they spell the id of person 7 as P07, and strings have no quotes.
func (f *fixture) expect(status int, request []byte, texts ...string) {
	f.Helper()
	reply, err := f.server.Post(f.Context(), request, "Authorization", f.bearer)
	f.must(err)
	body := strings.NewReplacer(sample.Person(0)[:34], "P", `"`, "").Replace(string(reply.Body))
	if reply.Status != status {
		f.Fatalf("status %d, want %d: %s", reply.Status, status, body)
	}
	for _, text := range texts {
		if !strings.Contains(body, text) {
			f.Errorf("%s\nis not in\n%s", text, body)
		}
	}
}

func (f *fixture) shows(request []byte, texts ...string) {
	f.Helper()
	f.expect(http.StatusOK, request, texts...)
}

// ask is a request for views of one metric, for people 1 and 2 in October.
func ask(key string, views ...string) []byte {
	return rig.Request(sample.People(1, 2), october, rig.Metric(key, views...))
}
