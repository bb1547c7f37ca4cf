package route

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/metricache/metricache/internal/clickhouse"
	"github.com/metricache/metricache/internal/flow"
	"github.com/metricache/metricache/internal/metric"
)

const (
	// The log is read this often: while caching waits for it, while it does not, and while it cannot be read.
	eagerPoll  = 200 * time.Millisecond
	steadyPoll = 2 * time.Second
	failedPoll = 10 * time.Second
	// A view is waited for eagerly for a little longer than ClickHouse's default time between flushes.
	eagerFor = 10 * time.Second
	// On a busy server, the end of a query can be logged this long after its last row was sent.
	lateEntries = 2 * time.Second
	// longestLookBack bounds one reading of the log.
	longestLookBack = 10 * time.Minute
)

// Log is ClickHouse's query log.
type Log interface {
	Read(ctx context.Context, last time.Duration) (clickhouse.LogReading, error)
	Grant() string
}

// Learner finds out from the query log what the upstream's queries read.
//
// The log does not say which pod ran a query, and it is written late. So a view counts as shown
// only once our own upstream has answered it, and the log is complete past that moment.
// Other releases' queries may then count too, which can only make a view depend on more.
type Learner struct {
	knowledge *Knowledge
	queryLog  Log
	log       *slog.Logger
	wake      chan struct{}

	mu sync.Mutex
	// unreadSince is when the earliest call began whose queries may not have been read yet. It is zero if there is none.
	unreadSince time.Time
	lastCall    time.Time
	awaited     map[subject]*awaited

	// Only Run uses these.
	finished map[subject]bool
	revision string
	warned   map[string]bool
}

// awaited is a subject that the upstream has answered and the log has not shown.
type awaited struct {
	revision  string
	aggregate metric.Aggregate
	first     time.Time // when it was first answered
	answered  time.Time // zero once the log has been found to lack that call's queries
}

// NewLearner returns a Learner. Call its Run.
func NewLearner(knowledge *Knowledge, queryLog Log, log *slog.Logger) *Learner {
	return &Learner{
		knowledge: knowledge, queryLog: queryLog, log: log, wake: make(chan struct{}, 1),
		awaited: map[subject]*awaited{}, warned: map[string]bool{},
	}
}

// NoteCall says that the upstream has just answered a call which began then. views has each
// view that it computed, with the aggregate that the reply named.
func (l *Learner) NoteCall(began time.Time, views map[*metric.View]metric.Aggregate) {
	state := l.knowledge.latest()
	if began.Before(state.since) { // it may have been the release before
		return
	}
	now := time.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	wasIdle := l.unreadSince.IsZero()
	if wasIdle || began.Before(l.unreadSince) {
		l.unreadSince = began
	}
	l.lastCall = now
	anyNew := false
	for view, aggregate := range views {
		for _, s := range subjectsOfView(view) {
			if s.Query == rankingQuery {
				aggregate = "" // the reply named that of the view's own metric, which came first
			}
			a := l.awaited[s]
			switch {
			case state.shown[s]:
			case a == nil || a.revision != state.revision:
				l.awaited[s] = &awaited{revision: state.revision, aggregate: aggregate, first: now, answered: now}
				anyNew = true
			case a.answered.IsZero():
				a.answered = now
			}
		}
	}
	if wasIdle || anyNew {
		select {
		case l.wake <- struct{}{}:
		default:
		}
	}
}

// Run reads the log while there are calls whose queries it has not read, until ctx ends.
func (l *Learner) Run(ctx context.Context) {
	for ctx.Err() == nil {
		var due <-chan time.Time
		if since := l.unread(); !since.IsZero() {
			if err := l.read(ctx, since); err != nil {
				flow.Sleep(ctx, failedPoll)
				continue
			}
			flow.Sleep(ctx, eagerPoll)
			due = time.After(l.pause() - eagerPoll)
		}
		select {
		case <-due:
		case <-l.wake:
		case <-ctx.Done():
		}
	}
}

