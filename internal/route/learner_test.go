package route

import (
	"context"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/metricache/metricache/cache"
	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/internal/clickhouse"
	"github.com/metricache/metricache/internal/metric"
)

// flushedLog is a query log that shows what was flushed.
type flushedLog struct {
	through time.Time
	queries []clickhouse.LoggedQueries
}

func (l *flushedLog) Read(context.Context, time.Duration) (clickhouse.LogReading, error) {
	return clickhouse.LogReading{Complete: l.through, Queries: l.queries}, nil
}

func (l *flushedLog) Grant() string { return "" }

// learning is a learner that reads only when it is told to.
type learning struct {
	*testing.T
	*Learner
	flushed *flushedLog
}

func newLearning(t *testing.T) learning {
	log := slog.New(slog.DiscardHandler)
	store, err := cache.New(cache.Options{URL: cache.MemoryOnly, TTL: time.Hour, Log: log, Registry: prometheus.NewRegistry()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = store.Close(context.Background()) })
	flushed := &flushedLog{}
	return learning{t, NewLearner(NewKnowledge("a", store, log), flushed, log), flushed}
}

func (l learning) answer(view *metric.View) {
	time.Sleep(time.Second)
	l.NoteCall(time.Now(), map[*metric.View]metric.Aggregate{view: metric.Sum})
}

// flush writes queries to the log, and all others until now.
func (l learning) flush(comment string, tables ...string) {
	time.Sleep(time.Second)
	queries := clickhouse.LoggedQueries{Comment: comment, Finished: true}
	for _, table := range tables {
		queries.Relations = append(queries.Relations, epoch.Relation{Name: table})
	}
	l.flushed.queries = append(l.flushed.queries, queries)
	l.flushed.through = time.Now()
}

// expect reads the log. The view must then be shown or not, and depend on exactly these tables.
func (l learning) expect(view *metric.View, shown bool, tables ...string) {
	l.Helper()
	time.Sleep(time.Second)
	if err := l.read(l.Context(), time.Now()); err != nil {
		l.Fatal(err)
	}
	got := l.knowledge.latest().dependenciesOf(view)
	sameTables := slices.EqualFunc(got.relations, tables, func(r epoch.Relation, name string) bool { return r.Name == name })
	if got.shown != shown || !sameTables {
		l.Fatalf("got %+v, want shown %t with %v", got, shown, tables)
	}
}

func viewOf(kind metric.Kind, key string) *metric.View {
	return &metric.View{Kind: kind, Metric: &metric.Metric{Key: key}}
}

func TestViewIsShownOnlyOnceTheLogIsCompletePastItsAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLearning(t)
		view := viewOf(metric.PeriodView, "git.commits")
		l.flush("period-batch:git.commits,git.prs", "git") // by another pod, perhaps of another release
		l.answer(view)
		l.expect(view, false, "git")
		l.expect(view, false, "git")
		l.flush("period-batch:git.commits", "git", "people")
		l.expect(view, true, "git", "people")
		l.expect(viewOf(metric.PeerView, "git.commits"), false)
		l.expect(viewOf(metric.PeriodView, "git.prs"), false, "git")

		l.flush("something-new", "everywhere")
		l.expect(view, true, "everywhere", "git", "people")

		l.knowledge.NoteRestart(t.Context())
		l.flushed.queries = nil
		l.expect(view, false)
	})
}

func TestQueryForAbsencesShowsNoView(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLearning(t)
		view := viewOf(metric.PeriodView, "git.commits")
		l.answer(view)
		l.expect(view, false)
		l.flush(absenceQuery, "leave")
		l.expect(view, false, "leave")
	})
}

func TestCommentsErrTowardMore(t *testing.T) {
	for comment, want := range map[string][]subject{
		"peer-batch:a.b,c.d": {{"peer", "a.b"}, {"peer", "c.d"}},
		"ranking:a.b":        {{"ranking", "a.b"}},
		"funnel:a.b":         {{Metric: "a.b"}},
		"funnel:a.b,step 2":  {{}},
		"period-batch":       {{}},
	} {
		if got := subjectsOfComment(comment); !slices.Equal(got, want) {
			t.Errorf("%s counts for %v", comment, got)
		}
	}
}
