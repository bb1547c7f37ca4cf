package test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/dev/sample"
)

const builds = "metricache_population_builds_total"

func TestOnePeerQueryServesEveryoneOnEveryReplica(t *testing.T) {
	for _, peers := range []string{"--peers=cohort", "--peers=tenant"} {
		w := newWorldOf(t, 400, 62)
		w.sql("ALTER TABLE metric_entity_cohorts_current UPDATE cohort_id = 'large' WHERE right(entity_id, 3) > '100' SETTINGS mutations_sync = 1")
		w.uncached = w.serve(peers)
		redis := w.miniredis()
		first, second := w.serve(redis, peers), w.serve(redis, peers)
		first.ask(miss, commits(1, 1, rig.Period, rig.Peer))
		first.awaitWrites(1)
		for _, person := range []int{2, 3, 4, 6, 200, 300, 9999} {
			for _, s := range []*server{first, second} {
				if body := string(s.ask(hit, commits(person, person, rig.Peer, rig.Period)).Body); strings.Count(body, "5a3b1e00") != strings.Count(body, sample.Person(person)) {
					t.Errorf("someone else's id left the process: %s", body)
				}
			}
		}
		if built, read := first.count(builds, `"period"`)+second.count(builds), second.count("metricache_population_readouts_total"); built != 1 || read != 14 {
			t.Errorf("%d builds and %d readouts", built, read)
		}
	}
}

// visitUntilHit asks for one new person after another until one is a hit, and returns that one.
func (s *server) visitUntilHit(first int, request func(person int) []byte) int {
	s.Helper()
	person := first - 1
	s.eventually("a first visit hits", func() bool {
		person++
		return s.correct(request(person)).Cache() == hit
	})
	return person
}

func TestPopularViewBecomesAPopulation(t *testing.T) {
	w := newWorld(t)
	s := w.serve(w.miniredis())
	request := func(person int) []byte {
		return rig.Request(sample.People(person, person), september, rig.Metric("code.review_hours", rig.Period, weekly, byRepository, rig.Histogram))
	}
	for person := 1; person <= 4; person++ {
		s.ask(miss, request(person))
	}
	if built := s.count(builds); built != 0 {
		t.Fatalf("%d populations were built before they could pay", built)
	}
	for person := s.visitUntilHit(5, request); person <= 30; person++ {
		s.ask(hit, request(person))
	}
	s.ask(hit, request(6))
	s.ask(hit, rig.Request(sample.People(1, 60), september, rig.Metric("code.review_hours", weekly, byRepository, rig.Histogram)))
}

func TestPopulationPastTheMemoryBudgetLeavesFragments(t *testing.T) {
	w := newWorldOf(t, 400, 62)
	s := w.serve(w.miniredis(), "--memory=100KiB")
	for person := 11; person <= 13; person++ {
		s.correct(commits(person, person, rig.Period, rig.Peer))
		s.ask(hit, commits(person, person, rig.Period, rig.Peer))
	}
	if s.ask(partial, commits(13, 14, rig.Peer)); s.count(builds, `"period"`) != 1 {
		t.Errorf("a population that does not fit was tried %d times", s.count(builds, `"period"`))
	}
}

func TestMaxStalenessIsAHardBound(t *testing.T) {
	w := newWorld(t)
	front, flag := w.clickhouseFront()
	s, request := w.serve(w.miniredis(), flag, "--max-staleness=1s"), commits(1, 2, rig.Period)
	old := s.ask(miss, request)
	s.ask(hit, request)
	reads, fetches := s.count("metricache_epoch_read_duration_seconds_count"), s.count("metricache_redis_duration_seconds_count", `"read"`)
	for range 50 {
		s.expect(http.StatusOK, request)
	}
	if s.count("metricache_epoch_read_duration_seconds_count") > reads+20 || s.count("metricache_redis_duration_seconds_count", `"read"`) > fetches {
		t.Error("hits made network calls")
	}
	w.rebuild("code_observations")
	w.eventually("the rebuild shows", func() bool { return !bytes.Equal(s.try(request).Body, old.Body) })
	s.awaitHit(request)
	front.on(epochQuery, answer(http.StatusInternalServerError, "down"))
	w.eventually("old epochs are given up", func() bool { return s.correct(request).Cache() == bypass+"epoch_unavailable" })
}

func TestCompressionForThoseWhoAsk(t *testing.T) {
	w := newWorld(t)
	s, request := w.serve(w.miniredis()), commits(1, 40, rig.Period, rig.Peer)
	for round := range 3 { // computed, remembered, and computed anew
		if round == 2 {
			w.rebuild("code_observations")
		}
		for accept, want := range map[string]string{"gzip, deflate, br, zstd": "zstd", "GZIP": "gzip", "zstd;q=0.1, gzip": "gzip", "gzip;q=0": "", "br": ""} {
			reply := s.with("Accept-Encoding", accept).expect(http.StatusOK, request)
			var body io.Reader = bytes.NewReader(reply.Body)
			var err error
			switch reply.Header.Get("Content-Encoding") {
			case "gzip":
				body, err = gzip.NewReader(body)
			case "zstd":
				body, err = zstd.NewReader(body, zstd.WithDecoderConcurrency(1))
			}
			w.must(err)
			if plain, _ := io.ReadAll(body); reply.Header.Get("Content-Encoding") != want || !bytes.Equal(plain, s.truth(request).Body) {
				t.Errorf("for %q: coding %q, body %.80q", accept, reply.Header.Get("Content-Encoding"), plain)
			}
		}
	}
}

func TestPopulationPastTheQueryLimitsFailsNoRequest(t *testing.T) {
	w := newWorld(t)
	w.sql(fmt.Sprintf("INSERT INTO sandbox_observations SELECT '%s', 'sandbox', 'person', %s, '2026-10-31', "+
		"toDateTime('2026-10-31', 'UTC') + number %% 10000, 'requests', number, NULL, [] FROM numbers(1500000)", sample.Tenant, personSQL("100 + intDiv(number, 10000)")))
	s := w.serve(w.miniredis(), "--query-memory=40MiB")
	for person := 1; person <= 10; person++ {
		request := rig.Request(sample.People(person, person), lastDayOnly, rig.Metric("sandbox.requests", rig.Period))
		s.ask(miss, request)
		s.ask(hit, request)
	}
	if tried := s.count(builds); tried != 1 {
		t.Errorf("the population was tried %d times", tried)
	}
	s.expect(http.StatusInternalServerError, rig.Request(sample.People(1, 1), lastDayOnly, rig.Metric("sandbox.requests", rig.Peer)), "--query-memory")
}

func TestPopulationPastClickHousesOwnLimitsFailsNoRequest(t *testing.T) {
	w := newWorld(t)
	for _, limit := range []string{"max_result_rows=100", "max_rows_to_group_by=20&group_by_overflow_mode=any"} {
		s := w.serve(w.miniredis(), "--clickhouse-url=clickhouse://"+clickhouse.Native+"/"+w.database+"?max_block_size=100&"+limit)
		for person := 1; person <= 15; person++ {
			s.ask(miss, commits(person, person, `{"view":"timeseries","bucket":"week"}`))
		}
		if tried := s.count(builds); tried != 1 {
			t.Errorf("with %s, the population was tried %d times", limit, tried)
		}
	}
}
