package test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/dev/sample"
	"github.com/metricache/metricache/internal/warm"
)

func (s *server) awaitMaintained(state string, count int) {
	s.Helper()
	s.eventually(fmt.Sprint(count, " populations are ", state), func() bool { return s.count("metricache_maintained_populations", state) == count })
}

func TestPopulationInUseIsRebuiltInTheBackground(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	s := w.serve(w.miniredis())
	s.ask(miss, rig.Request(sample.People(1, 1), october, rig.Metric("code.commits", rig.Peer))) // nobody asks for this again
	for person := 1; person <= 3; person++ {
		s.correct(commits(person, person, rig.Period, rig.Peer))
	}
	s.awaitMaintained("ready", 2)
	w.rebuild("code_observations")
	s.awaitMaintained("settling", 1)
	s.awaitMaintained("ready", 2)
	s.ask(hit, commits(20, 21, rig.Period, rig.Peer))
	if built := s.count(builds, `"period"`); built != 3 {
		t.Errorf("%d builds, want October's once and September's twice", built)
	}
}

func TestWindowsAreBuiltOnceForAllReplicasAndAgainBeforeTheTTL(t *testing.T) {
	t.Parallel()
	w := &world{T: t, database: "windows", catalog: catalogFile}
	// A zone in which it is about noon, so that no midnight falls into the test.
	zone := fmt.Sprintf("Etc/GMT%+d", time.Now().UTC().Hour()-12)
	location, err := time.LoadLocation(zone)
	w.must(err)
	w.must(sample.Load(t.Context(), clickhouse, w.database, 30, 20, time.Now()))
	redis := w.redis()
	flags := []string{redis.flag, "--ttl=20s", "--maintain=week", "--maintain-tenant=" + sample.Tenant, "--maintain-zone=" + zone}
	a, b := w.serve(flags...), w.serve(flags...)
	const populations = 17*2 + 1 // each metric's week and its twin, and the cohorts
	a.awaitMaintained("ready", populations)
	b.awaitMaintained("ready", populations)
	const statements = 5 * 2 // for two periods of three tables, the gauges and the counters
	w.must(redis.client.Set(t.Context(), "timer", 1, 22*time.Second).Err())
	w.eventually("the TTL has passed", func() bool { return redis.client.Exists(t.Context(), "timer").Val() == 0 })
	a.awaitMaintained("ready", populations)
	b.awaitMaintained("ready", populations)
	if queries := w.queries("%observations"); queries < 2*statements || queries >= 4*statements {
		t.Errorf("%d queries, where building all once takes %d", queries, statements)
	}
	for _, s := range []*server{a, b, w.serve(redis.flag)} {
		for _, period := range warm.Windows([]string{"week"}, time.Now().In(location)) {
			s.ask(hit, rig.Request(sample.People(1, 30), period.Span(), rig.Metric("code.review_hours", rig.Period, rig.Peer), rig.Metric("support.refunds", rig.Period)))
			s.ask(hit, rig.Request(nil, period.Span(), rig.Metric("builds.runs", rig.Period)))
		}
	}
	page, err := rig.Do(t.Context(), http.MethodGet, a.Admin, nil)
	w.must(err)
	w.contains(string(page.Body), "35 of 35")
}

func TestTableThatNeverSettlesIsNotChased(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	s := w.serve(w.miniredis())
	for person := 1; person <= 3; person++ {
		s.correct(commits(person, person, rig.Peer))
	}
	for range 7 { // a change between every two looks
		w.sql(insertCommits("code_observations", 1, "2026-09-10", 1))
		reads := s.count("metricache_epoch_read_duration_seconds_count")
		w.eventually("it looks again", func() bool { return s.count("metricache_epoch_read_duration_seconds_count") > reads })
	}
	if built := s.count(builds, `"period"`); built != 1 {
		t.Errorf("it was built %d times", built)
	}
}
