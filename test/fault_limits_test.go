package test

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/metricache/metricache/internal/dev/child"
	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/dev/sample"
	"github.com/metricache/metricache/internal/metric"
)

// raw writes text to the API port and returns all that comes back before the server closes the connection.
func (s *server) raw(text string) string {
	conn, err := net.Dial("tcp", strings.TrimPrefix(s.URL, "http://"))
	s.must(err)
	defer conn.Close()
	s.must(conn.SetDeadline(time.Now().Add(time.Minute)))
	go func() { _, _ = io.WriteString(conn, text) }()
	reply, err := io.ReadAll(conn)
	if len(reply) == 0 {
		s.must(err)
	}
	return string(reply)
}

const rawHead = "POST /v1/metric-results HTTP/1.1\r\nHost: x\r\nConnection: close\r\nContent-Type: application/json\r\nX-Tenant-ID: " + sample.Tenant + "\r\n"

func chunked(body string) string {
	return fmt.Sprintf("%sTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", rawHead, len(body), body)
}

func TestFaultEachRefusalNamesItsLimit(t *testing.T) {
	w := newWorld(t)
	w.slowCommits()
	s := w.serve(w.miniredis(), "--read-timeout=300ms", "--query-timeout=1s")
	tickets := string(rig.Request(sample.People(1, 1), september, rig.Metric("support.tickets", rig.Period)))
	largest := tickets + strings.Repeat(" ", 1<<20-len(tickets))
	s.expect(http.StatusOK, []byte(largest))
	w.contains(s.raw(chunked(largest)), "200 OK")
	w.contains(s.raw(chunked(largest+" ")), "413", "1 MiB")
	w.contains(s.raw(rawHead+"Content-Length: 1048577\r\n\r\n"), "413", "1 MiB")
	w.contains(s.raw(rawHead+"Content-Length: 100\r\n\r\n{"), "408", "--read-timeout")
	w.contains(s.raw("POST /v1/metric-results HTTP/1.1\r\nHost: x\r\nContent-Length: 100\r\n\r\n{"), "401")
	proxy := w.serve("--upstream-url="+w.front(s.URL).URL, "--read-timeout=300ms")
	w.contains(proxy.raw("PUT /other HTTP/1.1\r\nHost: x\r\nContent-Length: 100\r\n\r\n{"), "502")
	if reply := s.raw(rawHead); reply != "" {
		t.Errorf("unfinished headers got %s", reply)
	}
	s.expect(http.StatusBadRequest, bytes.Repeat([]byte("["), 100_000), "64 levels")
	s.expect(http.StatusInternalServerError, commits(1, 1, rig.Period), "--query-timeout")

	w.editCatalog("source_ref: code_observations", `observation_sql: "SELECT * FROM code_observations WHERE (SELECT uniqExact(number) FROM numbers(50000000)) > 0"`)
	w.serve("--query-memory=20MiB").expect(http.StatusInternalServerError, commits(1, 1, rig.Period), "--query-memory")
}

func TestFaultOverloadIs503AndOneTenantCannotTakeEveryQuery(t *testing.T) {
	w := newWorld(t)
	front, flag := w.clickhouseFront()
	s := w.serve(w.miniredis(), flag, "--max-queries=4", "--max-requests=8", "--max-waiting=0")
	arrived, release := front.stall("code_observations`")
	var replies []chan rig.Reply
	flood := func(first, last int) {
		for person := first; person <= last; person++ {
			reply, _ := s.start(rig.Request(sample.People(1, 1), metric.Days(lastDay.AddDate(0, 0, -person), lastDay).Span(), rig.Metric("code.commits", rig.Period)))
			replies = append(replies, reply)
		}
		s.awaitWaiters(last)
	}
	flood(1, 6)
	s.with("X-Tenant-ID", sample.OtherTenant).ask(miss, rig.Request(sample.People(1, 1), september, rig.Metric("support.tickets", rig.Period)))
	w.eventually("the first tenant has its three queries, and no more", func() bool { return len(arrived) == 3 })
	if reply := s.expect(http.StatusServiceUnavailable, commits(1, 1, rig.Period), "--max-requests"); reply.Header.Get("Retry-After") == "" {
		t.Error("a 503 has no Retry-After")
	}
	release()
	for _, reply := range replies {
		if got := <-reply; got.Status != http.StatusOK {
			t.Errorf("an admitted request got %d", got.Status)
		}
	}
}

func TestFaultStopFinishesRequestsAndFlushesWrites(t *testing.T) {
	w := newWorld(t)
	redis := w.redis()
	link := w.link(redis.address)
	link.delay.Store(int64(40 * time.Millisecond))
	front, flag := w.clickhouseFront()
	s, request := w.serve("--redis-url=redis://"+link.address, flag), commits(1, 5, rig.Period)
	arrived, release := front.stall(dataQuery)
	reply, _ := s.start(request)
	<-arrived
	s.Signal(syscall.SIGTERM)
	w.eventually("it is unready", func() bool {
		ready, err := rig.Do(t.Context(), http.MethodGet, s.Admin+"/readyz", nil)
		return err == nil && ready.Status == http.StatusServiceUnavailable
	})
	release()
	if status, code := (<-reply).Status, s.Wait(); status != http.StatusOK || code != 0 {
		t.Fatalf("the request got %d, and the exit code is %d", status, code)
	}
	w.serve(redis.flag).ask(hit, request)
}

func TestFaultStartsAndIsReadyWhileEverythingIsDown(t *testing.T) {
	w := newWorld(t)
	link := w.link(clickhouse.Native)
	link.cut.Store(true)
	flags := []string{"--clickhouse-url=clickhouse://" + link.address + "/" + w.database, "--redis-url=redis://" + child.FreeAddress()}
	alone := w.serve(flags...)
	for _, s := range []*server{alone, w.serve(append(flags, "--upstream-url=http://"+child.FreeAddress())...)} {
		if ready, err := rig.Do(t.Context(), http.MethodGet, s.Admin+"/readyz", nil); err != nil || ready.Status != http.StatusOK {
			t.Errorf("readyz: %d, %v", ready.Status, err)
		}
	}
	alone.expect(http.StatusInternalServerError, commits(1, 1, rig.Period))
	link.cut.Store(false)
	alone.awaitHit(commits(1, 1, rig.Period))
}
