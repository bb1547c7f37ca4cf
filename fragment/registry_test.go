package fragment

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/metricache/metricache/epoch"
)

func failPopulations(err error) func(Batch, *Want) error {
	return func(_ Batch, want *Want) error {
		if want.Everyone {
			return err
		}
		return nil
	}
}

func TestFailedPopulationIsNeverStoredAndIsTriedAgain(t *testing.T) {
	for failure, rest := range map[error]time.Duration{
		errors.New("a passing error"): firstRest, ErrUnbuildable: unbuildableRest, ErrCrowded: 0,
	} {
		w := newWorld(t)
		w.populations = true
		w.builder = FirstRequest
		r := w.replica()
		now := time.Now()
		r.registry.now = func() time.Time { return now }
		w.before = failPopulations(failure)
		r.expect(Miss, 1, r.askFor("a", 1))
		w.expectLoads("a: everyone", "a: 1")
		if dump := w.redis.Dump(); strings.Contains(dump, ":all") {
			t.Errorf("after %v, Redis has:\n%s", failure, dump)
		}
		w.before = nil
		if rest > 0 {
			now = now.Add(rest - 1)
			r.expect(Miss, 1, r.askFor("a", 2))
			w.expectLoads("a: 2")
		}
		now = now.Add(rest + time.Minute)
		r.expect(Miss, 1, r.askFor("a", 3))
		r.expect(Hit, 1, r.askFor("a", 4))
	}
}

func TestFailureOnOneReplicaDoesNotStopAnother(t *testing.T) {
	w := newWorld(t)
	w.populations = true
	w.builder = FirstRequest
	failed := w.replica()
	w.before = failPopulations(ErrUnbuildable)
	failed.expect(Miss, 1, failed.askFor("a", 1))
	w.before = nil
	other := w.replica()
	other.expect(Miss, 1, other.askFor("a", 2))
	w.eventually(func() bool { return strings.Contains(w.redis.Dump(), ":all") })
	failed.expect(Hit, 1, failed.askFor("a", 3))
}

func TestPopulationIsBuiltOnceDifferentRequestsHavePaidForIt(t *testing.T) {
	w := newWorld(t)
	w.populations = true
	r := w.replica()
	for n := 1; n <= 5; n++ {
		r.expect(Miss, 1, r.askFor("a", n))
		if n < 5 {
			r.expect(Hit, 1, r.askFor("a", n))
			w.expectLoads(fmt.Sprint("a: ", n))
		}
	}
	w.eventually(func() bool { return strings.Contains(w.redis.Dump(), ":all") })
	w.change(func() { slices.Sort(w.loads) }) // the fifth caller does not wait for the build
	r.expect(Hit, 1, r.askFor("a", 6))
	r.expect(Partial, 1, r.askFor("a", 7, populationSize+1))
	w.expectLoads("a: 5", "a: everyone", "a: 51")
}

// buildSlowly starts a background build that lasts until release.
func (r replica) buildSlowly() (release func()) {
	began := make(chan struct{})
	released := make(chan struct{})
	ended := make(chan struct{})
	r.world.change(func() {
		r.world.before = func(batch Batch, _ *Want) error {
			if batch.Purpose == ForLater {
				close(began)
				<-released
			}
			return nil
		}
	})
	populations, pin := r.population()
	r.registry.SetQueue([]string{populations[0].Key}, time.Now())
	go func() {
		_ = r.Build(r.world.t.Context(), populations, pin)
		close(ended)
	}()
	<-began
	return func() {
		close(released)
		<-ended
	}
}

func TestNoRequestJoinsABackgroundBuild(t *testing.T) {
	for builder, load := range map[Builder]string{OnDemand: "a: 1", FirstRequest: "a: everyone", InBackground: "a: 1"} {
		for _, sameReplica := range []bool{true, false} {
			w := newWorld(t)
			w.populations = true
			w.builder = builder
			r := w.replica()
			release := r.buildSlowly()
			if !sameReplica {
				r = w.replica()
			}
			r.expect(Miss, 1, r.askFor("a", 1))
			w.expectLoads("a: everyone", load)
			release()
		}
	}
}

