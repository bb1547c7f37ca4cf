package test

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/metricache/metricache/internal/dev/embedded"
	"github.com/metricache/metricache/internal/dev/insight"
	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/dev/sample"
	"github.com/metricache/metricache/internal/metric"
)

const clusterFlag = "--clickhouse-cluster=" + embedded.ClusterName

// onEach runs statements in each world.
func onEach(worlds []*world, statements ...string) {
	for _, w := range worlds {
		w.sql(statements...)
	}
}

// manyPeriods returns requests for one person that share no fragment.
func manyPeriods() (requests [][]byte) {
	for first := 1; first <= 9; first++ {
		for last := 21; last <= 24; last++ {
			period := metric.Span{From: fmt.Sprint("2026-09-0", first), To: fmt.Sprint("2026-09-", last)}
			requests = append(requests, rig.Request(sample.People(1, 1), period, rig.Metric("code.commits", rig.Period)))
		}
	}
	return requests
}

// askTogether sends requests from several clients, so that they take several connections.
func (s *server) askTogether(requests [][]byte) {
	var clients sync.WaitGroup
	for some := range slices.Chunk(requests, len(requests)/4) {
		clients.Go(func() {
			for _, request := range some {
				s.try(request)
			}
		})
	}
	clients.Wait()
}

func TestReplicas(t *testing.T) {
	// With one thread, the same inserts give the same parts.
	users := setTo("profiles", setTo("default", setTo("max_threads", "1"))) + setTo("users", setTo("default", "<password/><profile>default</profile>"))
	servers := startPair(t, embedded.Setup{Users: setTo("clickhouse", users)}, asReplicas)
	worlds := worldsOn(t, 12, servers...)
	onEach(worlds, "CREATE TABLE same UUID '11111111-1111-4111-8111-111111111111' AS code_observations",
		"INSERT INTO same SELECT * FROM code_observations ORDER BY metric_date, tenant_id, entity_id, measure_key, value, dimensions",
		"EXCHANGE TABLES same AND code_observations", "SYSTEM STOP MERGES")
	ahead, behind := worlds[0], worlds[1]
	balanced := "--clickhouse-url=clickhouse://" + ahead.balancer(servers[0].Native, servers[1].Native) + "/sample"
	write := insertCommits("code_observations", 1, "2026-09-10", 7)

	t.Run("a statement proves its epoch on servers that nobody has named", func(t *testing.T) {
		s := ahead.in(t).serve("--redis-url=memory", balanced)
		ahead.sql(write)
		s.askTogether(slices.Repeat(manyPeriods(), 2))
		behind.sql(write)
		for _, request := range manyPeriods() {
			s.correct(request)
		}
		s.awaitHit(manyPeriods()[0])
	})

	t.Run("the upstream's rows count only while all agree", func(t *testing.T) {
		w := ahead.in(t)
		lagging := w.front(behind.in(t).serve().URL)
		s := w.serve(append(w.onlyOnDemand(lagging), "--redis-url=memory", clusterFlag)...)
		otherMonth := rig.Request(sample.People(1, 1), october, rig.Metric("code.commits", rig.Period))
		s.awaitHit(otherMonth)
		s.awaitHit(commits(1, 1, rig.Period))
		ahead.sql(write)
		if status := s.try(commits(1, 1, rig.Period)).Cache(); status != bypass+"uncacheable" {
			t.Errorf("while one lags, a request is a %s", status)
		}
		s.ask(hit, otherMonth)
		output, _ := w.doctor(clusterFlag)
		w.contains(output, "cluster main has", "its replicas hold different parts")
		behind.sql(write)
		s.awaitHit(commits(1, 1, rig.Period))
	})

	t.Run("they share entries, whichever is reached", func(t *testing.T) {
		redis := ahead.in(t).miniredis()
		request := rig.Request(sample.People(1, 2), september, rig.Metric("support.tickets", rig.Period))
		first := ahead.in(t).serve(redis, clusterFlag)
		first.ask(miss, request)
		first.awaitWrites(1)
		second := behind.in(t).serve(redis, clusterFlag, "--hold-database=holds")
		second.ask(hit, request)
		second.contains(string(second.call(http.StatusBadRequest, http.MethodPost, "/v1/holds", "{}").Body), "several servers")
	})

	t.Run("the query log of each is read", func(t *testing.T) {
		for _, w := range worlds {
			w.must(sample.Load(t.Context(), w.own, "later", 12, 75, lastDay))
			w.must(insight.Reshape(t.Context(), w.own, "later", 12))
		}
		later := (&world{T: t, own: servers[1], database: "later"}).withStandIn()
		s := later.sidecar("--clickhouse-url=http://"+servers[0].HTTP+"/later", clusterFlag)
		later.eventually("what the other replica has logged is learned", func() bool {
			onEach(worlds, "SYSTEM FLUSH LOGS")
			return s.same(s.lead, commits(1, 2, rig.Period)).Cache() == hit
		})
	})

	t.Run("nothing is cached while one is out of sight", func(t *testing.T) {
		w := ahead.in(t)
		s := w.serve("--redis-url=memory", clusterFlag)
		s.awaitHit(commits(1, 1, rig.Period))
		servers[1].Kill()
		w.neverCached(s, "code_observations", "cannot see all of its replicas")
	})
}

func TestShards(t *testing.T) {
	servers := startPair(t, embedded.Setup{}, asShards)
	worlds := worldsOn(t, 30, servers...)
	w := worlds[0]
	want := w.serve().repliesTo(everyView())
	w.must(embedded.Distribute(t.Context(), w.database, servers...))

	s := w.serve("--redis-url=memory", "--hold-database=holds")
	s.answersEveryView(want)
	w.contains(string(s.call(http.StatusBadRequest, http.MethodPost, "/v1/holds", "{}").Body), "several servers")
	if output, _ := w.doctor(); strings.Contains(output, "FAIL") {
		t.Errorf("doctor said: %s", output)
	}

	otherMonth := rig.Request(sample.People(1, 1), october, rig.Metric("code.commits", rig.Period))
	s.awaitHit(otherMonth)
	for _, shard := range worlds {
		s.awaitHit(commits(1, 1, rig.Period))
		old := s.correct(commits(1, 1, rig.Period))
		shard.sql(insertCommits("code_observations_local", 1, "2026-09-10", 7))
		if bytes.Equal(s.correct(commits(1, 1, rig.Period)).Body, old.Body) {
			t.Error("a write to one shard did not show")
		}
	}
	s.ask(hit, otherMonth)
}
