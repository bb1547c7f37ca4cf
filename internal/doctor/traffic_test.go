package doctor

import (
	"fmt"
	"testing"
	"time"

	"github.com/metricache/metricache/api/admin"
	"github.com/metricache/metricache/api/traffic"
	"github.com/metricache/metricache/fragment"
)

func TestTrafficIsJudgedByItsLatestRequests(t *testing.T) {
	now := time.Now()
	results := map[rune]traffic.Result{
		'h': {},
		'f': {Outcome: traffic.Failed, Reason: traffic.IdentityDown},
		'u': {Outcome: traffic.Uncacheable, Reason: fragment.NotUnderstood},
		'l': {Outcome: traffic.Uncacheable, Reason: fragment.StillLearning},
		'w': {Outcome: traffic.Refused, Reason: traffic.WrongIssuer},
	}
	for _, c := range []struct {
		requests string
		ago      time.Duration
		want     string
	}{
		{"hhh", 0, ""},
		{"hhf", 0, "FAIL identity true"},
		{"hhf", 10 * time.Minute, "FAIL identity true"},
		{"hhf", 2 * time.Hour, ""},
		{"ffh", 0, "warn identity true"},
		{"ffh", 2 * time.Minute, ""},
		{"uuh", 0, "FAIL upstream false"},
		{"hhhuh", 0, ""},
		{"hhhhhhhhuuu", 0, "FAIL upstream false"},
		{"lll", 0, ""},
		{"llllllll", 0, "FAIL query log false"},
		{"w", 0, "FAIL issuer true"},
		{"wh", 0, "warn issuer false"},
		{"hw", 0, "warn issuer false"},
		{"hwww", 0, "FAIL issuer true"},
	} {
		var requests []traffic.Request
		for i, letter := range c.requests {
			requests = append(requests, traffic.Request{Result: results[letter], Ended: now.Add(time.Duration(i-len(c.requests))*4*time.Second - c.ago)})
		}
		got := ""
		d := doctor{tell: func(f admin.Finding) { got += fmt.Sprint(f.Level, " ", f.Subject, " ", f.FailsRequests) }}
		if d.checkTraffic(requests, now); got != c.want {
			t.Errorf("%s, %s ago: got %q, want %q", c.requests, c.ago, got, c.want)
		}
	}
}
