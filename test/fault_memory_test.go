package test

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/dev/sample"
	"github.com/metricache/metricache/internal/metric"
)

var (
	largestAtOnce = flag.Int("largest", 10, "how many requests of each costly kind are sent at once")
	cgroup        = flag.String("cgroup", "", "the folder of a cgroup with a limit of 512 MiB, for the servers that get those requests")
)

// serveCapped is serve in the cgroup, if there is one.
func (w *world) serveCapped(flags ...string) *server {
	if *cgroup == "" {
		return w.serve(flags...)
	}
	const enter = `echo $$ > "$0/cgroup.procs" && exec "$@"`
	arguments := []string{"-c", enter, *cgroup, binary, "serve", "--listen=127.0.0.1:0", "--admin-listen=127.0.0.1:0"}
	return w.adopt(rig.Launch(w.Context(), exec.Command("sh", slices.Concat(arguments, w.flags(), flags)...)))
}

// wideMetrics gives the catalog 50 metrics like one that is spelled here, and returns a selection of each.
func (w *world) wideMetrics(like string, views ...string) []string {
	var entries string
	var metrics []string
	for i := range 50 {
		entries += fmt.Sprintf("  - {%s, metric_key: wide.m%d, transform: {offset: 0.%d1}}\n", like, i, i)
		metrics = append(metrics, rig.Metric(fmt.Sprint("wide.m", i), views...))
	}
	w.editCatalog("\nmetrics:\n", "\nmetrics:\n"+entries)
	return metrics
}

// drain sends a request and throws the reply away. It returns the status and the size.
func (s *server) drain(body []byte) (status int, size int64) {
	request, err := http.NewRequestWithContext(s.Context(), http.MethodPost, s.URL+resultsCall, bytes.NewReader(body))
	s.must(err)
	request.Header = http.Header{"Content-Type": {"application/json"}, "X-Tenant-Id": {sample.Tenant}, "Accept-Encoding": {"identity"}}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		s.Error(err)
		return 0, 0
	}
	defer response.Body.Close()
	size, _ = io.Copy(io.Discard, response.Body)
	return response.StatusCode, size
}

// survive sends costly requests all at once, while another tenant asks for what is cached.
// Each must be answered, if only with a 503, and the server must stay within 512 MiB. It returns how many got a 200.
func (s *server) survive(request func(n int) []byte) int {
	s.Helper()
	bystander := s.with("X-Tenant-ID", sample.OtherTenant)
	known := rig.Request(sample.People(1, 2), october, rig.Metric("code.commits", rig.Period))
	bystander.awaitHit(known)

	var answered, largest atomic.Int64
	var running sync.WaitGroup
	for n := range *largestAtOnce {
		running.Go(func() {
			status, size := s.drain(request(n))
			if status == http.StatusOK {
				answered.Add(1)
				largest.Store(size)
			} else if status != http.StatusServiceUnavailable {
				s.Errorf("a costly request got %d", status)
			}
		})
	}
	ended := make(chan struct{})
	go func() { running.Wait(); close(ended) }()
	var waits []time.Duration
	for ticks := time.Tick(50 * time.Millisecond); ticks != nil; {
		reply := bystander.try(known)
		if reply.Status != http.StatusOK {
			s.Errorf("the other tenant got %d", reply.Status)
		}
		waits = append(waits, reply.Took)
		select {
		case <-ticks:
		case <-ended:
			ticks = nil
		}
	}
	slices.Sort(waits)
	s.Logf("%d of %d answered, with %d MiB; peak memory %d MiB; the other tenant's median %s, 99th percentile %s, slowest %s",
		answered.Load(), *largestAtOnce, largest.Load()>>20, s.PeakMiB(), waits[len(waits)/2], waits[len(waits)*99/100], slices.Max(waits))
	if answered.Load() == 0 || !racing && s.PeakMiB() > 512 {
		s.Fail()
	}
	return int(answered.Load())
}

