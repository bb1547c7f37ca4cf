package main

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/route"
)

const resultsPath = "/v1/metric-results"

// visit returns a load of requests, 16 in flight, that works with either kind of auth.
func (b *bench) visit(url string, bodies [][]byte) load {
	headers := "X-Tenant-ID: " + b.screens.tenant + "\r\nAuthorization: " + b.gateway.Bearer(b.screens.tenant, "manager", nil) + "\r\n"
	return load{url: url + resultsPath, headers: headers, bodies: bodies, inFlight: 16}
}

// repeat warms a cache with bodies, and returns a load that sends them round and round.
func (b *bench) repeat(url string, bodies [][]byte, truth map[string][]byte, inFlight int) load {
	l := b.visit(url, bodies)
	l.run()
	l.want = l.run().replies
	agree(bodies, l.want, truth)
	l.length, l.inFlight = length(), inFlight
	return l
}

// agree checks replies against the uncached ones where those are known, and the rest for the entity that they echo.
func agree(bodies, replies [][]byte, truth map[string][]byte) {
	for i, body := range bodies {
		if entity, _, _ := bytes.Cut(body[1:], []byte(`,"period"`)); !bytes.Contains(replies[i], entity) {
			check(fmt.Errorf("the reply to %s is for someone else", body))
		}
		if want := truth[string(body)]; want != nil {
			if differences := must(route.Compare(replies[i], want)); len(differences) > 0 {
				check(fmt.Errorf("a reply differs from the uncached one: %+v", differences[0]))
			}
		}
	}
}

// work returns ClickHouse's counts of queries and of rows read.
func (b *bench) work() (queries, rows int) {
	must(fmt.Sscan(b.sql("SELECT sumIf(value, event = 'Query'), sumIf(value, event = 'SelectedRows') FROM system.events"), &queries, &rows))
	return queries, rows
}

const tableHead = "| Case | Requests/s | p50 ms | p99 ms | Hits | Queries | Rows read | Peak MiB |\n|---|--:|--:|--:|--:|--:|--:|--:|"

// row runs a load and prints a line of the table. server is nil for nginx.
func (b *bench) row(name string, server *rig.Server, l load) timing {
	check(b.ctx.Err())
	queriesBefore, rowsBefore := b.work()
	t := l.run()
	queries, rows := b.work()
	peak := ""
	if server != nil {
		peak = fmt.Sprint(server.PeakMiB())
	}
	fmt.Printf("| %s | %.0f | %.1f | %.1f | %d%% | %d | %.1f M | %s |\n", name, t.rate(), t.millis(0.5), t.millis(0.99),
		100*t.hits/len(t.latencies), queries-queriesBefore-1, float64(rows-rowsBefore)/1e6, peak)
	return t
}

func each(screen func(int) [][]byte, count, step int) (bodies [][]byte) {
	for n := step - 1; n < count; n += step {
		bodies = append(bodies, screen(n)...)
	}
	return bodies
}

func (b *bench) measureScreen(name string, screen func(int) [][]byte, scansTarget, nginxTarget float64) {
	fmt.Printf("\n%s screen, %d requests\n\n%s\n", strings.ToUpper(name[:1])+name[1:], len(screen(0)), tableHead)
	// What is slow without a cache runs on every tenth screen, or on all if a screen is one request.
	all, some, truth := each(screen, *count, 1), each(screen, *count, min(10, *count, len(screen(0))*len(screen(0)))), map[string][]byte{}
	for i, reply := range b.row("Caching off", b.uncached, b.visit(b.uncached.URL, some)).replies {
		truth[string(some[i])] = reply
	}
	first := func(name string, server *rig.Server, url string, bodies [][]byte) timing {
		t := b.row(name, server, b.visit(url, bodies))
		agree(bodies, t.replies, truth)
		return t
	}
	with := func(flags []string, measure func(*rig.Server)) {
		server := b.serve(flags...)
		defer server.Stop()
		measure(server)
	}
	nginx, stop := b.nginx()
	defer stop()
	first("nginx, first visits", nil, nginx, some)
	nginxRepeats := b.repeat(nginx, some, truth, 16)
	b.row("nginx, repeats", nil, nginxRepeats)

	with(nil, func(s *rig.Server) {
		t := first("First visits", s, s.URL, all)
		b.target(name+": first visits", " scans a screen", t.took.Seconds()/float64(*count)/b.scan.Seconds(), "at most", scansTarget)
		repeats := b.repeat(s.URL, some, truth, 64)
		b.row("Repeats, 64 in flight", s, repeats)
		b.target(name+": repeats", "× one `system.tables` read each", ratio(repeats, b.tablesReads), "at least", 3)
		b.target(name+": peak memory", " MiB", float64(s.PeakMiB()), "at most", 300)
		b.measureAfterRebuild(name, s, screen)
	})
	with([]string{"--max-staleness=1s"}, func(s *rig.Server) {
		l := b.repeat(s.URL, some, truth, 16)
		profiled := b.profile(name, s)
		b.row("Repeats, `--max-staleness 1s`", s, l)
		if profiled(); nginxTarget > 0 {
			b.target(name+": repeats with `--max-staleness 1s`", "× nginx", ratio(l, nginxRepeats), "at least", nginxTarget)
		}
	})
	with([]string{"--memory=0"}, func(s *rig.Server) { b.row("Repeats from Redis only", s, b.repeat(s.URL, some, truth, 16)) })
	with(b.gateway.Flags(), func(s *rig.Server) {
		first("JWT and identity: first visits", s, s.URL, all)
		b.row("JWT and identity: repeats, 64 in flight", s, b.repeat(s.URL, some, truth, 64))
	})
	with(append(b.gateway.Flags(), "--upstream-url="+b.uncached.URL), func(s *rig.Server) {
		first("Upstream origin, JWT: first visits", s, s.URL, some)
		b.row("Upstream origin, JWT: repeats, 64 in flight", s, b.repeat(s.URL, some, truth, 64))
	})
}

