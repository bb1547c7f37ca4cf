package test

import (
	"bytes"
	"encoding/json/v2"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"

	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/dev/sample"
)

const holdHeader = "X-Metricache-Hold"

func (w *world) holdsFlag() string { return "--hold-database=" + w.database + "_holds" }

func (w *world) clones() string {
	return w.sql("SELECT count() FROM system.tables WHERE database = '" + w.database + "_holds' AND comment LIKE 'metricache drops%'")
}

func (s *server) call(status int, method, path, body string) rig.Reply {
	s.Helper()
	reply, err := rig.Do(s.Context(), method, s.URL+path, []byte(body), s.headers...)
	if s.must(err); reply.Status != status {
		s.Fatalf("%s %s: status %d, want %d: %s", method, path, reply.Status, status, reply.Body)
	}
	return reply
}

func (s *server) hold(options string) string {
	s.Helper()
	var created struct {
		ID string `json:"id"`
	}
	s.must(json.Unmarshal(s.call(http.StatusCreated, http.MethodPost, "/v1/holds", options).Body, &created))
	return created.ID
}

func TestReportUnderAHoldSpansARebuildAndTwoReplicas(t *testing.T) {
	w := newWorld(t)
	redis := w.miniredis()
	replicas := []*server{w.serve(redis, w.holdsFlag()), w.serve(redis, w.holdsFlag(), "--clickhouse-url=http://"+clickhouse.HTTP+"/"+w.database), w.serve(w.holdsFlag())}
	dice := rand.New(rand.NewPCG(7, 7))
	var report, before [][]byte
	for range 50 {
		report = append(report, randomRequest(dice))
		before = append(before, replicas[0].truth(report[len(report)-1]).Body)
	}
	replicas[0].ask(miss, report[0])
	first, second := replicas[0].hold(""), replicas[1].hold(`{"max_lag": "1h"}`)
	if w.clones() != "5" {
		t.Errorf("two holds of one moment have %s clones of 5 tables", w.clones())
	}
	if got := replicas[0].with(holdHeader, first).expect(http.StatusOK, report[0]); got.Cache() != hit || got.Header.Get("X-Metricache-As-Of") == "" {
		t.Errorf("a hold does not share what was cached before it: %v", got.Header)
	}
	for i, request := range report {
		if i == 10 {
			w.rebuild("code_observations")
			w.sql("TRUNCATE support_observations", "DROP TABLE build_observations", "ALTER TABLE metric_entity_cohorts_current UPDATE cohort_id = 'all' WHERE 1")
			replicas[0].call(http.StatusNoContent, http.MethodDelete, "/v1/holds/"+second, "")
		}
		if got := replicas[i%3].with(holdHeader, first).expect(http.StatusOK, request); !bytes.Equal(got.Body, before[i]) {
			t.Fatalf("request %d differs under the hold:\n got %s\nwant %s", i, got.Body, before[i])
		}
		if i%5 == 0 {
			replicas[i%2].correct(request) // the present is not disturbed
		}
	}
	replicas[1].call(http.StatusOK, http.MethodPost, "/v1/holds/"+first+"/advance", "")
	replicas[0].with(holdHeader, first).correct(commits(1, 20, rig.Period, rig.Peer))
	replicas[1].call(http.StatusNoContent, http.MethodDelete, "/v1/holds/"+first, "")
	if replicas[0].with(holdHeader, first).expect(http.StatusNotFound, report[0], "hold_not_found"); w.clones() != "0" {
		t.Errorf("%s clones are left", w.clones())
	}
}

func TestHeldRowsSurviveMergesAndTTL(t *testing.T) {
	w := newWorldOf(t, 8, 62)
	w.sql("CREATE DATABASE holder", "CREATE TABLE next AS code_observations ENGINE = ReplacingMergeTree ORDER BY (entity_id, measure_key, metric_date) "+
		"TTL metric_date + INTERVAL 50 YEAR SETTINGS index_granularity = 1024, max_bytes_to_merge_at_max_space_in_pool = 1", "EXCHANGE TABLES next AND code_observations")
	for range 12 {
		w.sql("INSERT INTO code_observations SELECT * FROM next")
	}
	s := w.serve("--hold-database=holder", "--clickhouse-user=holder") // with only the grants that the manual names
	before, id := s.correct(commits(1, 2, rig.Period)), s.hold("")
	clone := w.sql("SELECT name FROM system.tables WHERE database = 'holder' AND create_table_query LIKE '%1024%'")
	w.sql("INSERT INTO code_observations SELECT * REPLACE (value + 1 AS value) FROM next", "OPTIMIZE TABLE code_observations FINAL",
		"OPTIMIZE TABLE holder."+clone)
	if held := s.with(holdHeader, id).expect(http.StatusOK, commits(1, 2, rig.Period)); !bytes.Equal(held.Body, before.Body) || bytes.Equal(held.Body, s.truth(commits(1, 2, rig.Period)).Body) {
		t.Errorf("before: %s\nheld: %s", before.Body, held.Body)
	}
	w.contains(w.sql("SHOW CREATE holder."+clone), "ENGINE = ReplacingMergeTree", "max_bytes_to_merge_at_max_space_in_pool = 0")
	s.call(http.StatusNoContent, http.MethodDelete, "/v1/holds/"+id, "")
}

