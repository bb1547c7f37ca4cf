package metric

import "time"

const day = 24 * time.Hour

// Period is a span of whole days in UTC.
type Period struct {
	Start, End time.Time // End is exclusive
}

// Days returns the period from the first date to the last, both included.
func Days(first, last time.Time) Period {
	date := func(t time.Time) time.Time { return time.Date(t.Year(), t.Month(), t.Day(), 0, 0, 0, 0, time.UTC) }
	return Period{Start: date(first), End: date(last).Add(day)}
}

// Dates returns the first and the last date that the period touches.
func (p Period) Dates() (first, last time.Time) {
	return p.Start.Truncate(day), p.End.Add(-1).Truncate(day)
}

// Span is a period as requests and replies spell it.
type Span struct {
	From string `json:"from"`
	To   string `json:"to"`
}

// Span returns the canonical spelling of p.
func (p Period) Span() Span {
	first, last := p.Dates()
	return Span{From: first.Format(time.DateOnly), To: last.Format(time.DateOnly)}
}

func (s Span) parse() (Period, error) {
	const layout = "2006-1-2"
	first, err := time.Parse(layout, s.From)
	if err != nil {
		return Period{}, Invalid("period.from", "not a date in the form YYYY-MM-DD")
	}
	last, err := time.Parse(layout, s.To)
	if err != nil {
		return Period{}, Invalid("period.to", "not a date in the form YYYY-MM-DD")
	}
	p := Days(first, last)
	switch {
	case !p.End.After(p.Start):
		return p, Invalid("period", "the period ends before it starts")
	case p.End.Sub(p.Start) > maxDays*day:
		return p, Invalid("period", "the period is longer than %d days", maxDays)
	}
	return p, nil
}

// Bucket is the step of a timeseries.
type Bucket string

// The buckets. A week starts on Monday.
const (
	Day   Bucket = "day"
	Week  Bucket = "week"
	Month Bucket = "month"
)

// bucketLengths holds every bucket but Month. Time.Truncate counts from a Monday.
var bucketLengths = map[Bucket]time.Duration{Day: day, Week: 7 * day}

// BucketStart returns when the period's i-th bucket starts.
func (p Period) BucketStart(b Bucket, i int) time.Time {
	if b == Month {
		return time.Date(p.Start.Year(), p.Start.Month()+time.Month(i), 1, 0, 0, 0, 0, time.UTC)
	}
	return p.Start.Truncate(bucketLengths[b]).Add(time.Duration(i) * bucketLengths[b])
}

// BucketIndex returns which of the period's buckets holds t.
func (p Period) BucketIndex(b Bucket, t time.Time) int {
	if b == Month {
		return (t.Year()-p.Start.Year())*12 + int(t.Month()-p.Start.Month())
	}
	return int(t.Sub(p.BucketStart(b, 0)) / bucketLengths[b])
}

// CountBuckets returns how many buckets the period touches.
func (p Period) CountBuckets(b Bucket) int { return p.BucketIndex(b, p.End.Add(-1)) + 1 }

// Format spells the start of a bucket.
func (b Bucket) Format(start time.Time) string { return start.Format(time.DateOnly) }