// newSoughtPopulation returns a replica on which several requests have missed a population, each in so long.
func newSoughtPopulation(t *testing.T, loadTime time.Duration) replica {
	w := newWorld(t)
	w.populations = true
	w.builder = InBackground
	r := w.replica()
	for n := 1; n <= SoughtAfter; n++ {
		r.expect(Miss, 1, r.askFor("a", n))
	}
	populations, _ := r.population()
	r.registry.recordOf(populations[0].Route).loadTime = loadTime
	return r
}

// arriving is askFor as the API makes it.
func (r replica) arriving(person int) Ask {
	ask := r.askFor("a", person)
	ask.Arrived = time.Now()
	return ask
}

func TestCallerWaitsForASoughtPopulationThatComesInTime(t *testing.T) {
	r := newSoughtPopulation(t, time.Hour)
	release := r.buildSlowly()
	<-r.registry.Demand()
	go func() {
		<-r.registry.Demand() // the caller has noted its miss
		release()
	}()
	r.expect(Hit, 1, r.arriving(9))
}

func TestCallerWaitsNoLongerThanAMissTakes(t *testing.T) {
	r := newSoughtPopulation(t, 20*time.Millisecond)
	defer r.buildSlowly()()
	r.expect(Miss, 1, r.arriving(9))
}

func TestNobodyWaitsForAStalledBuilderOrAmongFewVisitors(t *testing.T) {
	r := newSoughtPopulation(t, time.Hour)
	defer r.buildSlowly()()
	r.registry.queue.movedAt = time.Now().Add(-2 * stalledAfter)
	r.expect(Miss, 1, r.arriving(9))

	populations, _ := r.population()
	r.registry.queue.movedAt = time.Now()
	r.registry.recordOf(populations[0].Route).missedAt = time.Now().Add(-2 * time.Hour)
	r.expect(Miss, 1, r.arriving(10))
}

func TestOnlyACrowdWaitsForAPopulationThatIsBuiltOnDemand(t *testing.T) {
	for _, c := range []struct {
		loading  int
		loadTime time.Duration
		want     Status
	}{{crowd, time.Hour, Hit}, {crowd, 50 * time.Millisecond, Miss}, {crowd - 1, time.Hour, Miss}} {
		w := newWorld(t)
		w.populations = true
		w.builder = OnDemand
		r := w.replica()
		populations, _ := r.population()
		var known *record
		for range c.loading {
			known = r.registry.beginLoad(populations[0].Route, time.Now())
		}
		r.registry.endLoad(known, c.loadTime, true)
		release := sync.OnceFunc(r.buildSlowly())
		if c.want == Hit {
			// The registry first reads the clock to work out the caller's patience.
			r.registry.now = func() time.Time { go release(); return time.Now() }
		}
		answer, err := r.Answer(t.Context(), r.arriving(1))
		if err != nil || answer.Status != c.want {
			t.Errorf("%+v: got a %s, %v", c, answer.Status, err)
		}
		release()
	}
}

func TestMissThatFailedIsNoReasonToWait(t *testing.T) {
	r := newSoughtPopulation(t, 0)
	populations, _ := r.population()
	known := r.registry.recordOf(populations[0].Route)
	known.loads = loads{}
	r.registry.beginLoad(populations[0].Route, time.Now().Add(-10*time.Second))
	if r.registry.patience([]*Route{populations[0].Route}) < 10*time.Second {
		t.Error("a miss that is under way gives no patience")
	}
	r.registry.endLoad(known, 10*time.Second, false)
	if patience := r.registry.patience([]*Route{populations[0].Route}); patience != 0 {
		t.Errorf("callers would wait for %s", patience)
	}
}

func TestRequestWithoutEpochsLeavesTheRegistryAlone(t *testing.T) {
	r := newSoughtPopulation(t, 0)
	populations, _ := r.population()
	ask := r.arriving(9)
	ask.Pin = func(context.Context) (epoch.Pin, error) { return epoch.Unpinned{}, errors.New("down") }
	r.expect("fwd=bypass; detail=epoch_unavailable", 1, ask)
	if !r.registry.Sought(populations[0].Route, populations[0].Key) {
		t.Error("the population's demand was forgotten")
	}
}
