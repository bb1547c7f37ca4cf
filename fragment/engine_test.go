package fragment

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil"
)

func TestOnlyWhatIsMissingIsLoaded(t *testing.T) {
	w := newWorld(t)
	r := w.replica()
	r.expect(Miss, 1, r.askFor("a", 1, 2))
	r.expect(Partial, 1, r.askFor("ab", 2, 3))
	r.expect(Hit, 1, r.askFor("a", 3, 1))
	w.expectLoads("a: 1 2", "a: 3", "b: 2 3")
	w.change(func() { w.version++; w.value++ })
	r.expect(Miss, 2, r.askFor("a", 3, 1))
}

func TestOldHitNeverStandsBesideNewRows(t *testing.T) {
	w := newWorld(t)
	r := w.replica()
	r.expect(Miss, 1, r.askFor("a", 1))
	w.before = func(Batch, *Want) error {
		w.change(func() { w.version++; w.value++ })
		return nil
	}
	r.expect("fwd=bypass; detail=epoch_moved", 3, r.askFor("a", 1, 2))
	w.expectLoads("a: 1", "a: 2", "a: 1 2")
}

func TestEachWantHasItsOwnFate(t *testing.T) {
	w := newWorld(t)
	r := w.replica()
	failure := errors.New("b fails")
	w.before = func(_ Batch, want *Want) error {
		if want.Route.View.Metric.Key == "b" {
			return failure
		}
		return nil
	}
	if _, err := r.Answer(t.Context(), r.askFor("ab", 1)); !errors.Is(err, failure) {
		t.Fatalf("got %v", err)
	}
	r.expect(Hit, 1, r.askFor("a", 1))
}

func TestRefreshLeavesNoOldNumberOnAnyReplica(t *testing.T) {
	for _, populations := range []bool{false, true} {
		w := newWorld(t)
		w.populations = populations
		w.builder = FirstRequest
		r := w.replica()
		other := w.replica()
		r.expect(Miss, 1, r.askFor("ab", 1, 2))
		for _, each := range []replica{r, r, other, other} {
			each.expect(Hit, 1, each.askFor("a", 1))
			each.expect(Hit, 1, each.askFor("a", 1, 2))
		}
		w.change(func() { w.value = 2 }) // no epoch covers this
		refresh := r.askFor("a", 1)
		refresh.Refresh = true
		r.expect(Refreshed, 2, refresh)
		r.expect(Hit, 2, r.askFor("a", 1))
		_ = other.cache.Signals().Sync(t.Context())
		for _, each := range []replica{r, other} {
			answer, err := each.Answer(t.Context(), each.askFor("a", 1, 2))
			if err != nil || strings.Contains(string(answer.Reply.Body), `"value":1`) {
				t.Errorf("with populations %t: %v, %s", populations, err, answer.Reply.Body)
			}
		}
	}
}

func TestRefreshThatFindsNothingWrongDropsNothing(t *testing.T) {
	w := newWorld(t)
	r := w.replica()
	r.expect(Miss, 1, r.askFor("a", 1, 2))
	refresh := r.askFor("a", 1)
	refresh.Refresh = true
	r.expect(Refreshed, 1, refresh)
	r.expect(Hit, 1, r.askFor("a", 2))
}

func TestNoReplyWithoutAuthorizationAndNoCheckThatTheOriginMakes(t *testing.T) {
	w := newWorld(t)
	w.authorizes = true
	r := w.replica()
	refusal := errors.New("not visible")
	checks := 0
	refused := func(ask Ask) Ask {
		ask.Authorize = func(context.Context) error {
			checks++
			return refusal
		}
		return ask
	}
	r.expect(Miss, 1, refused(r.askFor("a", 1, 2))) // the origin has let this caller through
	r.expect(Hit, 1, r.askFor("a", 1, 2))
	for _, ask := range []Ask{r.askFor("a", 1, 2), r.askFor("a", 2), r.askFor("a", 2, 3)} {
		if answer, err := r.Answer(t.Context(), refused(ask)); !errors.Is(err, refusal) || answer.Reply != nil {
			t.Errorf("got %v", err)
		}
	}
	w.expectLoads("a: 1 2")
	if checks != 3 {
		t.Errorf("%d checks for a miss, a repeat, a hit and a partial hit", checks)
	}
}

func TestPanicFailsOnlyTheCallerWhoseBatchItWas(t *testing.T) {
	w := newWorld(t)
	r := w.replica()
	var fired atomic.Bool
	allWaiting := make(chan struct{})
	w.before = func(Batch, *Want) error {
		if !fired.Swap(true) {
			<-allWaiting
			panic("a bug")
		}
		return nil
	}
	const callers = 5
	errs := make(chan error)
	for range callers {
		ask := r.askFor("a", 1, 2)
		go func() {
			_, err := r.Answer(t.Context(), ask)
			errs <- err
		}()
	}
	w.eventually(func() bool { return testutil.ToFloat64(r.counts.waiters) == callers })
	close(allWaiting)
	var failures []string
	for range callers {
		if err := <-errs; err != nil {
			failures = append(failures, err.Error())
		}
	}
	if len(failures) != 1 || !strings.Contains(failures[0], "a bug") {
		t.Errorf("got %q", failures)
	}
}
