package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/metricache/metricache/internal/dev/child"
	"github.com/metricache/metricache/internal/dev/rig"
)

var (
	programs  = flag.String("insight", "", "sidecar: a folder with Insight's own programs; by default a stand-in runs")
	analytics = flag.String("analytics", "", "sidecar: the analytics program of another release of Insight")
	resolved  = flag.Bool("resolved", false, "sidecar: that release resolves people in each query")
	launcher  = flag.String("launcher", "../shared/faults", "sidecar: the folder of insight.py, which starts those programs")
	shown     = flag.String("sidecar-screens", "person,roster,chart", "sidecar: the screens to measure")
	brief     = flag.Bool("brief", false, "sidecar: measure only first visits")
	recovery  = flag.Duration("recovery", time.Minute, "sidecar: the time from a rebuild until hits are counted again")
)

const sidecarTableHead = "| Case | Requests | Requests/s | p50 ms | p99 ms | Hits |\n|---|--:|--:|--:|--:|--:|"

// measureSidecar measures the default sidecar: no catalog, with JWTs, the identity service and a service credential.
func (b *bench) measureSidecar() {
	if *programs == "" {
		b.withStandIn(b.measureSite)
	} else {
		b.withRealInsight(b.measureSite)
	}
}

func (b *bench) measureSite(s *site) {
	d := readDashboard(s, s.url)
	older := readDashboard(s, cmp.Or(s.draftURL, s.url)) // the draft cache's release has fewer metrics
	older.keepOnly(d.mixed)
	fmt.Printf("\nThe default sidecar in front of %s: %d people, %d metrics, ClickHouse %s, %d cores.\n",
		s.name, len(s.people), len(d.mixed), s.sql("SELECT version()"), runtime.NumCPU())
	for name := range strings.SplitSeq(*shown, ",") {
		t := &trial{bench: b, site: s, name: name, changedDay: d.days(1, 0).To}
		fmt.Printf("\nThe %s screen\n\n%s\n", name, sidecarTableHead)
		switch name {
		case "person":
			t.screen = d.person
			t.repeated = older.person
			t.measureVisits(20)
		case "roster":
			t.screen = d.roster
			t.repeated = older.roster
			t.measureVisits(15)
		case "chart":
			t.screen = d.chart
			t.withSidecar(t.measureChart)
		default:
			check(errors.New("--sidecar-screens has no screen " + name))
		}
	}
}

// trial measures one kind of screen, with a sidecar and a Redis of its own.
type trial struct {
	bench      *bench
	site       *site
	sidecar    *rig.Server
	name       string
	screen     func(n int) [][]byte
	repeated   func(n int) [][]byte // the same screen, as far as the draft cache can answer it
	visited    int                  // how many screens have been used up
	changedDay string               // the day whose numbers a rebuild changes
}

func (t *trial) withSidecar(measure func()) {
	b := t.bench
	address := child.FreeAddress()
	redis := must(rig.Redis(b.ctx, "redis-server", b.dir, address, "--save", ""))
	defer redis.Kill()
	flags := slices.Concat(t.site.flags, t.site.credential.Flags(), []string{"--redis-url=redis://" + address})
	t.sidecar = must(rig.Serve(b.ctx, b.binary, flags...))
	defer t.sidecar.Stop()
	measure()
	t.target("peak memory", " MiB", float64(t.sidecar.PeakMiB()), "at most", 300)
}

// unvisited returns the requests of so many new screens. People come round again only when there are no others.
func (t *trial) unvisited(screens int) [][]byte {
	var requests [][]byte
	for range screens {
		requests = append(requests, t.screen(t.visited)...)
		t.visited++
	}
	return requests
}

func (t *trial) target(name, unit string, measured float64, bound string, target float64) {
	t.bench.target("sidecar, "+t.name+": "+name, unit, measured, bound, target)
}

func hitPercent(t timing) float64 { return 100 * float64(t.hits) / float64(len(t.latencies)) }

// report prints a line of the table.
func report(name string, t timing) timing {
	fmt.Printf("| %s | %d | %.1f | %.1f | %.1f | %.0f%% |\n",
		name, len(t.latencies), t.rate(), t.millis(0.5), t.millis(0.99), hitPercent(t))
	return t
}
