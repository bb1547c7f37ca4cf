package route

import (
	"regexp"
	"slices"
	"strings"

	"github.com/metricache/metricache/internal/metric"
)

// subject is one kind of query for one metric, as the upstream's log comments name them.
// An empty Query stands for every kind of a metric, and the zero subject for every query.
type subject struct {
	Query  string `json:"query,omitzero"`
	Metric string `json:"metric,omitzero"`
}

const (
	rankingQuery         = "ranking"
	pooledHistogramQuery = "pooled-histogram"
	absenceQuery         = "absence-context"
)

var (
	knownQueries  = []string{"period", "peer", "timeseries", "breakdown", "histogram", "rollup", pooledHistogramQuery, rankingQuery}
	metricKeyForm = regexp.MustCompile(`^[a-z0-9_-]+\.[a-z0-9_.-]+$`)
)

// subjectsOfComment reads a comment such as "period-batch:git.commits,git.prs". It errs
// toward more: a kind that we do not know counts for all of its metric, and other text for everything.
func subjectsOfComment(comment string) []subject {
	query, keys, _ := strings.Cut(comment, ":")
	query = strings.TrimSuffix(query, "-batch")
	known := slices.Contains(knownQueries, query)
	var subjects []subject
	for key := range strings.SplitSeq(keys, ",") {
		switch {
		case known && key != "":
			subjects = append(subjects, subject{query, key})
		case metricKeyForm.MatchString(key):
			subjects = append(subjects, subject{Metric: key})
		default:
			return []subject{{}}
		}
	}
	return subjects
}

// subjectsOfView returns the queries that the upstream runs for a view.
func subjectsOfView(view *metric.View) []subject {
	own := subject{string(view.Kind), view.Metric.Key}
	if view.Kind == metric.HistogramView && view.Pooled() {
		own.Query = pooledHistogramQuery
	}
	if view.Limit == nil {
		return []subject{own}
	}
	return []subject{own, {rankingQuery, view.Limit.RankBy.Key}}
}

// widened returns the subject, and those that count for it too.
func (s subject) widened() [3]subject { return [3]subject{s, {Metric: s.Metric}, {}} }
