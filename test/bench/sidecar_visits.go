package main

import (
	"cmp"
	"fmt"
	"slices"
	"syscall"
	"time"
)

// measureVisits measures a screen that populations can answer.
// coldTarget is how many times faster than Insight alone its first visits from an empty cache should be.
func (t *trial) measureVisits(coldTarget float64) {
	s := t.site
	visits := t.unvisited(*count)
	// Insight alone is slow, so it gets whole screens of about 64 requests in all.
	perScreen := len(t.screen(0))
	sample := visits[:perScreen*min(*count, 64/perScreen+1)]
	s.avoidSweep(2 * time.Minute)
	s.visit(s.url, t.screen(0), 16).run() // so that ClickHouse's own caches are warm for both
	alone := report("Insight alone, 16 in flight", s.visit(s.url, sample, 16).run())

	// The sidecar starts only now, so that it gets no head start from watching those queries.
	t.withSidecar(func() {
		replies := t.measureFirstVisits(visits, alone.rate(), coldTarget)
		checkWhole(sample, replies, alone.replies)
		if *brief {
			return
		}
		t.measureRecovery()
		t.measureFirstScreen()
		t.measureRepeats(len(sample) / perScreen)
	})
}

// measureFirstVisits sends coldVisits to an empty cache, and then as many others. It returns the replies to the former.
func (t *trial) measureFirstVisits(coldVisits [][]byte, aloneRate, coldTarget float64) [][]byte {
	s := t.site
	warmVisits := t.unvisited(*count)
	cold := report("First visits from an empty cache, 16 in flight", s.visit(t.sidecar.URL, coldVisits, 16).run())
	profiled := t.bench.profile("sidecar-"+t.name, t.sidecar)
	warm := report("As many more first visits, 64 in flight", s.visit(t.sidecar.URL, warmVisits, 64).run())
	profiled()
	s.checkReplies(slices.Concat(coldVisits, warmVisits), slices.Concat(cold.replies, warm.replies))

	warmTarget := 150.0
	if s.resolved {
		coldTarget /= 2
		warmTarget /= 2
	}
	t.target("first visits from an empty cache", "× Insight alone", cold.rate()/aloneRate, "at least", coldTarget)
	t.target("more first visits", "× Insight alone", warm.rate()/aloneRate, "at least", warmTarget)
	return cold.replies
}

// measureRepeats sends the same requests round and round, to the sidecar and to Insight's draft of a cache.
func (t *trial) measureRepeats(screens int) {
	s := t.site
	var requests [][]byte
	for n := range screens {
		requests = append(requests, t.repeated(n)...)
	}
	repeats := s.visit(t.sidecar.URL, requests, 16)
	repeats.run()
	truth := s.visit(s.url, requests, 16).run().replies
	s.avoidSweep(time.Minute)
	s.awaitQuiet()
	repeats.run()
	repeats.want = repeats.run().replies
	checkWhole(requests, repeats.want, truth)
	ours := s.bestRate("Strictly fresh repeats", repeats)
	if s.draftURL == "" {
		return
	}
	drafts := s.visit(s.draftURL, requests, 4)
	drafts.run()
	t.target("repeats", "× Insight's draft cache", ours/s.bestRate("Repeats from Insight's draft cache", drafts), "at least", 10)
}

// bestRate is the best of a load's rates with ever more in flight. It stops once the rate falls: a cache
// that is too busy for its Redis sends everything to ClickHouse, and more requests would only time out.
func (s *site) bestRate(name string, l load) float64 {
	l.length = length()
	best := 0.0
	for _, inFlight := range []int{4, 16, 64} {
		l.inFlight = inFlight
		s.avoidSweep(l.length)
		rate := report(fmt.Sprintf("%s, %d in flight", name, inFlight), l.run()).rate()
		if rate < best {
			break
		}
		best = rate
	}
	return best
}

// measureRecovery leaves the sidecar alone for a while after a rebuild, and then counts the first visits that hit.
func (t *trial) measureRecovery() {
	s := t.site
	s.rebuild(t.changedDay)
	s.pause(*recovery)
	requests := t.unvisited(min(*count, 100))
	name := fmt.Sprintf("%.0f s after a rebuild", recovery.Seconds())
	visits := report("First visits "+name+", 16 in flight", s.visit(t.sidecar.URL, requests, 16).run())
	s.checkReplies(requests, visits.replies)
	t.target("first visits that hit "+name, "%", hitPercent(visits), "at least", 98)
}

// measureFirstScreen times one screen just after a rebuild, turn about with Insight alone.
func (t *trial) measureFirstScreen() {
	s := t.site
	var ours, theirs []timing
	for range min(*count, 5) {
		requests := t.unvisited(1)
		s.avoidSweep(30 * time.Second)
		s.awaitQuiet()
		s.rebuild(t.changedDay)
		first := s.visit(t.sidecar.URL, requests, 16).run()
		s.awaitQuiet()
		alone := t.aloneAfterSwap(requests)
		checkWhole(requests, first.replies, alone.replies)
		ours = append(ours, first)
		theirs = append(theirs, alone)
	}
	t.compareTurns("first screen after a rebuild", ours, theirs)
}

// aloneAfterSwap times Insight on a table that is as new to ClickHouse's own caches as the sidecar's was.
// The sidecar is frozen meanwhile, or its builds would slow Insight and flatter it.
func (t *trial) aloneAfterSwap(requests [][]byte) timing {
	t.sidecar.Signal(syscall.SIGSTOP)
	defer t.sidecar.Signal(syscall.SIGCONT)
	t.site.swap()
	return t.site.visit(t.site.url, requests, 16).run()
}

// measureChart times first visits of a screen that no population can answer, turn about with Insight alone.
func (t *trial) measureChart() {
	s := t.site
	var ours, theirs []timing
	s.avoidSweep(30 * time.Second)
	for turn := range min(*count, 31) {
		requests := t.unvisited(1)
		through := s.visit(t.sidecar.URL, requests, 1)
		alone := s.visit(s.url, requests, 1)
		// Whoever goes second may find ClickHouse's own caches warmer.
		if turn%2 == 0 {
			theirs = append(theirs, alone.run())
			ours = append(ours, through.run())
		} else {
			ours = append(ours, through.run())
			theirs = append(theirs, alone.run())
		}
		checkWhole(requests, ours[turn].replies, theirs[turn].replies)
	}
	t.compareTurns("first visit", ours, theirs)
}

func (t *trial) compareTurns(name string, ours, theirs []timing) {
	alone := report("The median "+name+", Insight alone", medianTurn(theirs))
	through := report("The median "+name, medianTurn(ours))
	t.target(name, "× as long as Insight alone", through.took.Seconds()/alone.took.Seconds(), "at most", 1.2)
}

func medianTurn(turns []timing) timing {
	sorted := slices.SortedFunc(slices.Values(turns), func(a, b timing) int { return cmp.Compare(a.took, b.took) })
	return sorted[len(sorted)/2]
}
