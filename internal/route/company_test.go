package route

import (
	"slices"
	"testing"

	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/internal/metric"
	"github.com/metricache/metricache/internal/upstream"
)

func TestCompanyIsWhatMayCountSubjectsInTheSameStatement(t *testing.T) {
	shown := func(key string, aggregate metric.Aggregate, table string) fact {
		return fact{Subject: subject{"period", key}, Aggregate: aggregate, Relations: []epoch.Relation{{Name: table}, {Name: "people"}}}
	}
	r := &routes{inputs: inputs{learned: newLearned("").with([]fact{
		shown("chat.days", metric.DistinctCount, "chat"), shown("chat.breadth", metric.DistinctCount, "chat"),
		shown("chat.rate", metric.Ratio, "chat"), shown("chat.sent", metric.Sum, "chat"), shown("git.days", metric.DistinctCount, "git"),
	})}}
	var views []*metric.View
	for _, key := range []string{"chat.days", "chat.breadth", "chat.rate", "chat.sent", "git.days", "new.metric"} {
		views = append(views, viewOf(metric.PeriodView, key))
	}
	views = append(views, viewOf(metric.PeerView, "chat.breadth"))
	for i, want := range map[int][]*metric.View{0: {views[1], views[2], views[5]}, 2: nil, 3: nil, 4: {views[5]}} {
		if got := r.companyOf(views[i], views); !slices.Equal(got, want) {
			t.Errorf("%s has %d in its company, want %d", views[i].Metric.Key, len(got), len(want))
		}
	}
}

func TestCatalogOfAnotherReleaseIsAMismatch(t *testing.T) {
	ours := &metric.Catalog{Metrics: map[string]*metric.Metric{
		"git.commits": {Key: "git.commits", EntityType: metric.Person, Source: &metric.Source{}, Computation: metric.Computation{Aggregate: metric.Sum}},
	}}
	commits := metric.Definition{Key: "git.commits", Origin: "builtin"}
	for want, listed := range map[string][]metric.Definition{
		"":                               {commits, {Key: "our.own", Origin: "custom"}},
		"it lacks git.prs":               {commits, {Key: "git.prs", Origin: "builtin"}},
		"the upstream lacks git.commits": {},
	} {
		if got := mismatch(ours, &upstream.Listing{Metrics: listed}); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
