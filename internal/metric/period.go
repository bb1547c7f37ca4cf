package metric

import (
	"slices"
	"strings"
	"time"
)

const day = 24 * time.Hour

// Period is a span of time in UTC.
type Period struct {
	Start, End time.Time // End is exclusive
	// Instants says that it was given as instants and applies to observed_at.
	// Otherwise it is whole days, and applies to metric_date.
	Instants bool
}

// Days returns the period from the first date to the last, both included.
func Days(first, last time.Time) Period {
	return Period{Start: dateInUTC(first), End: dateInUTC(last).Add(day)}
}

// dateInUTC returns the midnight in UTC that starts t's date.
func dateInUTC(t time.Time) time.Time {
	return time.Date(t.Year(), t.Month(), t.Day(), 0, 0, 0, 0, time.UTC)
}

// lastInstant is the latest time within the period.
func (p Period) lastInstant() time.Time { return p.End.Add(-time.Nanosecond) }

// Dates returns the first and the last date that the period touches.
func (p Period) Dates() (first, last time.Time) {
	return p.Start.Truncate(day), p.lastInstant().Truncate(day)
}

// Span is a period as requests and replies spell it.
type Span struct {
	From string `json:"from"`
	To   string `json:"to"`
}

// Span returns the canonical spelling of p.
func (p Period) Span() Span {
	if p.Instants {
		return Span{From: p.Start.Format(time.RFC3339Nano), To: p.End.Format(time.RFC3339Nano)}
	}
	first, last := p.Dates()
	return Span{From: first.Format(time.DateOnly), To: last.Format(time.DateOnly)}
}

// parse returns the period that s spells in some field of a request. Its error is a *Violation.
func (s Span) parse(field string) (Period, error) {
	start, startIsInstant, err := parseDateOrInstant(field+".from", s.From)
	if err != nil {
		return Period{}, err
	}
	end, endIsInstant, err := parseDateOrInstant(field+".to", s.To)
	if err != nil {
		return Period{}, err
	}
	if !endIsInstant {
		end = end.Add(day) // the last date is included
	}
	if !end.After(start) {
		return Period{}, Invalid(field, "the period ends before it starts")
	}
	if end.Sub(start) > maxDays*day {
		return Period{}, Invalid(field, "the period is longer than %d days", maxDays)
	}
	return Period{Start: start, End: end, Instants: startIsInstant || endIsInstant}, nil
}

func parseDateOrInstant(field, text string) (t time.Time, isInstant bool, err error) {
	if date, err := time.Parse("2006-1-2", text); err == nil {
		return date, false, nil
	}
	if instant, err := time.Parse(time.RFC3339, strings.ToUpper(text)); err == nil {
		return instant.UTC(), true, nil
	}
	const problem = "not a date in the form YYYY-MM-DD, nor an instant such as 2026-09-01T08:00:00Z"
	return time.Time{}, false, Invalid(field, problem)
}

// Bucket is the step of a timeseries.
type Bucket string

// The buckets. A week starts on Monday.
const (
	Minute      Bucket = "minute"
	FiveMinutes Bucket = "five_minutes"
	Hour        Bucket = "hour"
	Day         Bucket = "day"
	Week        Bucket = "week"
	Month       Bucket = "month"
	auto        Bucket = "auto"
)

var finestFirst = []Bucket{Minute, FiveMinutes, Hour, Day, Week, Month}

var bucketLengths = map[Bucket]time.Duration{
	Minute:      time.Minute,
	FiveMinutes: 5 * time.Minute,
	Hour:        time.Hour,
	Day:         day,
	Week:        7 * day,
}

// Length returns how long the bucket is. It is zero for Month, whose length varies.
func (b Bucket) Length() time.Duration { return bucketLengths[b] }

// Fine reports whether the bucket is shorter than a day, and so needs observed_at.
func (b Bucket) Fine() bool { return b == Minute || b == FiveMinutes || b == Hour }

// Coarser returns the next longer bucket. It must not be called on Month.
func (b Bucket) Coarser() Bucket { return finestFirst[slices.Index(finestFirst, b)+1] }

// BucketStart returns when the period's i-th bucket starts.
func (p Period) BucketStart(b Bucket, i int) time.Time {
	if b == Month {
		return time.Date(p.Start.Year(), p.Start.Month()+time.Month(i), 1, 0, 0, 0, 0, time.UTC)
	}
	first := p.Start.Truncate(b.Length()) // Truncate counts from a Monday, so this suits weeks too
	return first.Add(time.Duration(i) * b.Length())
}

// BucketIndex returns which of the period's buckets holds t.
func (p Period) BucketIndex(b Bucket, t time.Time) int {
	if b == Month {
		return (t.Year()-p.Start.Year())*12 + int(t.Month()-p.Start.Month())
	}
	return int(t.Sub(p.BucketStart(b, 0)) / b.Length())
}

// CountBuckets returns how many buckets the period touches.
func (p Period) CountBuckets(b Bucket) int { return p.BucketIndex(b, p.lastInstant()) + 1 }

// Format spells the start of a bucket.
func (b Bucket) Format(start time.Time) string {
	if b.Fine() {
		return start.Format(time.RFC3339)
	}
	return start.Format(time.DateOnly)
}
