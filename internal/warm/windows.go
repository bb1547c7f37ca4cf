package warm

import (
	"slices"
	"time"

	"github.com/metricache/metricache/internal/metric"
)

// windowMonths is the length of the windows whose ends stay within their month.
var windowMonths = map[string]int{"month": 1, "quarter": 3}

// Windows returns the periods that Insight's dashboard asks for on a day: for
// each name the window that ends the day before, and its twin. The dashboard
// moves the twin back by the calendar; where moving it by the window's number
// of days gives other dates, that twin comes too, last.
func Windows(names []string, today time.Time) (periods []metric.Period) {
	last := time.Date(today.Year(), today.Month(), today.Day()-1, 0, 0, 0, 0, time.UTC)
	var byDays []metric.Period
	for _, name := range []string{"month", "week", "quarter", "year"} { // the dashboard opens on the month
		if !slices.Contains(names, name) {
			continue
		}
		back := func(t time.Time) time.Time {
			switch name {
			case "week":
				return t.AddDate(0, 0, -7)
			case "year":
				return t.AddDate(-1, 0, 0)
			}
			monthEnd := time.Date(t.Year(), t.Month()-time.Month(windowMonths[name])+1, 0, 0, 0, 0, 0, time.UTC)
			return monthEnd.AddDate(0, 0, min(0, t.Day()-monthEnd.Day()))
		}
		first := back(last).AddDate(0, 0, 1)
		window, twin := metric.Days(first, last), metric.Days(back(first), back(last))
		periods = append(periods, window, twin)
		if moved := (metric.Period{Start: window.Start.Add(-window.End.Sub(window.Start)), End: window.Start}); moved != twin {
			byDays = append(byDays, moved)
		}
	}
	return append(periods, byDays...)
}
