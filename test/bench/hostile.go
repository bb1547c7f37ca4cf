package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/metricache/metricache/internal/dev/rig"
)

var hostileLoads = flag.String("hostile-loads", "inserts,periods,repositories,parts,slow", "hostile: the loads to run")

// hostile is a load under which a cache could be worse than none.
type hostile struct {
	title   string
	request func(n int) []byte
	// begin brings the trouble about, and returns what ends it.
	begin func() (end func())
	// delay is what the upstream adds to each request. Our own SQL has no such load.
	delay    time.Duration
	inFlight int
}

// measureHostile compares caching on and off under each hostile load, for both origins.
func (b *bench) measureHostile() {
	fmt.Print("\nHostile loads\n\n| Load | Origin | p95 ms, off | p95 ms, on | Rows read, off | Rows read, on | Hits |\n|---|---|--:|--:|--:|--:|--:|\n")
	loads := b.hostileLoads()
	for name := range strings.SplitSeq(*hostileLoads, ",") {
		h, known := loads[name]
		if !known {
			check(errors.New("--hostile-loads has no load " + name))
		}
		b.measureUnder(h)
	}
}

func (b *bench) measureUnder(h hostile) {
	if h.begin != nil {
		defer h.begin()()
	}
	if h.delay == 0 {
		b.compareCaching(h, "our SQL")
	}
	proxy := httputil.NewSingleHostReverseProxy(must(url.Parse(b.uncached.URL)))
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == resultsPath {
			time.Sleep(h.delay)
		}
		proxy.ServeHTTP(w, r)
	}))
	defer upstream.Close()
	b.compareCaching(h, "upstream", "--upstream-url="+upstream.URL)
}

// tally is what one side of a comparison has cost.
type tally struct {
	timing
	rows int
}

// compareCaching sends the same requests to both servers, in alternating turns. The cache is frozen
// while it is not its turn, so all of its background work is counted against it alone.
func (b *bench) compareCaching(h hostile, origin string, flags ...string) {
	const turns = 4
	on := b.serve(flags...)
	defer on.Stop()
	off := b.serve(append(flags, "--cache=false")...)
	defer off.Stop()
	var with, without tally
	for turn := range turns {
		var bodies [][]byte
		for n := range *count {
			bodies = append(bodies, h.request(turn**count+n))
		}
		on.Signal(syscall.SIGSTOP)
		truth := b.takeTurn(h, off, bodies, &without)
		on.Signal(syscall.SIGCONT)
		replies := b.takeTurn(h, on, bodies, &with)
		for i, body := range bodies {
			agree(bodies[i:i+1], replies[i:i+1], map[string][]byte{string(body): truth[i]})
		}
	}
	fmt.Printf("| %s | %s | %.0f | %.0f | %.1f M | %.1f M | %.0f%% |\n", h.title, origin, without.millis(0.95), with.millis(0.95),
		float64(without.rows)/1e6, float64(with.rows)/1e6, hitPercent(with.timing))
	name := h.title + ", " + origin
	b.target(name+": p95", "× caching off", with.millis(0.95)/without.millis(0.95), "at most", 1.25)
	b.target(name+": rows read", "× caching off", float64(with.rows)/float64(without.rows), "at most", 1.25)
}

func (b *bench) takeTurn(h hostile, server *rig.Server, bodies [][]byte, total *tally) [][]byte {
	check(b.ctx.Err())
	l := b.visit(server.URL, bodies)
	l.inFlight = cmp.Or(h.inFlight, 4)
	_, before := b.work()
	t := l.run()
	for b.sql("SELECT count() FROM system.processes WHERE Settings['log_comment'] LIKE 'metricache %'") != "0" {
		time.Sleep(20 * time.Millisecond) // a build is under way
	}
	_, after := b.work()
	total.rows += after - before
	total.hits += t.hits
	total.latencies = append(total.latencies, t.latencies...)
	slices.Sort(total.latencies)
	return t.replies
}