// measureAfterRebuild times one screen right after a rebuild, turn about with the uncached server.
func (b *bench) measureAfterRebuild(name string, s *rig.Server, screen func(int) [][]byte) {
	var ratios []float64
	for round := range min(9, *count) {
		bodies := screen(*count + round)
		b.rebuild(false)
		b.visit(b.uncached.URL, bodies).run() // ClickHouse's own caches are cold too, for whoever comes first
		off := b.visit(b.uncached.URL, bodies).run()
		var on timing
		if round == 0 {
			on = b.row("One screen just after a rebuild", s, b.visit(s.URL, bodies))
		} else {
			on = b.visit(s.URL, bodies).run()
		}
		agree(bodies, on.replies, map[string][]byte{string(bodies[0]): off.replies[0]})
		ratios = append(ratios, on.took.Seconds()/off.took.Seconds())
	}
	slices.Sort(ratios)
	b.target(name+": first screen after a rebuild", "× caching off", ratios[len(ratios)/2], "at most", 1.2)
}

// measureLatency times one client's requests, to be compared across sizes of the warehouse.
func (b *bench) measureLatency() {
	b.timeOneClient("one server")
}

// timeOneClient returns the times of misses and of hits.
func (b *bench) timeOneClient(where string, flags ...string) (misses, hits timing) {
	fmt.Printf("\nOne client, nine metrics' period and peer views, on %s\n\n%s\n", where, tableHead)
	s := b.serve(flags...)
	defer s.Stop()
	run := func(name string, count int, request func(n int) []byte) timing {
		l := b.visit(s.URL, each(func(n int) [][]byte { return [][]byte{request(n)} }, count, 1))
		l.inFlight = 1
		t := b.row(name, s, l)
		agree(l.bodies, t.replies, map[string][]byte{string(l.bodies[0]): b.visit(b.uncached.URL, l.bodies[:1]).run().replies[0]})
		return t
	}
	misses = run("A new period: a miss", min(9, *count), func(n int) []byte {
		return ask(b.screens.one(0), b.screens.days(30, 2*n), b.screens.mixed, 9, rig.Period, rig.Peer)
	})
	hits = run("A new person: a hit", *count, func(n int) []byte {
		return ask(b.screens.one(1+n), b.screens.days(30, 0), b.screens.mixed, 9, rig.Period, rig.Peer)
	})
	return misses, hits
}

// profile takes a CPU profile of the server for one run, if asked to.
func (b *bench) profile(name string, s *rig.Server) (wait func()) {
	if *profileTo == "" {
		return func() {}
	}
	done := make(chan error, 1)
	go func() {
		reply, err := rig.Do(b.ctx, http.MethodGet, fmt.Sprintf("%s/debug/pprof/profile?seconds=%.0f", s.Admin, max(1, *seconds)), nil)
		if err == nil {
			err = os.WriteFile(filepath.Join(*profileTo, name+".pprof"), reply.Body, 0o600)
		}
		done <- err
	}()
	return func() { check(<-done) }
}
