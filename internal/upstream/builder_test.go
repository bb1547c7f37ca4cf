package upstream

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/flow"
	"github.com/metricache/metricache/internal/metric"
)

// building runs a test on a clock of its own, with a builder for so many people.
func building(t *testing.T, count int, test func(s *service, build func(...*fragment.Want) map[*fragment.Want]fragment.Result)) {
	synctest.Test(t, func(t *testing.T) {
		s := newService(t)
		builder := NewBuilder(BuilderOptions{
			Memory: flow.NewMemory(1<<30, 1<<30),
			Client: s.client, Definitions: s.definitions, PopulationBytes: 1 << 20, CallBytes: 1 << 22,
			Service: func(context.Context, string) (fragment.Caller, error) { return testCaller, nil },
			People:  func(context.Context, string) ([]string, error) { return append(people(count), people(2)...), nil },
		})
		test(s, func(wants ...*fragment.Want) map[*fragment.Want]fragment.Result {
			s.asked = nil
			urgent := func() bool { return false }
			return builder.Load(t.Context(), fragment.Batch{Caller: testCaller, Wants: wants, Purpose: fragment.ForLater, Urgent: urgent})
		})
	})
}

type buildFunc = func(...*fragment.Want) map[*fragment.Want]fragment.Result

func (s *service) expectSizes(want ...int) {
	s.Helper()
	if !slices.Equal(s.sizes(), want) {
		s.Errorf("the chunks were %v, want %v", s.sizes(), want)
	}
}

func TestChunksGrowWithinTheLimitsOnIDsAndRows(t *testing.T) {
	building(t, 2000, func(s *service, build buildFunc) {
		a, b := wantOf("m.a", metric.PeriodView), wantOf("m.b", metric.PeriodView)
		if results := build(a, b); results[a].Whole == nil || results[b].Whole == nil || results[a].Private {
			s.Fatalf("got %+v", results[a])
		}
		s.expectSizes(128, 1000, 872)
		build(a)
		s.expectSizes(1000, 1000)
		build(wantOf("m.a", metric.HistogramView))
		s.expectSizes(128, 500, 500, 500, 372)
	})
}

func TestChunkThatFailsIsHalvedAndTheSizeRemembered(t *testing.T) {
	building(t, 1500, func(s *service, build buildFunc) {
		s.change = func(asked askedJSON, body string) (int, string) {
			if len(asked.Entity.IDs) > 300 {
				return http.StatusInternalServerError, "{}"
			}
			return http.StatusOK, body
		}
		want := wantOf("m.a", metric.PeerView)
		if err := build(want)[want].Err; err != nil {
			s.Fatal(err)
		}
		s.expectSizes(128, 1000, 500, 250, 250, 250, 250, 250, 122)
		build(want)
		s.expectSizes(250, 250, 250, 250, 250, 250)
	})
}

func TestBuildsBackOffAndKeepWithinTheRateLimit(t *testing.T) {
	building(t, 100, func(s *service, build buildFunc) {
		want := wantOf("m.a", metric.PeriodView)
		began := time.Now()
		for range 157 {
			build(want)
		}
		if took := time.Since(began); took < 10*time.Second {
			s.Errorf("157 requests took %s of the test's own clock", took)
		}
		s.change = func(askedJSON, string) (int, string) { return http.StatusTooManyRequests, "" }
		began = time.Now()
		if err := build(want)[want].Err; err == nil || time.Since(began) < 7*time.Second {
			s.Errorf("got %v after %s", err, time.Since(began))
		}
		s.expectSizes(100, 100, 100, 100)
	})
}

func TestOneBadMetricDoesNotKeepItsSiblingsFromBeingBuilt(t *testing.T) {
	for name, change := range map[string]func(askedJSON, string) (int, string){
		"an error view": func(_ askedJSON, body string) (int, string) {
			return http.StatusOK, strings.Replace(body, `"m.bad","computation":"sum","views":[{"view":"period"`, `"m.bad","views":[{"view":"error"`, 1)
		},
		"a refusal": func(_ askedJSON, body string) (int, string) {
			if strings.Contains(body, "m.bad") {
				return http.StatusBadRequest, "{}"
			}
			return http.StatusOK, body
		},
	} {
		building(t, 200, func(s *service, build buildFunc) {
			s.change = change
			good, bad := wantOf("m.good", metric.PeriodView), wantOf("m.bad", metric.PeriodView)
			if results := build(good, bad); results[good].Whole == nil || results[bad].Err == nil || len(s.asked) > 8 {
				s.Errorf("%s: got %v and %v from the chunks %v", name, results[good].Err, results[bad].Err, s.sizes())
			}
		})
	}
}

func TestPopulationIsGivenUpUnlessItsReadoutsWouldBeExact(t *testing.T) {
	for name, c := range map[string]struct {
		kind      metric.Kind
		change    func(asked askedJSON, body string) string
		buildable bool
	}{
		"a constant member": {metric.PeriodView, func(_ askedJSON, body string) string {
			return strings.Replace(body, "{", `{"release":7,`, 1)
		}, true},
		"a member that counts people": {metric.PeriodView, func(asked askedJSON, body string) string {
			return strings.Replace(body, "{", fmt.Sprintf(`{"people":%d,`, len(asked.Entity.IDs)), 1)
		}, false},
		"rows in another order": {metric.HistogramView, func(asked askedJSON, body string) string {
			ids := asked.Entity.IDs
			return strings.NewReplacer(`_id":"`+ids[0], `_id":"`+ids[1], `_id":"`+ids[1], `_id":"`+ids[0]).Replace(body)
		}, false},
	} {
		building(t, 50, func(s *service, build buildFunc) {
			s.change = func(asked askedJSON, body string) (int, string) { return http.StatusOK, c.change(asked, body) }
			want := wantOf("m.a", c.kind)
			if err := build(want)[want].Err; errors.Is(err, fragment.ErrUnbuildable) == c.buildable {
				s.Errorf("%s: got %v", name, err)
			}
		})
	}
}

func TestViewThatMindsItsCompanyIsAskedForInExactlyThat(t *testing.T) {
	counting := func(key string, minds bool, company ...*fragment.Want) *fragment.Want {
		want := wantOf(key, metric.PeriodView)
		want.Route.IsCompany = true
		want.Route.MindsCompany = minds
		for _, other := range company {
			want.Route.Company = append(want.Route.Company, other.Route.View)
		}
		return want
	}
	rate := counting("m.rate", false)
	breadth := counting("m.breadth", true, wantOf("m.days", metric.PeriodView))
	wants := []*fragment.Want{
		counting("m.days", true), counting("m.days", true, breadth), breadth, counting("m.days", true, rate), rate, wantOf("m.sum", metric.PeriodView),
	}
	var got []string
	for _, call := range packIntoCalls(wants) {
		var keys []string
		for _, view := range viewsOfCall(call) {
			keys = append(keys, view.Metric.Key)
		}
		got = append(got, strings.Join(keys, " "))
	}
	if want := []string{"m.days m.sum", "m.days m.breadth", "m.days m.rate"}; !slices.Equal(got, want) {
		t.Errorf("the requests are %q", got)
	}
}