func TestFaultLargestRequestsStayUnder512MiB(t *testing.T) {
	w := newWorldOf(t, 1000, 10)
	metrics := w.wideMetrics("<<: *support, computation: median, inputs: [{measure_key: reply_minutes}]",
		rig.Period, rig.Peer, `{"view":"timeseries"}`, `{"view":"breakdown","dimensions":["channel"]}`)
	// Every limit at once: 1,000 people, 50 metrics, 5,000 rows of timeseries each, and a body of 1 MiB.
	w.serveCapped(w.miniredis()).survive(func(n int) []byte {
		body := rig.Request(sample.People(1+n, 1000+n), metric.Span{From: "2026-10-28", To: "2026-10-31"}, metrics...)
		return append(body, bytes.Repeat([]byte(" "), 1<<20-len(body))...)
	})
}

// Nothing in these requests says how wide their replies are.
func TestFaultWideRepliesStayUnder512MiB(t *testing.T) {
	w := newWorldOf(t, 2, 10)
	w.sql(fmt.Sprintf("INSERT INTO build_observations SELECT '%[1]s', 'builds', 'tenant', '%[1]s', '2026-10-31', NULL, 'runs', number, NULL, "+
		"[('repository', concat('some-organization/some-project/repository-', toString(number)) AS name, name)] FROM numbers(4900)", sample.Tenant))
	metrics := w.wideMetrics("<<: *builds, computation: sum, inputs: [{measure_key: runs}]", byRepository)
	w.serveCapped(w.miniredis()).survive(func(n int) []byte {
		return rig.Request(nil, metric.Days(lastDay.AddDate(0, 0, -n), lastDay).Span(), metrics...)
	})
}

func TestFaultOversizedUpstreamRepliesArePassedThrough(t *testing.T) {
	w := newWorld(t)
	w.uncached = w.serve()
	service := w.front(w.uncached.URL)
	service.on("support.tickets", func(rw http.ResponseWriter, _ call, _ http.Handler) {
		for block, left := bytes.Repeat([]byte(" "), 1<<20), 70; left > 0; left-- {
			_, _ = rw.Write(block)
		}
	})
	s := w.serveCapped(append(w.onlyOnDemand(service), w.miniredis())...)
	answered := s.survive(func(n int) []byte {
		return rig.Request(sample.People(1+n, 1+n), september, rig.Metric("support.tickets", rig.Period))
	})
	if answered != *largestAtOnce {
		t.Error("we failed requests that the upstream answers")
	}
}

// stopReading sends a request many times over on each of some connections, and reads nothing.
func (s *server) stopReading(connections int, body []byte) {
	request := fmt.Sprintf("%sContent-Length: %d\r\n\r\n%s", strings.Replace(rawHead, "Connection: close\r\n", "", 1), len(body), body)
	for range connections {
		conn, err := net.Dial("tcp", strings.TrimPrefix(s.URL, "http://"))
		s.must(err)
		s.Cleanup(func() { _ = conn.Close() })
		s.must(conn.(*net.TCPConn).SetReadBuffer(4096))
		go func() { _, _ = io.WriteString(conn, strings.Repeat(request, 200)) }()
	}
}

func TestFaultStalledReadersAreCutOffAndHoldNobodyUp(t *testing.T) {
	w := newWorld(t)
	s := w.serveCapped(w.miniredis(), "--max-requests=2", "--read-timeout=3s")
	for _, people := range []int{20, 60} { // a reply that is sent in one write, and a larger one
		request := commits(1, people, `{"view":"timeseries"}`)
		s.awaitHit(request)
		s.stopReading(*largestAtOnce/2, request)
	}
	inFlight := func() int { return s.count("metricache_work_memory_bytes") }
	w.eventually("replies are stuck", func() bool { return inFlight() > 500<<10 })
	s.survive(func(n int) []byte { return commits(1, 1+n%50, rig.Period) })
	w.eventually("their memory is free again", func() bool { return inFlight() == 0 })
}

func TestFaultSlowUpstreamGetsAsManyRequestsAsInsightTakes(t *testing.T) {
	w := newWorld(t)
	s, service := w.sidecar()
	known := commits(1, 2, weekly)
	s.ask(miss, known)
	arrived, release := service.stall(resultsCall)
	defer release()
	for person := 1; person <= 300; person++ { // more than --max-requests
		s.start(commits(person, person, rig.Period))
	}
	w.eventually("64 are at the upstream", func() bool { return len(arrived) == 64 })
	s.ask(hit, known)
}