func (l *Learner) unread() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.unreadSince
}

func (l *Learner) pause() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, a := range l.awaited {
		if time.Since(a.first) < eagerFor {
			return eagerPoll
		}
	}
	return steadyPoll
}

// read takes in the queries since some time.
func (l *Learner) read(ctx context.Context, since time.Time) error {
	revision := l.knowledge.latest().revision
	if revision != l.revision {
		l.revision = revision
		l.finished = map[subject]bool{}
	}
	began := time.Now()
	logged, err := l.queryLog.Read(ctx, min(began.Sub(since), longestLookBack))
	// ClickHouse creates the log's table when it first writes to it.
	if err != nil && !clickhouse.IsMissing(err) {
		l.noteFailure(ctx, err)
		return err
	}
	l.setClosed(false)
	facts := l.factsOf(logged.Queries)
	facts = append(facts, l.settle(logged.Complete, began.Add(-longestLookBack))...)
	l.knowledge.add(ctx, revision, facts...)
	return nil
}

func (l *Learner) noteFailure(ctx context.Context, err error) {
	if clickhouse.IsDenied(err) {
		l.setClosed(true)
		l.warnOnce("the ClickHouse user may not read the query log, so only metrics of the catalog are cached", "fix", l.queryLog.Grant())
	} else if ctx.Err() == nil {
		l.warnOnce("the query log was not read", "error", err)
	}
}

func (l *Learner) setClosed(closed bool) {
	l.knowledge.update(l.revision, func(next *knowledgeState) {
		if next.logClosed != closed {
			next.learned = next.clone()
			next.logClosed = closed
		}
	})
}

func (l *Learner) warnOnce(message string, args ...any) {
	if !l.warned[message] {
		l.warned[message] = true
		l.log.Warn(message, args...)
	}
}

func (l *Learner) factsOf(logged []clickhouse.LoggedQueries) []fact {
	var facts []fact
	for _, queries := range logged {
		absences := queries.Comment == absenceQuery
		for _, s := range subjectsOfComment(queries.Comment) {
			facts = append(facts, fact{Subject: s, Relations: queries.Relations, Problem: queries.Problem, Absences: absences && queries.Finished})
			// The query for absences runs beside every view, so it shows none of them.
			if queries.Finished && !absences {
				l.finished[s] = true
			}
		}
	}
	return facts
}

// settle returns a fact for each awaited subject that the log has shown, now that it is complete until
// some time. What was answered before tooOld is beyond a reading's reach, and has to be answered again.
func (l *Learner) settle(complete, tooOld time.Time) []fact {
	l.mu.Lock()
	defer l.mu.Unlock()
	var facts []fact
	for s, a := range l.awaited {
		widened := s.widened()
		inLog := slices.ContainsFunc(widened[:], func(s subject) bool { return l.finished[s] })
		switch {
		case a.revision != l.revision:
			if a.revision != l.knowledge.latest().revision {
				delete(l.awaited, s)
			}
		case a.answered.IsZero():
		case a.answered.Before(tooOld), a.answered.Before(complete.Add(-lateEntries)) && !inLog:
			a.answered = time.Time{}
			l.warnOnce("the query log shows no query for a view that the upstream has answered, so only a catalog can have it cached; "+
				"check --upstream-log-comment, and that both use the same ClickHouse server", "metric", s.Metric, "query", s.Query)
		case a.answered.Before(complete) && inLog:
			facts = append(facts, fact{Subject: s, Shown: true, Aggregate: a.aggregate})
			delete(l.awaited, s)
		}
	}
	if l.lastCall.Before(complete.Add(-lateEntries)) || l.lastCall.Before(tooOld) {
		l.unreadSince = time.Time{}
	} else if l.unreadSince.Before(complete) {
		l.unreadSince = complete
	}
	return facts
}
