package test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/dev/sample"
	"github.com/metricache/metricache/internal/flow"
)

// changeDuringEveryCall has a table change while the service answers each request.
func (w *world) changeDuringEveryCall(service *front) {
	service.on(resultsCall, rewrite(func(_ call, body string) string {
		w.sql(insertCommits("code_observations", 59, "2026-09-10", 1))
		return body
	}))
}

func TestTableThatKeepsChangingIsComputedOnce(t *testing.T) {
	w := newWorld(t)
	s, service := w.sidecar()
	request := rig.Request(sample.People(1, 5), september, rig.Metric("code.commits", rig.Period), rig.Metric("support.tickets", rig.Period))
	s.awaitHit(request)
	w.changeDuringEveryCall(service)
	w.sql(insertCommits("code_observations", 1, "2026-09-10", 1))
	service.take("")
	const requests = 20
	for range requests {
		s.correct(request)
	}
	if calls := len(service.take(resultsCall)); calls > requests*5/4 {
		t.Errorf("%d requests cost %d calls", requests, calls)
	}
	service.on(resultsCall, nil)
	s.awaitHit(request)
}

func TestTableThatKeepsChangingGivesHitsUnderMaxStaleness(t *testing.T) {
	w := newWorld(t)
	s, service := w.sidecar("--max-staleness=30s")
	w.changeDuringEveryCall(service)
	request := commits(1, 5, rig.Period)
	for try := 0; s.correct(request).Cache() != hit; try++ {
		if try == 6 {
			t.Fatal("there is no hit")
		}
	}
	// An old row never stands beside a new one, and a refresh finds nothing wrong.
	w.sql(insertCommits("code_observations", 1, "2026-09-10", 1000))
	s.ask(miss, commits(1, 6, rig.Period))
	s.with("Cache-Control", "no-cache").correct(request)
	s.ask(hit, request)
	if strings.Contains(s.Output(), "differed") {
		t.Error("the refresh dropped the metric")
	}
}

func TestViewOverADatedTableKeepsItsOtherMonths(t *testing.T) {
	w := newWorld(t)
	for view, status := range map[string]string{
		"SELECT * FROM code_observations WHERE value > 1":                                                hit,
		"SELECT * REPLACE (metric_date - 30 AS metric_date) FROM code_observations":                      miss,
		"SELECT * FROM code_observations WHERE value < (SELECT max(value) FROM code_observations)":       miss,
		"SELECT * REPLACE (max(value) OVER (PARTITION BY entity_id) AS value) FROM code_observations":    miss,
		"SELECT * FROM code_observations ORDER BY metric_date DESC, entity_id, measure_key LIMIT 100000": miss,
	} {
		t.Log(view)
		w.sql("SYSTEM STOP MERGES code_observations", "CREATE OR REPLACE VIEW viewed AS "+view)
		w.editCatalog("source_ref: code_observations", "source_ref: viewed")
		w.uncached = nil
		s, request := w.serve(w.miniredis()), commits(1, 2, rig.Period)
		s.ask(miss, request)
		w.sql(insertCommits("code_observations", 1, "2026-10-10", 1000))
		s.ask(status, request)
		w.sql(insertCommits("code_observations", 1, "2026-09-10", 5))
		s.ask(miss, request)
	}
}

func TestEpochsThatAreSlowerThanComputingAreNotWaitedFor(t *testing.T) {
	w := newWorld(t)
	front, flag := w.clickhouseFront()
	s, request := w.serve(w.miniredis(), flag, defaultEpochPatience), commits(1, 2, rig.Period)
	s.ask(miss, request)
	front.on(epochQuery, func(rw http.ResponseWriter, c call, next http.Handler) {
		flow.Sleep(c.Context(), 700*time.Millisecond)
		next.ServeHTTP(rw, c.Request)
	})
	person := 2
	w.eventually("a request does without them", func() bool {
		person++
		return s.correct(commits(person, person+1, rig.Period)).Cache() == bypass+"epoch_unavailable"
	})
	front.on(epochQuery, nil)
	s.awaitHit(request)
}

func TestSupersededEntriesMakeRoomInRedis(t *testing.T) {
	w := newWorld(t)
	redis := w.redis()
	flags := []string{redis.flag, redisOnly, "--redis-budget=1MiB"}
	a, b := w.serve(flags...), w.serve(flags...)
	w.eventually("the budget is full, and is swept", func() bool {
		w.sql(insertCommits("code_observations", 1, "2026-09-10", 1))
		a.expect(http.StatusOK, commits(1, 1000, rig.Period))
		return a.count("metricache_swept_entries_total") > 0
	})
	shared := rig.Request(sample.People(1, 500), september, rig.Metric("support.tickets", rig.Period))
	a.awaitHit(shared)
	b.ask(hit, shared)

	used := func() (bytes int) {
		for _, key := range redis.client.Keys(t.Context(), "metricache:*").Val() {
			bytes += int(redis.client.MemoryUsage(t.Context(), key).Val())
		}
		return bytes
	}
	if used() > 1<<20 {
		t.Errorf("Redis holds %d bytes of ours", used())
	}
	w.run("purge", redis.flag)
	// This takes most of the budget, so it fits only if the purge gave that back.
	a.awaitHit(rig.Request(sample.People(1, 1000), october, rig.Metric("code.commits", rig.Period), rig.Metric("code.reviews", rig.Period)))
}
