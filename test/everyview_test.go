package test

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"

	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/dev/sample"
	"github.com/metricache/metricache/internal/metric"
)

// everyView returns requests that have every kind of view and every computation among them.
func everyView() [][]byte {
	const (
		hourly       = `{"view":"timeseries","bucket":"hour"}`
		topProcesses = `{"view":"timeseries","bucket":"day","dimensions":["process"],"group_limit":{"count":1,"include_remainder":true}}`
		byMonth      = `{"view":"timeseries","bucket":"month","dimensions":["language"]}`
	)
	people := sample.People(1, 14)
	lastDays := metric.Span{From: "2026-10-30", To: "2026-10-31"}
	var operational []string
	for _, name := range []string{"cpu_mean", "cpu_min", "cpu_max", "cpu_p95", "requests"} {
		operational = append(operational, rig.Metric("sandbox."+name, rig.Period, hourly))
	}
	filtered := `{"metric_key":"code.commits","filters":[{"dimension":"repository","values":["api","l'atelier"]}],"views":[` + rig.Period + `]}`
	return [][]byte{
		rig.Request(people, september,
			rig.Metric("code.commits", rig.Period, rig.Peer, weekly, byRepository), rig.Metric("code.review_rate", rig.Period, byMonth),
			rig.Metric("code.review_hours", rig.Peer, rig.Histogram, weekly), rig.Metric("code.repositories", rig.Period, weekly)),
		rig.Request(people[:2], september,
			rig.Metric("code.commits", topGroups("week", "code.commits", 3, true)), rig.Metric("code.review_hours", rig.Histogram)),
		rig.Request(people[:2], september, rig.Metric("code.reviews", topGroups("week", "code.commits", 2, false)),
			rig.Metric("support.stayed_closed", rig.Period, `{"view":"top","count":3}`)),
		rig.Request(people, october, filtered),
		rig.Request(people[5:6], september, rig.Metric("code.commits", rig.Period, weekly)), // who has no rows
		rig.Request(nil, september, rig.Metric("builds.failure_rate", rig.Period, weekly, byRepository)),
		rig.Request(people[:3], lastDays, operational...),
		rig.Request(people[:3], lastDays, rig.Metric("sandbox.requests", topProcesses), rig.Metric("sandbox.cpu_max", topProcesses)),
	}
}

// repliesTo returns a server's replies, each of which must be a success.
func (s *server) repliesTo(requests [][]byte) [][]byte {
	s.Helper()
	var bodies [][]byte
	for _, request := range requests {
		bodies = append(bodies, s.expect(http.StatusOK, request).Body)
	}
	return bodies
}

// answersEveryView checks the replies to everyView, and that their repeats hit.
func (s *server) answersEveryView(want [][]byte) {
	s.Helper()
	for i, request := range everyView() {
		s.eventually(fmt.Sprint("request ", i, " hits"), func() bool {
			reply := s.expect(http.StatusOK, request)
			if !bytes.Equal(reply.Body, want[i]) {
				s.Fatalf("a %s differs:\n got %.1500s\nwant %.1500s\nrequest: %s", reply.Cache(), reply.Body, want[i], request)
			}
			return reply.Cache() == hit
		})
	}
}

// doctor runs that command with the world's flags.
func (w *world) doctor(flags ...string) (output string, passed bool) {
	output, passed = w.run(append(append([]string{"doctor", "--redis-url=memory"}, w.flags()...), flags...)...)
	return strings.Join(strings.Fields(output), " "), passed
}
