package admin

import (
	"cmp"
	"fmt"
	"html/template"
	"math"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/metricache/metricache/api/traffic"
	"github.com/metricache/metricache/fragment"
)

// helpers are the functions that the page's template may call.
var helpers = template.FuncMap{
	"hitRate":  hitRate,
	"duration": duration,
	"reason":   reasonInWords,
	"ago":      humanize.Time,
	"number":   func(n int) string { return humanize.Comma(int64(n)) },
	"failed":   func(t traffic.Tally) int { return t.ByOutcome[traffic.Failed] },
	"refused":  func(t traffic.Tally) int { return t.ByOutcome[traffic.Refused] },
	"answered": func(t traffic.Tally) int {
		return t.Requests() - t.ByOutcome[traffic.Failed] - t.ByOutcome[traffic.Refused]
	},
}

// hitRate leaves out the requests that were the caller's mistake.
func hitRate(t traffic.Tally) string {
	requests := t.Requests() - t.ByOutcome[traffic.Refused]
	if requests == 0 {
		return "–"
	}
	return fmt.Sprintf("%d%%", 100*t.ByOutcome[traffic.Hit]/requests)
}

func duration(d time.Duration) string {
	if d < time.Second {
		return fmt.Sprintf("%.0f ms", math.Ceil(d.Seconds()*1000))
	}
	return fmt.Sprintf("%.1f s", d.Seconds())
}

var reasonWords = map[string]string{
	fragment.FirstAsked:               "not asked for before",
	fragment.TableChanged:             "a table changed",
	fragment.NewRevision:              "a new release or a purge",
	fragment.StillLearning:            "its tables are not learned yet",
	fragment.AskedAnew:                "the caller sent no-cache",
	fragment.FailedView:               "the upstream could not compute it",
	string(fragment.Uncacheable):      "cannot be cached",
	string(fragment.Disabled):         "caching is off",
	string(fragment.EpochMoved):       "a table keeps changing",
	string(fragment.EpochUnavailable): "epochs could not be read in time",
}

func reasonInWords(r traffic.Result) string {
	words := cmp.Or(reasonWords[r.Reason], strings.ReplaceAll(r.Reason, "_", " "))
	return strings.TrimSuffix(words+": "+r.Detail, ": ")
}
