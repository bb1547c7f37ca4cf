package traffic

import (
	"fmt"
	"testing"
	"time"
)

func TestMetricsAreBoundedAndKeepTheirMainReason(t *testing.T) {
	var r Recorder
	now := time.Now()
	note := func(key, reason string) {
		result := Result{Outcome: Miss, Reason: reason}
		r.Note(Request{Result: result, Metrics: []Metric{{key, result}, {Key: "hit"}}, Ended: now, Origin: time.Second})
	}
	for _, reason := range []string{"rare", "usual", "usual", "usual", "rare"} {
		note("a", reason)
	}
	for i := range 2 * mostMetrics {
		note(fmt.Sprint(i), "usual")
	}
	s := r.Summary(now.Add(2 * time.Minute))
	if a := s.Metrics[2]; a.Key != "a" || a.MainMiss.Reason != "usual" || a.Origin != 5*time.Second || s.Metrics[0].Origin != 0 {
		t.Errorf("the most requested are %+v", s.Metrics[:3])
	}
	if len(s.Metrics) != mostMetrics+1 || len(s.Recent) != mostRecent || s.History[Minutes-3] != s.Total {
		t.Errorf("%d metrics, %d recent requests, and the history %v", len(s.Metrics), len(s.Recent), s.History)
	}
}

func TestStrangersPushNoRequestOut(t *testing.T) {
	var r Recorder
	r.Note(Request{Ended: time.Now()})
	for range 2 * mostRecent {
		r.Note(Request{Outcome: Refused, Ended: time.Now()})
		r.Note(Request{Outcome: Refused, Reason: WrongIssuer, Ended: time.Now()})
	}
	if recent := r.Summary(time.Now()).Recent; len(recent) != 2 || recent[0].Outcome != Hit {
		t.Errorf("the recent requests are %v", recent)
	}
}
