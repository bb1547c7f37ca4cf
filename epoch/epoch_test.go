package epoch

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/metricache/metricache/internal/flow"
)

var observations = Relation{"db", "observations"}

func date(day int) time.Time { return time.Unix(int64(day)*24*60*60, 0) }

func part(name string, first, last uint16) Part {
	return Part{Hash: DigestOf(name), Rows: 10, First: first, Last: last}
}

func TestOnlyPartsThatCanHoldAReadsRowsCount(t *testing.T) {
	read := Read{Relation: observations, First: date(100), Last: date(130)}
	content := func(dated bool, parts ...Part) Content {
		got, _ := Snapshot{observations: {Dated: dated, Parts: parts}}.Content(read)
		return got
	}
	a := part("a", 100, 110)
	b := part("b", 111, 130)
	base := content(true, a, b)
	for name, c := range map[string]struct {
		got  Content
		same bool
	}{
		"another order":           {content(true, b, a), true},
		"a part before":           {content(true, a, b, part("c", 1, 99)), true},
		"a part after":            {content(true, a, b, part("c", 131, 140)), true},
		"a part on the first day": {content(true, a, b, part("c", 1, 100)), false},
		"a part on the last day":  {content(true, a, b, part("c", 130, 140)), false},
		"a part without dates":    {content(true, a, b, part("c", 0, 0)), false},
		"a table without dates":   {content(false, a, b, part("c", 1, 99)), false},
	} {
		if (c.got == base) != c.same {
			t.Errorf("with %s, the content is the same: %t", name, !c.same)
		}
	}
	if _, hasEpoch := (Snapshot{observations: {Uncacheable: "why"}}).Content(read); hasEpoch {
		t.Error("an uncacheable relation has an epoch")
	}
}

// fakeSource has one table, whose content is its version.
type fakeSource struct {
	version  string
	readings int
	frozen   bool
}

func (s *fakeSource) Fingerprint(ctx context.Context, _ []Relation, _ Purpose) (Snapshot, error) {
	s.readings++
	if s.frozen {
		<-ctx.Done()
		return nil, context.Cause(ctx)
	}
	e := &Epoch{Base: DigestOf(s.version), Tables: map[Relation]Proof{observations: {UUID: s.version}}}
	return Snapshot{observations: e.Sealed()}, nil
}

func newTestReader(source Source) *Reader {
	log := slog.New(slog.DiscardHandler)
	registry := prometheus.NewRegistry()
	return NewReader(source, flow.NewBreakers(log, registry).For("epochs"), log, registry)
}

func TestPinIsConfirmedUntilItsTableChanges(t *testing.T) {
	source := &fakeSource{version: "1"}
	pin, err := newTestReader(source).Present([]Relation{observations}, 0)(t.Context())
	reads := []Read{{Relation: observations}}
	if err != nil || pin.Table(reads[0]).Proofs[observations].UUID != "1" || pin.Confirm(t.Context(), reads) != nil {
		t.Fatalf("a fresh pin does not hold: %v", err)
	}
	source.version = "2"
	if err := pin.Confirm(t.Context(), reads); !errors.Is(err, ErrMoved) {
		t.Errorf("after a change: %v", err)
	}
	source.version = "1"
	if err := pin.Confirm(t.Context(), reads); !errors.Is(err, ErrMoved) {
		t.Errorf("after a change that was seen and undone: %v", err)
	}
}

func TestDatesOnWhichReplicasDifferHaveNoEpoch(t *testing.T) {
	late := part("late", 131, 140)
	agreed := (&Epoch{Dated: true, Parts: []Part{part("a", 100, 130), late}}).Sealed()
	late.Disputed = true
	lagging := (&Epoch{Dated: true, Parts: []Part{part("a", 100, 130), late}}).Sealed()
	for last, want := range map[int]bool{130: true, 131: false} {
		if _, got := (Snapshot{observations: lagging}).Content(Read{Relation: observations, First: date(100), Last: date(last)}); got != want {
			t.Errorf("until day %d there is an epoch: %t", last, got)
		}
	}
	if lagging.Whole == agreed.Whole {
		t.Error("a reply of before would pass for one of after")
	}
}

func TestReadingIsReusedOnlyWithinItsAge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := &fakeSource{}
		reader := newTestReader(source)
		for _, step := range []struct {
			wait, maxAge time.Duration
			readings     int
		}{{0, time.Second, 1}, {999 * time.Millisecond, time.Second, 1}, {time.Millisecond, time.Second, 2}, {0, 0, 3}} {
			time.Sleep(step.wait)
			if _, err := reader.Present([]Relation{observations}, step.maxAge)(t.Context()); err != nil || source.readings != step.readings {
				t.Fatalf("at %+v: %d readings, %v", step, source.readings, err)
			}
		}
	})
}

func TestNobodyWaitsForASourceThatHasTimedOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := &fakeSource{frozen: true}
		reader := newTestReader(source)
		waited := func() (time.Duration, error) {
			began := time.Now()
			_, err := reader.Read(t.Context(), []Relation{observations})
			return time.Since(began), err
		}
		if took, err := waited(); err == nil || took != ReadTimeout {
			t.Fatalf("the first caller waited %s for %v", took, err)
		}
		source.frozen = false
		if took, err := waited(); err == nil || took != 0 {
			t.Fatalf("the second caller waited %s for %v", took, err)
		}
		synctest.Wait()
		if _, err := waited(); err != nil {
			t.Errorf("after a reading has worked again: %v", err)
		}
	})
}

func TestHoldNeverNamesATableOfThePresent(t *testing.T) {
	clone := Relation{"holds", "clone"}
	other := Relation{"db", "other"}
	hold := &Hold{Clones: map[Relation]Relation{observations: clone}}
	if hold.Table(Read{Relation: observations}).Relation != clone || hold.Lacks(observations) != "" {
		t.Error("a held table is not read from its clone")
	}
	if hold.Table(Read{Relation: other}).Relation == other || hold.Lacks(other) == "" {
		t.Error("a table that is not held can be read")
	}
}
