package test

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/metricache/metricache/internal/dev/child"
	"github.com/metricache/metricache/internal/dev/embedded"
	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/dev/sample"
	"github.com/metricache/metricache/internal/metric"
)

// The sample data of a world ends on lastDay.
var (
	lastDay   = time.Date(2026, 10, 31, 0, 0, 0, 0, time.UTC)
	september = metric.Span{From: "2026-09-01", To: "2026-09-30"}
	october   = metric.Span{From: "2026-10-01", To: "2026-10-31"}
	databases atomic.Int32
)

const (
	hit     = "hit"
	miss    = "fwd=miss"
	partial = "fwd=partial"
	bypass  = "fwd=bypass; detail="

	weekly       = `{"view":"timeseries","bucket":"week"}`
	byRepository = `{"view":"breakdown","dimensions":["repository"]}`
)

// world is one test's own database of sample data.
type world struct {
	*testing.T
	database, catalog string
	uncached          *server
	own               *embedded.ClickHouse // nil for the one that most tests share
	podEnv            []string             // of the last pod that was run
}

func (w *world) clickhouse() *embedded.ClickHouse { return cmp.Or(w.own, clickhouse) }

func newWorld(t *testing.T) *world { return newWorldOf(t, 60, 75) }

func newWorldOf(t *testing.T, people, days int) *world {
	w := &world{T: t, database: fmt.Sprint("world", databases.Add(1)), catalog: catalogFile}
	w.must(sample.Load(t.Context(), clickhouse, w.database, people, days, lastDay))
	return w
}

// in returns the same world for a subtest.
func (w *world) in(t *testing.T) *world {
	return &world{T: t, database: w.database, catalog: w.catalog, own: w.own}
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// sql runs statements in turn and returns the last one's output.
func (w *world) sql(statements ...string) (output string) {
	w.Helper()
	for _, statement := range statements {
		var err error
		output, err = w.clickhouse().Query(w.Context(), w.database, statement, "allow_deprecated_database_ordinary=1")
		w.must(err)
	}
	return output
}

func (w *world) rebuild(table string) {
	w.must(sample.Rebuild(w.Context(), clickhouse, w.database, table))
}

// insertCommits gives a person more commits on a date.
func insertCommits(table string, person int, date string, value float64) string {
	return fmt.Sprintf("INSERT INTO %s (tenant_id, source_key, entity_type, entity_id, metric_date, measure_key, value) "+
		"VALUES ('%s', 'code', 'person', '%s', '%s', 'commits', %v)", table, sample.Tenant, sample.Person(person), date, value)
}

// personSQL is sample.Person for a number given as SQL.
func personSQL(number string) string {
	return fmt.Sprintf("concat('%s', leftPad(toString(%s), 12, '0'))", sample.Person(0)[:24], number)
}

// queries counts the queries so far whose log_comment is "metricache " and purpose.
func (w *world) queries(purpose string) int {
	count, _ := strconv.Atoi(w.sql("SYSTEM FLUSH LOGS", "SELECT count() FROM system.query_log WHERE type = 'QueryStart' "+
		"AND current_database = currentDatabase() AND log_comment LIKE 'metricache "+purpose+"' AND query NOT LIKE '%displayName()%'"))
	return count
}

func (w *world) write(name, content string) string {
	path := filepath.Join(w.TempDir(), name)
	w.must(os.WriteFile(path, []byte(content), 0o600))
	return path
}

// editCatalog makes later servers use the sample catalog with old texts replaced by new ones.
func (w *world) editCatalog(oldNew ...string) {
	w.catalog = w.write("catalog.yaml", strings.NewReplacer(oldNew...).Replace(string(sample.Catalog)))
}

// On a busy machine a healthy Redis can pass the default timeout, and a hit would
// fail open to a miss. So only the tests of outages and stampedes keep it.
const (
	patientWithRedis    = "--redis-timeout=20s"
	defaultRedisTimeout = "--redis-timeout=150ms"
)

// On a busy machine our small tables are also computed faster than their epochs are read,
// and requests would do without the cache. So only the test of that keeps the default.
const (
	patientWithEpochs    = "--epoch-patience=20s"
	defaultEpochPatience = "--epoch-patience=50ms"
)

func (w *world) flags() []string {
	return []string{
		"--auth=header", "--tenant-metrics", patientWithRedis, patientWithEpochs,
		"--catalog=" + w.catalog, "--clickhouse-url=clickhouse://" + w.clickhouse().Native + "/" + w.database,
	}
}

// run runs a command to its end.
func (w *world) run(arguments ...string) (output string, succeeded bool) {
	text, err := exec.CommandContext(w.Context(), binary, arguments...).CombinedOutput()
	return string(text), err == nil
}

func (w *world) miniredis() string { return "--redis-url=redis://" + miniredis.RunT(w.T).Addr() }

func (w *world) need(program string) {
	if _, err := exec.LookPath(program); err != nil {
		w.Skip("this test needs a real " + program + " on PATH")
	}
}

// realRedis is a redis-server process.
type realRedis struct {
	*child.Process
	client        *redis.Client
	address, flag string
}

func (w *world) redis(arguments ...string) *realRedis {
	return w.redisAt("redis-server", child.FreeAddress(), append([]string{"--save", ""}, arguments...)...)
}

func (w *world) redisAt(program, address string, arguments ...string) *realRedis {
	w.need(program)
	process, err := rig.Redis(w.Context(), program, w.TempDir(), address, arguments...)
	w.must(err)
	client := redis.NewClient(&redis.Options{Addr: address})
	w.Cleanup(func() { _ = client.Close(); process.Kill() })
	return &realRedis{process, client, address, "--redis-url=redis://" + address}
}

// eventually polls until ok, and fails after a long while.
func (w *world) eventually(what string, ok func() bool) {
	w.Helper()
	for deadline := time.Now().Add(45 * time.Second); !ok(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.Fatal("gave up waiting until " + what)
		}
	}
}

