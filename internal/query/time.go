package query

import (
	"strconv"
	"time"

	"github.com/metricache/metricache/internal/metric"
)

// Untimed starts the message of a statement that fails because it needs
// observed_at and a row has none. The metric's key follows, in brackets.
const Untimed = "metricache: no observed_at in "

// timed reports whether m's rows enter the view by observed_at, not by metric_date.
func timed(view *metric.View, m *metric.Metric) bool {
	return view.Period.Instants || view.Bucket.Fine() || m.Computation.Aggregate == metric.Increase
}

// dates returns the metric_dates that can hold m's rows for the view.
func dates(view *metric.View, m *metric.Metric) (first, last time.Time) {
	if !timed(view, m) {
		return view.Period.Dates()
	}
	// metric_date may be a local date, up to a day away from the one in UTC.
	first, last = metric.Period{Start: view.Period.Start.Add(-m.Computation.Lookback), End: view.Period.End}.Dates()
	return first.AddDate(0, 0, -1), last.AddDate(0, 0, 1)
}

func (b *builder) between(first, last time.Time) string {
	return "metric_date BETWEEN " + b.date(first) + " AND " + b.date(last)
}

// observed passes the rows of the period, from start on. It passes the period's
// rows that have no observed_at too, for requireTimes to find.
func (b *builder) observed(period metric.Period, start time.Time) string {
	return "ifNull(observed_at >= " + b.instant(start) + " AND observed_at < " + b.instant(period.End) + ", " + b.between(period.Dates()) + ")"
}

// requireTimes is a HAVING condition that fails the statement, where leaving rows out would give a wrong answer.
func (o observations) requireTimes() string {
	return "NOT throwIf(" + o.call("countIf", "", o.where(o.metric.Measures, "isNull(observed_at)")) + " > 0, " + literal(Untimed+"["+o.metric.Key+"]") + ")"
}

// increases wraps a counter's rows, giving each the rise since the sample before
// it in its series. Samples of one instant count in rising order.
func increases(rows string) string {
	const sample = "toNullable(toFloat64(value))"
	const previous = "lagInFrame(" + sample + ") OVER (PARTITION BY source_key, entity_id, measure_key, " +
		"arraySort(arrayZip(dimensions.1, dimensions.2)), isNull(value) ORDER BY observed_at, value ROWS BETWEEN 1 PRECEDING AND CURRENT ROW)"
	return "FROM (SELECT source_key, entity_id, measure_key, metric_date, observed_at, dimensions, " + previous + " AS _previous,\n" +
		"  multiIf(isNull(value), NULL, isNull(_previous), 0, " + sample + " < _previous, " + sample + ", " + sample + " - _previous) AS _increase\n" + rows + ")"
}

// bucketStart is the Unix time at which a row's bucket starts.
func bucketStart(view *metric.View) string {
	if view.Bucket.Fine() {
		seconds := strconv.Itoa(int(view.Bucket.Length().Seconds()))
		return "toInt64(intDiv(toUnixTimestamp(assumeNotNull(observed_at)), " + seconds + ")) * " + seconds
	}
	date := "metric_date"
	if timed(view, view.Metric) {
		date = "toDate(assumeNotNull(observed_at), 'UTC')"
	}
	switch view.Bucket {
	case metric.Week:
		date = "toMonday(" + date + ")"
	case metric.Month:
		date = "toStartOfMonth(" + date + ")"
	}
	return "toInt64(toInt32(" + date + ")) * 86400"
}
