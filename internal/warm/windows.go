package warm

import (
	"slices"
	"time"

	"github.com/metricache/metricache/internal/metric"
)

// windowNames has the dashboard's rolling windows. It opens on the month.
var windowNames = []string{"month", "week", "quarter", "year"}

// dashboardWindow is a window that ends yesterday, and the two ways to give the one before it.
type dashboardWindow struct{ current, backByCalendar, backByDays metric.Period }

func dashboardWindowOf(name string, today time.Time) dashboardWindow {
	last := dateOf(today).AddDate(0, 0, -1)
	first := stepBack(name, last).AddDate(0, 0, 1)
	current := metric.Days(first, last)
	return dashboardWindow{
		current:        current,
		backByCalendar: metric.Days(stepBack(name, first), stepBack(name, last)),
		backByDays:     metric.Period{Start: current.Start.Add(-current.End.Sub(current.Start)), End: current.Start},
	}
}

func dateOf(t time.Time) time.Time {
	return time.Date(t.Year(), t.Month(), t.Day(), 0, 0, 0, 0, time.UTC)
}

// stepBack moves a date back by a window's length. A step of months stays within the month that it lands in.
func stepBack(name string, date time.Time) time.Time {
	months := time.Month(1)
	switch name {
	case "week":
		return date.AddDate(0, 0, -7)
	case "year":
		return date.AddDate(-1, 0, 0)
	case "quarter":
		months = 3
	}
	monthEnd := time.Date(date.Year(), date.Month()-months+1, 0, 0, 0, 0, 0, time.UTC)
	return monthEnd.AddDate(0, 0, min(0, date.Day()-monthEnd.Day()))
}

// Windows returns the periods that Insight's dashboard asks for on a day: for each name the window
// that ends the day before, and the one before that. The dashboard moves that one back by the
// calendar; where moving it by the window's number of days gives other dates, those come too, last.
func Windows(names []string, today time.Time) []metric.Period {
	var periods, byDays []metric.Period
	for _, name := range windowNames {
		if !slices.Contains(names, name) {
			continue
		}
		w := dashboardWindowOf(name, today)
		periods = append(periods, w.current, w.backByCalendar)
		if w.backByDays != w.backByCalendar {
			byDays = append(byDays, w.backByDays)
		}
	}
	return append(periods, byDays...)
}
