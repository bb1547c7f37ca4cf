package warm

import (
	"slices"
	"time"

	"github.com/metricache/metricache/internal/metric"
)

// windows is a view's period and its compare_to.
type windows struct {
	period    metric.Period
	compareTo metric.Span
}

func windowsOf(view *metric.View) windows { return windows{view.Period, view.Relay.CompareTo} }

// windowsToKeep returns the windows in which to keep a view that was last asked for at some time.
// A rolling window is kept as it will be asked for on each of days, and any other as it is.
func windowsToKeep(asked windows, lastUse time.Time, days []time.Time) []windows {
	var kept []windows
	for _, day := range days {
		if w := asked.on(lastUse, day); !slices.Contains(kept, w) {
			kept = append(kept, w)
		}
	}
	return kept
}

// on returns what the dashboard that asked for w on one day asks for on another.
func (w windows) on(asked, other time.Time) windows {
	if w.period.Instants || dateOf(asked).Equal(dateOf(other)) {
		return w
	}
	if period, isDashboards := dashboardPeriodOn(w.period.Span(), asked, other); isDashboards {
		compareTo, isDashboards := dashboardPeriodOn(w.compareTo, asked, other)
		if w.compareTo == (metric.Span{}) {
			return windows{period: period}
		}
		if isDashboards {
			return windows{period, compareTo.Span()}
		}
	}
	length := w.period.End.Sub(w.period.Start)
	endsYesterday := w.period.End.Equal(dateOf(asked))
	precedesOne := w.period.End.Add(length).Equal(dateOf(asked))
	if !endsYesterday && !precedesOne {
		return w
	}
	shift := dateOf(other).Sub(dateOf(asked))
	return windows{
		period:    metric.Period{Start: w.period.Start.Add(shift), End: w.period.End.Add(shift)},
		compareTo: metric.Span{From: shiftDate(w.compareTo.From, shift), To: shiftDate(w.compareTo.To, shift)},
	}
}

// dashboardPeriodOn is on for one of the dashboard's own periods, whose lengths follow the calendar.
func dashboardPeriodOn(span metric.Span, asked, other time.Time) (metric.Period, bool) {
	for _, name := range windowNames {
		before := dashboardWindowOf(name, asked)
		after := dashboardWindowOf(name, other)
		switch span {
		case before.current.Span():
			return after.current, true
		case before.backByCalendar.Span():
			return after.backByCalendar, true
		case before.backByDays.Span():
			return after.backByDays, true
		}
	}
	return metric.Period{}, false
}

// shiftDate leaves an empty date as it is.
func shiftDate(text string, shift time.Duration) string {
	date, err := time.Parse(time.DateOnly, text)
	if err != nil {
		return text
	}
	return date.Add(shift).Format(time.DateOnly)
}
