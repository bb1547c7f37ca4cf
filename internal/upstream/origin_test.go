package upstream

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/metric"
)

// load asks for wants on behalf of a request for ids.
func (s *service) load(ids []string, wants ...*fragment.Want) map[*fragment.Want]fragment.Result {
	batch := fragment.Batch{Caller: testCaller, Wants: wants, Purpose: fragment.ForCache}
	var views []*metric.View
	for _, want := range wants {
		if view := want.Route.View; view.Kind == metric.AbsenceView {
			batch.HasAbsences = true
		} else {
			views = append(append(views, view), want.Route.Company...)
		}
	}
	batch.Request = metric.RequestFor(ids, views...)
	origin := NewOrigin(Options{Client: s.client, Definitions: s.definitions, Answered: func(time.Time, map[*metric.View]metric.Aggregate) {}})
	return origin.Load(s.Context(), batch)
}

func TestOnlyARequestForEveryoneAuthorizes(t *testing.T) {
	s := newService(t)
	ids := people(3)
	some, all := wantOf("a.some", metric.PeriodView, ids[2]), wantOf("a.all", metric.PeriodView, ids...)
	results := s.load(ids, some, all)
	if sizes := slices.Sorted(slices.Values(s.sizes())); !slices.Equal(sizes, []int{1, 3}) {
		t.Errorf("the requests were for %v people", sizes)
	}
	if results[some].Authorized || !results[all].Authorized || len(results[some].ByEntity) != 1 || results[all].Private {
		t.Errorf("got %+v and %+v", results[some], results[all])
	}
}

func TestCompanyIsAskedForAndKeyed(t *testing.T) {
	s := newService(t)
	ids := people(1)
	days, breadth := wantOf("a.days", metric.PeriodView, ids...), wantOf("a.breadth", metric.PeriodView)
	days.Route.Company = []*metric.View{breadth.Route.View}
	s.load(ids, days)
	if len(s.asked[0].Metrics) != 2 {
		t.Errorf("it asked for %v", s.asked[0].Metrics)
	}
	alone := Probe(days.Route.View, nil)
	if alone == Probe(days.Route.View, days.Route.Company) || alone == Probe(breadth.Route.View, nil) {
		t.Error("different results share a probe")
	}
}

func TestFailedViewIsPrivateAndSoAreEmptyAbsencesBesideIt(t *testing.T) {
	s := newService(t)
	ids := people(1)
	good, bad, absences := wantOf("a.good", metric.PeriodView, ids...), wantOf("a.bad", metric.PeerView, ids...), wantOf("a.good", metric.AbsenceView, ids...)
	withAbsences := func(body string) string { return strings.TrimSuffix(body, "}") + `,"absence_context":[]}` }
	s.change = func(_ askedJSON, body string) (int, string) {
		return http.StatusOK, withAbsences(strings.Replace(body, `"view":"peer"`, `"view":"error"`, 1))
	}
	results := s.load(ids, good, bad, absences)
	if results[good].Private || results[good].ByEntity == nil || results[bad].Substitute == nil || !results[absences].Private {
		t.Errorf("got %+v, %+v and %+v", results[good], results[bad], results[absences])
	}

	result := s.load(ids, good, absences)[absences]
	lasts := time.Until(result.ByEntity[ids[0]].Expires())
	if result.Private || lasts <= 0 || lasts > time.Minute {
		t.Errorf("empty absences last %s", lasts)
	}
}

func TestReplyForSomeoneElseIsOdd(t *testing.T) {
	s := newService(t)
	ids := people(2)
	s.change = func(_ askedJSON, body string) (int, string) {
		return http.StatusOK, strings.Replace(body, `"entity_id":"5`, `"entity_id":"6`, 1)
	}
	want := wantOf("a.b", metric.PeerView, ids...)
	if err := s.load(ids, want)[want].Err; !errors.Is(err, fragment.ErrOddReply) {
		t.Errorf("got %v", err)
	}
}

func TestOnlyAWriteThatWasNotRefusedInvalidatesTheListing(t *testing.T) {
	definitions := newService(t).definitions
	for status, invalidates := range map[int]bool{204: true, 400: false, 401: false, 403: false, 502: true} {
		before := definitions.Mark()
		_, end := definitions.BeginWrite(t.Context())
		end(status)
		if changed := definitions.Mark() != before; changed != invalidates {
			t.Errorf("a write that got %d: invalidated is %t", status, changed)
		}
	}
}