func TestHoldsAreOwnedCappedAndNeverReadThePresent(t *testing.T) {
	w := newWorld(t)
	gateway := w.gateway()
	w.sql("RENAME TABLE support_observations TO base", "CREATE VIEW support_observations AS SELECT * FROM base")
	w.editCatalog("source_ref: build_observations", "observation_sql: SELECT * FROM build_observations")
	anyone, service := w.sidecar(append(gateway.Flags(), w.holdsFlag(), "--compute=warehouse", "--max-holds=2", "--hold-max-lag=2h")...)
	s, request := anyone.as(gateway, "manager"), commits(1, 2, rig.Period)
	anyone.call(http.StatusUnauthorized, http.MethodPost, "/v1/holds", "")
	for _, options := range []string{`{"max_lag":"3h"}`, `{"max_lag":"-1s"}`, `{"max_lag":60}`, `{"maxlag":"1h"}`} {
		s.call(http.StatusBadRequest, http.MethodPost, "/v1/holds", options)
	}
	id := s.hold("")
	held := s.with(holdHeader, id)
	held.ask(miss, request)
	for _, other := range []*server{anyone.as(gateway, "guest"), anyone.with("Authorization", gateway.Bearer(sample.OtherTenant, "manager", nil))} {
		other.with(holdHeader, id).expect(http.StatusNotFound, request)
		other.call(http.StatusNotFound, http.MethodPost, "/v1/holds/"+id+"/advance", "")
		other.call(http.StatusNotFound, http.MethodDelete, "/v1/holds/"+id, "")
	}
	s.with(holdHeader, "' OR 1 --").expect(http.StatusNotFound, request)
	service.take("")
	held.expect(http.StatusBadRequest, rig.Request(sample.People(1, 1), september, rig.Metric("support.tickets", rig.Period)), "NOT_HOLDABLE", "view")
	held.expect(http.StatusBadRequest, rig.Request(nil, september, rig.Metric("builds.runs", rig.Period)), "cannot be held")
	held.expect(http.StatusBadRequest, commits(1, 2, `{"view":"rollup"}`), "cannot be held")
	for _, flags := range [][]string{nil, {"--upstream-url=" + service.URL, "--cache=false"}} {
		w.serve(flags...).with(holdHeader, id).expect(http.StatusBadRequest, request, "--hold-database")
	}
	// Only the trial of our SQL for that metric went there.
	if calls := service.take(resultsCall); len(calls) != 1 || !strings.Contains(calls[0].body, "support.tickets") {
		t.Errorf("the upstream was asked under a hold: %v", calls)
	}
	gateway.Hide("manager", sample.Person(2))
	held.expect(http.StatusForbidden, request)
	s.hold("")
	s.call(http.StatusTooManyRequests, http.MethodPost, "/v1/holds", "")
}

func TestHoldNeverShowsWhatARowPolicyHides(t *testing.T) {
	w := &world{T: t, database: "policed", catalog: catalogFile}
	w.must(sample.Load(t.Context(), clickhouse, w.database, 3, 62, lastDay))
	w.sql("TRUNCATE build_observations")
	front, flag := w.clickhouseFront()
	s := w.serve(w.miniredis(), w.holdsFlag(), flag, "--clickhouse-user=filtered")
	for _, meanwhile := range []string{"SELECT 1", "INSERT INTO code_observations (value) SELECT 9 FROM numbers(10000)", "TRUNCATE code_observations"} {
		front.on("CLONE AS `policed`.`code_observations`", rewrite(func(_ call, body string) string { w.sql(meanwhile); return body }))
		held := s.with(holdHeader, s.hold(""))
		held.expect(http.StatusBadRequest, commits(1, 1, rig.Period), "row policy")
		held.correct(rig.Request(sample.People(1, 1), september, rig.Metric("support.tickets", rig.Period)))
		held.correct(rig.Request(nil, september, rig.Metric("builds.runs", rig.Period)))
	}
}

func TestLaggingHoldAdvancesByItselfAndSaysSo(t *testing.T) {
	w := newWorld(t)
	s, request := w.serve(w.miniredis(), w.holdsFlag()), commits(1, 2, rig.Period)
	held := s.with(holdHeader, s.hold(`{"max_lag":"1500ms"}`))
	old := held.correct(request)
	w.rebuild("code_observations")
	w.eventually("the hold advances", func() bool {
		reply := held.expect(http.StatusOK, request)
		return !bytes.Equal(reply.Body, old.Body) && reply.Header.Get("X-Metricache-As-Of") != old.Header.Get("X-Metricache-As-Of")
	})
	held.correct(request)
}

func TestFaultCrashLeavesNoCloneAndDropsNothingElse(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	holds := w.database + "_holds"
	w.sql("CREATE DATABASE "+holds, "CREATE TABLE "+holds+".metricache_clone_of_a_person AS code_observations", "CREATE TABLE "+holds+".theirs AS code_observations")
	front, flag := w.clickhouseFront()
	s := w.serve(w.holdsFlag(), flag, "--hold-idle=2s")
	id := s.hold("")
	// It dies halfway through a second hold, whose clones no hold will ever name.
	w.rebuild("build_observations")
	w.rebuild("support_observations")
	arrived, _ := front.stall("CLONE AS `" + w.database + "`.`support_observations`")
	go rig.Do(t.Context(), http.MethodPost, s.URL+"/v1/holds", nil, s.headers...) //nolint:errcheck // it gets no reply
	<-arrived
	if s.Kill(); w.clones() != "6" {
		t.Fatalf("%s clones at the crash", w.clones())
	}
	restarted := w.serve(w.holdsFlag())
	w.eventually("no clone is left", func() bool { return w.clones() == "0" })
	restarted.with(holdHeader, id).expect(http.StatusNotFound, commits(1, 1, rig.Period))
	w.contains(w.sql("SHOW TABLES FROM "+holds), "metricache_clone_of_a_person", "theirs")
}
