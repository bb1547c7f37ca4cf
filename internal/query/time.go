package query

import (
	"fmt"
	"time"

	"github.com/metricache/metricache/internal/clickhouse/quote"
	"github.com/metricache/metricache/internal/metric"
)

// Untimed starts the message of a statement that fails because it needs
// observed_at and a row has none. The metric's key follows, in brackets.
const Untimed = "metricache: no observed_at in "

// isTimed reports whether m's rows enter the view by observed_at, not by metric_date.
func isTimed(view *metric.View, m *metric.Metric) bool {
	return view.Period.Instants || view.Bucket.Fine() || isIncrease(m)
}

// firstInstant is the earliest observed_at that the view needs of m. An increase looks back before the period.
func firstInstant(view *metric.View, m *metric.Metric) time.Time {
	return view.Period.Start.Add(-m.Computation.Lookback)
}

// dates returns the metric_dates that can hold m's rows for the view.
func dates(view *metric.View, m *metric.Metric) (first, last time.Time) {
	if !isTimed(view, m) {
		return view.Period.Dates()
	}
	// metric_date may be a local date, up to a day away from the one in UTC.
	first, last = metric.Period{Start: firstInstant(view, m), End: view.Period.End}.Dates()
	return first.AddDate(0, 0, -1), last.AddDate(0, 0, 1)
}

// DateCheck is the function that fails a statement if metric_date is no date or time. A number could stand for anything.
const DateCheck = "toQuarter"

const dateColumn = "metric_date"

func datedCheck(column string) string { return "NOT ignore(" + DateCheck + "(" + column + "))" }

// daySQL is the date of a row that has passed datedBetween, whether its column holds a date or a time.
const daySQL = "assumeNotNull(toDate32(" + dateColumn + "))"

func (b *builder) datedBetween(column string, first, last time.Time) string {
	return "toDate32(" + column + ") BETWEEN " + b.date(first) + " AND " + b.date(last)
}

// observedSince passes the rows from start to the period's end. It also passes
// the period's rows that have no observed_at, for requireTimes to find.
func (b *builder) observedSince(start time.Time, period metric.Period) string {
	from := b.instant(start)
	until := b.instant(period.End)
	first, last := period.Dates()
	datedInPeriod := b.datedBetween(dateColumn, first, last)
	return "ifNull(observed_at >= " + from + " AND observed_at < " + until + ", " + datedInPeriod + ")"
}

// requireTimes is a HAVING condition that fails the statement if a row has no
// observed_at. Leaving such rows out would give a wrong answer.
func (o observations) requireTimes() string {
	untimedRows := o.call("countIf", "", o.where(o.metric.Measures, "isNull(observed_at)"))
	message := quote.Text(Untimed + "[" + o.metric.Key + "]")
	return "NOT throwIf(" + untimedRows + " > 0, " + message + ")"
}

const fineBucketSQL = `toInt64(intDiv(toUnixTimestamp(assumeNotNull(observed_at)), %[1]d)) * %[1]d`

// bucketStart is the Unix time at which a row's bucket starts.
func bucketStart(view *metric.View) string {
	if view.Bucket.Fine() {
		return fmt.Sprintf(fineBucketSQL, view.Bucket.Length()/time.Second)
	}
	date := daySQL
	if isTimed(view, view.Metric) {
		date = "toDate32(assumeNotNull(observed_at), 'UTC')"
	}
	day := "toInt32(" + date + ")"
	// toMonday and toStartOfMonth know no day before 1970.
	switch view.Bucket {
	case metric.Week:
		day += " - toDayOfWeek(" + date + ") + 1"
	case metric.Month:
		day += " - toDayOfMonth(" + date + ") + 1"
	}
	return "toInt64(" + day + ") * 86400"
}
