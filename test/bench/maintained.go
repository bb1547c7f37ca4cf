package main

import (
	"bytes"
	"fmt"
	"time"

	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/warm"
)

// dataReads is the number of parts that queries have read; reading epochs reads none.
func (b *bench) dataReads() string {
	return b.sql("SELECT sumIf(value, event = 'SelectedParts') FROM system.events")
}

func (b *bench) awaitMaintained(s *rig.Server) {
	check(s.Await(b.ctx, 10*time.Minute, func() bool {
		time.Sleep(200 * time.Millisecond)
		all, ready := must(s.Metric(b.ctx, "metricache_maintained_populations")), must(s.Metric(b.ctx, "metricache_maintained_populations", "ready"))
		return all > 0 && ready == all
	}))
}

// measureMaintained shows what a rebuild costs once populations are maintained.
func (b *bench) measureMaintained() {
	const afterRebuild = 15 * time.Second
	fmt.Printf("\nMaintained populations\n\n%s\n", tableHead)
	s := b.serve("--maintain=quarter", "--maintain-tenant="+b.screens.tenant, fmt.Sprintf("--memory=%dMiB", max(128, len(b.screens.people)/60)))
	defer s.Stop()
	window := warm.Windows([]string{"quarter"}, time.Now().UTC())[0].Span()
	lookups := func(n int) (bodies [][]byte) { // a period that is in use, and a window that is maintained by the flag
		for _, group := range b.screens.groups {
			bodies = append(bodies, ask(b.screens.one(n), b.screens.days(30, 0), group, 50, rig.Period, rig.Peer), ask(b.screens.one(n), window, group, 50, rig.Period, rig.Peer))
		}
		return bodies
	}
	b.visit(s.URL, lookups(0)).run()
	b.awaitMaintained(s)
	unseen := lookups(1)
	old := b.visit(b.uncached.URL, unseen).run().replies
	b.rebuild(true)
	time.Sleep(afterRebuild)
	t := b.row("A new person, 15 s after a rebuild", s, b.visit(s.URL, unseen))
	truth := map[string][]byte{}
	for i, reply := range b.visit(b.uncached.URL, unseen).run().replies {
		if truth[string(unseen[i])] = reply; i == 0 && bytes.Equal(reply, old[0]) {
			check(fmt.Errorf("the rebuild changed no number of %s", unseen[0]))
		}
	}
	agree(unseen, t.replies, truth)
	b.target("maintained: a new person 15 s after a rebuild", "% hits", float64(100*t.hits/len(unseen)), "at least", 100)

	b.awaitMaintained(s)
	before, next := b.dataReads(), 2
	for _, clients := range []int{1, 8, 32} {
		l := b.visit(s.URL, each(func(n int) [][]byte { return lookups(next + n) }, *count/2, 1))
		l.inFlight, next = clients, next+*count/2
		agree(l.bodies, b.row(fmt.Sprint("Lookups of new people, ", clients, " in flight"), s, l).replies, nil)
	}
	b.target("maintained: lookups", " data queries", map[bool]float64{false: 1}[b.dataReads() == before], "at most", 0)

	live := func(name string, server *rig.Server) float64 {
		l := b.visit(server.URL, each(b.screens.person, *count, 1))
		l.inFlight, l.length, l.cutShort = 4, afterRebuild, true
		return b.row(name, server, l).millis(0.99)
	}
	off := live("Person screens, 4 in flight, caching off", b.uncached)
	b.rebuild(true)
	b.target("maintained: live p99 after a rebuild", "× caching off", live("The same, in the 15 s after a rebuild", s)/off, "at most", 1)
}
