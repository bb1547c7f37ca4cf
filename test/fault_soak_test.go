package test

import (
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

	"github.com/go-json-experiment/json"

	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/dev/sample"
	"github.com/metricache/metricache/internal/metric"
)

var soakTime = flag.Duration("soak", 12*time.Second, "how long the soak test runs")

// In the soak, every person's commits in each month add up to the number of changes so far.
func TestFaultSoak(t *testing.T) {
	const clients, people = 64, 40
	w := newWorldOf(t, people, 1)
	rows := func(table string, value int64) string {
		return fmt.Sprintf("INSERT INTO %s (tenant_id, source_key, entity_type, entity_id, metric_date, measure_key, value) "+
			"SELECT '%s', 'code', 'person', arrayJoin(['%s']), arrayJoin([toDate('2026-09-15'), toDate('2026-10-15')]), 'commits', %d",
			table, sample.Tenant, strings.Join(sample.People(1, people), "', '"), value)
	}
	w.sql("TRUNCATE code_observations", rows("code_observations", 0), "CREATE VIEW code_view AS SELECT * FROM code_observations")
	w.editCatalog("\nmetrics:\n", "\nmetrics:\n  - {<<: *code, metric_key: code.viewed, source_key: viewed, computation: sum, inputs: [{measure_key: commits}]}\n",
		"\nsources:\n", "\nsources:\n  - source: {key: viewed, source_ref: viewed}\n")
	w.sql("CREATE VIEW viewed AS SELECT * REPLACE ('viewed' AS source_key) FROM code_view")
	redis := w.redis()
	link := w.link(redis.address)
	flags := []string{"--redis-url=redis://" + link.address, "--memory=8MiB", defaultRedisTimeout}
	replicas := []*server{w.serve(flags...), w.serve(flags...)}

	var finished, requests, hits atomic.Int64
	var running sync.WaitGroup
	end := time.Now().Add(*soakTime)
	for client := range clients {
		running.Go(func() {
			for dice := rand.New(rand.NewPCG(4, uint64(client))); time.Now().Before(end) && !t.Failed(); {
				first, least := 7+dice.IntN(people-12), float64(finished.Load())
				reply := replicas[client%2].try(rig.Request(sample.People(first, first+dice.IntN(5)), pick(dice, september, october, metric.Span{From: "2026-09-10", To: "2026-09-20"}),
					rig.Metric(pick(dice, "code.commits", "code.viewed"), pick(dice, rig.Period, rig.Peer, weekly))))
				var got result
				if err := json.Unmarshal(reply.Body, &got); err != nil || reply.Status != http.StatusOK {
					t.Errorf("status %d: %s", reply.Status, reply.Body)
					return
				}
				seen := map[float64]bool{}
				for _, row := range slices.Concat(got.Metrics[0].Views[0].Values, got.Metrics[0].Views[0].Series) {
					for _, value := range []*float64{row.Value, row.Total, row.Target} {
						if value != nil {
							seen[*value] = *value >= least
						}
					}
				}
				for _, fresh := range seen {
					if !fresh {
						clear(seen)
					}
				}
				if requests.Add(1); len(seen) != 1 {
					t.Errorf("a %s is older than change %v, or mixes two: %s", reply.Cache(), least, reply.Body)
				} else if reply.Cache() == hit {
					hits.Add(1)
				}
			}
		})
	}
	var heap []int
	for step := range time.Tick(2 * time.Second) {
		if step.After(end) {
			break
		}
		next := finished.Load() + 1
		if next%2 == 0 {
			w.sql("CREATE TABLE aside AS code_observations", rows("aside", next), "EXCHANGE TABLES aside AND code_observations", "DROP TABLE aside")
		} else {
			w.sql(rows("code_observations", 1))
		}
		finished.Store(next)
		redis.Signal(map[bool]syscall.Signal{true: syscall.SIGSTOP, false: syscall.SIGCONT}[next%7 == 2])
		link.cut.Store(next%7 == 4)
		link.delay.Store(map[bool]int64{true: int64(100 * time.Millisecond)}[next%7 == 6])
		heap = append(heap, replicas[0].count("go_gc_heap_live_bytes")>>20)
	}
	running.Wait()
	redis.Signal(syscall.SIGCONT)
	// An idle connection keeps one goroutine; requests and fills must leave none.
	w.eventually("the goroutines are gone", func() bool { return replicas[0].count("go_goroutines") < clients+30 })
	middle, last := slices.Max(heap[len(heap)/3:2*len(heap)/3]), slices.Max(heap[2*len(heap)/3:])
	t.Logf("%d requests, %d hits, %d changes; live heap %d MiB in the middle third and %d MiB in the last; %d goroutines",
		requests.Load(), hits.Load(), finished.Load(), middle, last, replicas[0].count("go_goroutines"))
	if hits.Load() == 0 || last > middle+16 {
		t.Fail()
	}
}
