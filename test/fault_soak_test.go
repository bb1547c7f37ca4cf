package test

import (
	"encoding/json/v2"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/dev/sample"
	"github.com/metricache/metricache/internal/metric"
)

var (
	soakTime  = flag.Duration("soak", 12*time.Second, "how long each soak test runs at least")
	soakPause = flag.Duration("soak-pause", 0, "how long each client of the sidecar's soak rests after a request")
)

const soakPeople = 40

// soak is readers of a table in which every person's commits in each month add up to the number of changes so far.
type soak struct {
	*world
	metrics []string
	pause   time.Duration // of a client, after each request
	end     time.Time
	servers []*server
	// finished counts the changes that every reply must reflect.
	finished, requests atomic.Int64
	running            sync.WaitGroup
	stopped            atomic.Bool
}

// soakRows gives everyone so many more commits in each month.
func soakRows(table string, value int64) string {
	return fmt.Sprintf("INSERT INTO %s (tenant_id, source_key, entity_type, entity_id, metric_date, measure_key, value) "+
		"SELECT '%s', 'code', 'person', arrayJoin(['%s']), arrayJoin([toDate('2026-09-15'), toDate('2026-10-15')]), 'commits', %d",
		table, sample.Tenant, strings.Join(sample.People(1, soakPeople), "', '"), value)
}

// newSoak also gives the catalog code.viewed, which has the same numbers from a view of a view.
func (w *world) newSoak() *soak {
	w.sql("TRUNCATE code_observations", soakRows("code_observations", 0), "CREATE VIEW code_view AS SELECT * FROM code_observations",
		"CREATE VIEW viewed AS SELECT * REPLACE ('viewed' AS source_key) FROM code_view")
	w.editCatalog("\nmetrics:\n", "\nmetrics:\n  - {<<: *code, metric_key: code.viewed, source_key: viewed, computation: sum, inputs: [{measure_key: commits}]}\n",
		"\nsources:\n", "\nsources:\n  - source: {key: viewed, source_ref: viewed}\n")
	return &soak{world: w, metrics: []string{"code.commits", "code.viewed"}}
}

// start has so many clients read from the servers in turn, until stop.
func (s *soak) start(clients int, servers ...*server) {
	s.end = time.Now().Add(*soakTime)
	s.servers = servers
	s.Cleanup(s.stop)
	for client := range clients {
		s.running.Go(func() {
			for dice := rand.New(rand.NewPCG(4, uint64(client))); !s.stopped.Load() && !s.Failed(); {
				s.read(dice, servers[client%len(servers)])
				time.Sleep(s.pause)
			}
		})
	}
}

func (s *soak) stop() {
	s.stopped.Store(true)
	s.running.Wait()
}

// goesOn reports whether the time of -soak has not passed, or there have been too few changes. So a slow machine tests no less.
func (s *soak) goesOn(leastChanges int64) bool {
	return !s.Failed() && (time.Now().Before(s.end) || s.finished.Load() < leastChanges)
}

// awaitHits waits until each server has had so many more hits.
func (s *soak) awaitHits(count int) {
	for _, server := range s.servers {
		goal := server.hits() + count
		s.eventually("requests hit", func() bool { return server.hits() >= goal || s.Failed() })
	}
}

func (s *soak) read(dice *rand.Rand, from *server) {
	first := 7 + dice.IntN(soakPeople-12)
	least := float64(s.finished.Load())
	period := pick(dice, september, october, metric.Span{From: "2026-09-10", To: "2026-09-20"})
	views := rig.Metric(pick(dice, s.metrics...), pick(dice, rig.Period, rig.Peer, weekly))
	reply := from.try(rig.Request(sample.People(first, first+dice.IntN(5)), period, views))
	s.requests.Add(1)
	var got result
	if err := json.Unmarshal(reply.Body, &got); err != nil || reply.Status != http.StatusOK {
		s.Errorf("status %d: %s", reply.Status, reply.Body)
		return
	}
	var seen []float64
	for _, row := range slices.Concat(got.Metrics[0].Views[0].Values, got.Metrics[0].Views[0].Series) {
		for _, value := range []*float64{row.Value, row.Total, row.Target} {
			if value != nil {
				seen = append(seen, *value)
			}
		}
	}
	if len(seen) == 0 || slices.Min(seen) != slices.Max(seen) || seen[0] < least {
		s.Errorf("a %s is older than change %v, or mixes two: %s", reply.Cache(), least, reply.Body)
	}
}

func (s *server) hits() int { return s.count("metricache_request_duration_seconds_count", `"hit"`) }

func TestFaultSoak(t *testing.T) {
	const clients = 64
	w := newWorldOf(t, soakPeople, 1)
	soak := w.newSoak()
	redis := w.redis()
	link := w.link(redis.address)
	flags := []string{"--redis-url=redis://" + link.address, "--memory=8MiB", defaultRedisTimeout}
	replicas := []*server{w.serve(flags...), w.serve(flags...)}
	soak.start(clients, replicas...)
	soak.disturb(redis, link, soakRows, func(int64) {})
	// An idle connection keeps one goroutine; requests and fills must leave none.
	w.eventually("the goroutines are gone", func() bool { return replicas[0].count("go_goroutines") < clients+30 })
}

// disturb changes the table and troubles Redis until the soak ends, and then checks hits and memory.
// rows spells an insert, and also is called at each step.
func (s *soak) disturb(redis *realRedis, link *link, rows func(table string, value int64) string, also func(step int64)) {
	const troubles = 7 // steps, after which they repeat
	var heap []int
	for ticks := time.Tick(max(1200*time.Millisecond, *soakTime/360)); s.goesOn(troubles); {
		<-ticks
		next := s.finished.Load() + 1
		if next%2 == 0 {
			s.sql("CREATE TABLE aside AS code_observations", rows("aside", next), "EXCHANGE TABLES aside AND code_observations", "DROP TABLE aside")
		} else {
			s.sql(rows("code_observations", 1))
		}
		s.finished.Store(next)
		redis.Signal(map[bool]syscall.Signal{true: syscall.SIGSTOP, false: syscall.SIGCONT}[next%troubles == 2])
		link.cut.Store(next%troubles == 4)
		link.delay.Store(map[bool]int64{true: int64(100 * time.Millisecond)}[next%troubles == 6])
		also(next)
		heap = append(heap, s.servers[0].count("go_gc_heap_live_bytes")>>20)
	}
	redis.Signal(syscall.SIGCONT)
	s.awaitHits(1)
	s.stop()
	if s.Failed() {
		return
	}
	middle := slices.Max(heap[len(heap)/3 : 2*len(heap)/3])
	last := slices.Max(heap[2*len(heap)/3:])
	hits := s.servers[0].hits() + s.servers[1].hits()
	s.Logf("%d requests, %d hits, %d changes; live heap %d MiB in the middle third and %d MiB in the last; peak %d MiB; %d goroutines",
		s.requests.Load(), hits, s.finished.Load(), middle, last, s.servers[0].PeakMiB(), s.servers[0].count("go_goroutines"))
	if last > middle+16 {
		s.Error("the heap grows")
	}
}
