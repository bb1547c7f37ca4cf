// Package traffic remembers how requests have fared, for the status page and for Prometheus. It keeps nothing about any person.
package traffic

import (
	"slices"
	"sync"
	"time"
)

// Outcome is how a request, or one metric of it, has fared.
type Outcome int

// The outcomes, from best to worst.
const (
	Hit Outcome = iota
	Miss
	// Uncacheable was answered, but a repeat would be no quicker.
	Uncacheable
	// Refused was the caller's own mistake.
	Refused
	Failed
	outcomes
)

func (o Outcome) String() string {
	return [...]string{"hit", "miss", "uncacheable", "refused", "failed"}[o]
}

// The reasons for which a request fails.
const (
	IdentityDown      = "identity_down"
	IdentityThrottled = "identity_throttled"
	IssuerDown        = "issuer_down"
	WrongIssuer       = "wrong_issuer"
	UpstreamDown      = "upstream_down"
	UpstreamError     = "upstream_error"
	UpstreamThrottled = "upstream_throttled"
	MissingTable      = "missing_table"
	MissingColumn     = "missing_column"
	QueryFailed       = "query_failed"
	PastALimit        = "limit"
	Overloaded        = "overloaded"
	Internal          = "internal"
)

// Result is an outcome and why it came about. Detail is fit for anyone to read.
type Result struct {
	Outcome        Outcome
	Reason, Detail string
}

// Metric is the result of one metric of a request.
type Metric struct {
	Key string
	Result
}

// Request is one that has ended. Its Result is the worst of its metrics'.
type Request struct {
	Result
	Tenant       string
	Metrics      []Metric
	Ended        time.Time
	Took, Origin time.Duration
}

// Tally adds requests up.
type Tally struct {
	ByOutcome     [outcomes]int
	Took, Slowest time.Duration
}

func (t *Tally) add(outcome Outcome, took time.Duration) {
	t.ByOutcome[outcome]++
	t.Took += took
	t.Slowest = max(t.Slowest, took)
}

// Requests is the number of them all.
func (t Tally) Requests() int {
	total := 0
	for _, count := range t.ByOutcome {
		total += count
	}
	return total
}

// Mean is how long one took, or zero if there was none.
func (t Tally) Mean() time.Duration { return t.Took / time.Duration(max(1, t.Requests())) }

const (
	// Minutes is how far the history goes back.
	Minutes = 60
	// mostRecent is the number of requests that are kept whole.
	mostRecent = 256
)

// Recorder is told of every request. The zero value is ready, and is a prometheus.Collector.
type Recorder struct {
	mu       sync.Mutex
	total    Tally
	byMetric map[string]*MetricTally
	minutes  [Minutes]minute // by the Unix minute, in a ring
	recent   [mostRecent]Request
	next     int // in recent
}

type minute struct {
	number int64
	Tally
}

// Note takes in a request.
func (r *Recorder) Note(request Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.total.add(request.Outcome, request.Took)
	number := request.Ended.Unix() / 60
	if r.minutes[number%Minutes].number != number {
		r.minutes[number%Minutes] = minute{number: number}
	}
	r.minutes[number%Minutes].add(request.Outcome, request.Took)
	r.noteMetrics(request)
	// Anyone can send requests that are refused, and must not push the others out.
	last := r.recent[(r.next+mostRecent-1)%mostRecent]
	if request.Outcome == Refused && request.Reason == "" {
		return
	}
	if request.Reason == WrongIssuer && last.Reason == WrongIssuer {
		r.next = (r.next + mostRecent - 1) % mostRecent
	}
	r.recent[r.next] = request
	r.next = (r.next + 1) % mostRecent
}

// Summary is what a Recorder knows at one moment.
type Summary struct {
	Total Tally
	// Metrics has the most requested first.
	Metrics []MetricTally
	// History has a Tally for each minute, and Recent the latest requests. Both end with the newest.
	History [Minutes]Tally
	Recent  []Request
}

// Summary returns a copy of all that is known.
func (r *Recorder) Summary(now time.Time) Summary {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := Summary{Total: r.total, Metrics: r.metricTallies()}
	for _, m := range r.minutes {
		if age := now.Unix()/60 - m.number; age >= 0 && age < Minutes {
			s.History[Minutes-1-age] = m.Tally
		}
	}
	s.Recent = slices.Concat(r.recent[r.next:], r.recent[:r.next])
	s.Recent = slices.DeleteFunc(s.Recent, func(request Request) bool { return request.Ended.IsZero() })
	return s
}