// server is a metricache process, asked as the sample's first tenant.
type server struct {
	*rig.Server
	*world
	headers []string
}

func (w *world) serve(flags ...string) *server {
	w.Helper()
	return w.adopt(rig.Serve(w.Context(), binary, append(w.flags(), flags...)...))
}

func (w *world) adopt(process *rig.Server, err error) *server {
	w.Helper()
	w.must(err)
	w.Cleanup(func() {
		process.Kill()
		if log := process.Output(); strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic") {
			w.Error("the server logged a race or a panic")
		}
		if w.Failed() {
			w.Logf("%s logged:\n%.4000s", process.URL, process.Output())
		}
	})
	return &server{process, w, []string{"X-Tenant-ID", sample.Tenant}}
}

// with returns the same server, asked with more headers.
func (s *server) with(headers ...string) *server {
	return &server{s.Server, s.world, append(s.headers[:len(s.headers):len(s.headers)], headers...)}
}

// try may be called from any goroutine.
func (s *server) try(body []byte) rig.Reply {
	reply, err := s.Post(s.Context(), body, s.headers...)
	if err != nil {
		s.Error(err)
	}
	return reply
}

// expect sends a request that must get a status, with each of the texts in its body.
func (s *server) expect(status int, body []byte, texts ...string) rig.Reply {
	s.Helper()
	reply := s.try(body)
	if reply.Status != status {
		s.Fatalf("status %d, want %d: %.600s\nrequest: %.600s", reply.Status, status, reply.Body, body)
	}
	s.contains(string(reply.Body), texts...)
	return reply
}

func (w *world) contains(text string, parts ...string) {
	w.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			w.Fatalf("%q is not in:\n%.3000s", part, text)
		}
	}
}

// truth is what a server without a cache answers now.
func (s *server) truth(body []byte) rig.Reply {
	if s.uncached == nil {
		s.uncached = s.serve()
	}
	return s.uncached.with(s.headers...).with(holdHeader, "").try(body)
}

// correct sends a request whose reply must equal the uncached one, byte for byte.
func (s *server) correct(body []byte) rig.Reply {
	s.Helper()
	reply := s.expect(http.StatusOK, body)
	if want := s.truth(body); !bytes.Equal(reply.Body, want.Body) {
		s.Fatalf("a %s differs from the uncached reply:\n got %.1500s\nwant %.1500s\nrequest: %.1500s", reply.Cache(), reply.Body, want.Body, body)
	}
	return reply
}

// ask is correct, and checks the Cache-Status too.
func (s *server) ask(cache string, body []byte) rig.Reply {
	s.Helper()
	reply := s.correct(body)
	if reply.Cache() != cache {
		s.Fatalf("Cache-Status is %q, want %q, for %.300s", reply.Cache(), cache, body)
	}
	return reply
}

// awaitHit repeats a request until it hits, for when a merge or a write-back may be under way.
func (s *server) awaitHit(body []byte) {
	s.Helper()
	s.eventually("the request hits", func() bool { return s.correct(body).Cache() == hit })
}

func (s *server) count(name string, labels ...string) int {
	value, err := s.Metric(s.Context(), name, labels...)
	s.must(err)
	return int(value)
}

// awaitWrites waits until so many pipelines have reached Redis.
func (s *server) awaitWrites(pipelines int) {
	s.Helper()
	s.eventually("the write-back is done", func() bool { return s.count("metricache_redis_duration_seconds_count", `"write"`) >= pipelines })
}

// commits asks for views of one metric in September.
func commits(first, last int, views ...string) []byte {
	return rig.Request(sample.People(first, last), september, rig.Metric("code.commits", views...))
}

// result is a reply, as far as tests look into it.
type result struct {
	Metrics []struct {
		Key   string `json:"metric_key"`
		Views []struct {
			Bucket string `json:"bucket"`
			Next   string `json:"next_cursor"`
			Values []row  `json:"values"`
			Series []row  `json:"series"`
		} `json:"views"`
	} `json:"metrics"`
}

type row struct {
	ID         string   `json:"entity_id"`
	Value      *float64 `json:"value"`
	Total      *float64 `json:"total"`
	Target     *float64 `json:"target_value"`
	Median     *float64 `json:"median"`
	N          int      `json:"n"`
	Rank       int      `json:"rank"`
	Dimensions []struct {
		Value string `json:"value"`
	} `json:"dimensions"`
	Points []struct {
		Start string   `json:"bucket_start"`
		Value *float64 `json:"value"`
	} `json:"points"`
	Bins []struct {
		Count int `json:"count"`
	} `json:"bins"`
	Quantiles []struct {
		Level float64  `json:"level"`
		Value *float64 `json:"value"`
	} `json:"quantiles"`
}

func (w *world) parse(reply rig.Reply) (r result) {
	w.Helper()
	w.must(json.Unmarshal(reply.Body, &r))
	return r
}

// canonical spells JSON with its members sorted.
func canonical(t *testing.T, body []byte) string {
	value := jsontext.Value(bytes.Clone(body))
	if err := value.Canonicalize(); err != nil {
		t.Fatalf("%v in %.300s", err, body)
	}
	return string(value)
}
