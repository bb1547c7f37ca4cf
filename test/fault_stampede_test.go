package test

import (
	"bytes"
	"context"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/dev/sample"
)

// awaitWaiters waits until so many requests wait for a fill.
func (s *server) awaitWaiters(n int) {
	s.Helper()
	s.eventually("the requests wait for a fill", func() bool { return s.count("metricache_fill_waiters") == n })
}

// start sends a request in the background. hangUp abandons it.
func (s *server) start(body []byte) (reply chan rig.Reply, hangUp func()) {
	ctx, hangUp := context.WithCancel(s.Context())
	reply = make(chan rig.Reply, 1)
	go func() {
		got, _ := s.Post(ctx, body, s.headers...)
		reply <- got
	}()
	return reply, hangUp
}

func TestFaultStampedeOverTwoReplicasWhoseFirstCallerHangsUp(t *testing.T) {
	w := newWorld(t)
	redis := w.redis()
	front, flag := w.clickhouseFront()
	replicas := []*server{w.serve(redis.flag, flag, defaultRedisTimeout), w.serve(redis.flag, flag, defaultRedisTimeout)}
	request := rig.Request(sample.People(1, 40), september, rig.Metric("code.commits", rig.Period, rig.Peer, weekly), rig.Metric("support.tickets", rig.Period))
	want := replicas[0].truth(request).Body
	arrived, release := front.stall(dataQuery)
	first, hangUp := replicas[0].start(request)
	<-arrived
	var callers sync.WaitGroup
	for i := range 200 {
		callers.Go(func() {
			if reply := replicas[i%2].try(request); !bytes.Equal(reply.Body, want) {
				t.Errorf("status %d: %.200s", reply.Status, reply.Body)
			}
		})
	}
	replicas[0].awaitWaiters(101)
	replicas[1].awaitWaiters(100)
	hangUp()
	<-first
	replicas[0].awaitWaiters(100)
	release()
	callers.Wait()
	runs := map[string]int{}
	for _, c := range front.take("tenant_id") {
		runs[c.body]++
	}
	for sql, count := range runs {
		if count > len(replicas) { // the crowd can make Redis miss its timeout, and the lease is then lost
			t.Errorf("ran %d times: %s", count, sql)
		}
	}
	if len(runs) != 4 {
		t.Errorf("%d different queries, want everyone's commits, the cohorts, the timeseries and the tickets", len(runs))
	}
}

func TestFaultLeaseKeepsAFillToOneReplica(t *testing.T) {
	w := newWorld(t)
	redis := w.redis()
	front, flag := w.clickhouseFront()
	holder, waiter, request := w.serve(redis.flag, flag), w.serve(redis.flag, flag), commits(1, 5, rig.Period)
	arrived, release := front.stall(dataQuery)
	first, _ := holder.start(request)
	<-arrived
	second, _ := waiter.start(request)
	w.eventually("the other replica waits while the lease is renewed past its first term", func() bool {
		return waiter.count("metricache_fill_waiters") == 1 && holder.count("metricache_redis_duration_seconds_count", `"lease"`) > 4
	})
	release()
	if a, b := <-first, <-second; a.Cache() != miss || b.Cache() != hit || !bytes.Equal(a.Body, b.Body) || len(front.take(dataQuery)) != 1 {
		t.Errorf("the holder gave a %s, and the other a %s", a.Cache(), b.Cache())
	}
}

func TestFaultOverlappingRostersShareWork(t *testing.T) {
	w := newWorld(t)
	s, service := w.sidecar()
	arrived, release := service.stall(resultsCall)
	first, _ := s.start(commits(1, 30, rig.Period))
	<-arrived
	service.take("")
	second, _ := s.start(commits(21, 33, rig.Period))
	<-arrived
	release()
	if calls := service.take(resultsCall); calls[0].body != string(commits(31, 33, rig.Period)) {
		t.Errorf("the second roster asked for %s", calls[0].body)
	}
	if !bytes.Equal((<-first).Body, s.truth(commits(1, 30, rig.Period)).Body) || !bytes.Equal((<-second).Body, s.truth(commits(21, 33, rig.Period)).Body) {
		t.Error("a reply is wrong")
	}
}

func TestFaultOneCallersRefusalIsNotAnothers(t *testing.T) {
	w := newWorld(t)
	s, service := w.sidecar()
	release := make(chan struct{})
	service.on(resultsCall, func(rw http.ResponseWriter, c call, next http.Handler) {
		if c.Header.Get("Authorization") == "" {
			next.ServeHTTP(rw, c.Request)
			return
		}
		<-release
		rw.WriteHeader(http.StatusForbidden)
	})
	refused, _ := s.with("Authorization", "Bearer revoked").start(commits(1, 2, rig.Period))
	s.awaitWaiters(1)
	allowed, _ := s.start(commits(1, 2, rig.Period))
	s.awaitWaiters(2)
	close(release)
	if a, b := (<-refused).Status, (<-allowed).Status; a != http.StatusForbidden || b != http.StatusOK {
		t.Errorf("got %d and %d", a, b)
	}
}

// slowCommits makes every query for code metrics take a minute.
func (w *world) slowCommits() {
	w.editCatalog("source_ref: code_observations", `observation_sql: "SELECT * FROM code_observations WHERE (SELECT sum(sleepEachRow(0.05)) FROM numbers(1200) SETTINGS max_block_size = 1) = 0"`)
}

func TestFaultAbandonedWorkIsCancelledInClickHouse(t *testing.T) {
	w := newWorld(t)
	w.slowCommits()
	running := func(want string) func() bool {
		return func() bool {
			return w.sql("SELECT count() FROM system.processes WHERE current_database = currentDatabase() AND Settings['log_comment'] = 'metricache code'") == want
		}
	}
	for _, url := range []string{"clickhouse://" + clickhouse.Native, "http://" + clickhouse.HTTP} {
		_, hangUp := w.serve(w.miniredis(), "--clickhouse-url="+url+"/"+w.database, "--query-timeout=5m").start(commits(1, 1, rig.Period))
		w.eventually("the query runs", running("1"))
		hangUp()
		w.eventually("the query is gone", running("0"))
	}
}

func TestFaultReplicaDiesHoldingALease(t *testing.T) {
	w := newWorld(t)
	redis := w.redis()
	front, flag := w.clickhouseFront()
	doomed, survivor, request := w.serve(redis.flag, flag), w.serve(redis.flag), commits(1, 2, rig.Peer)
	arrived, _ := front.stall(dataQuery)
	doomed.start(request)
	<-arrived
	reply, _ := survivor.start(request)
	survivor.awaitWaiters(1)
	doomed.Kill()
	leases := redis.client.Keys(t.Context(), "*lease*").Val()
	if len(leases) != 1 || redis.client.PTTL(t.Context(), leases[0]).Val() > 1900*time.Millisecond {
		t.Errorf("want one lease that ends within 2 s, got %v", leases)
	}
	if got := <-reply; got.Cache() != miss || !bytes.Equal(got.Body, survivor.truth(request).Body) {
		t.Errorf("the survivor gave %+v", got)
	}
}
