package route

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/metricache/metricache/cache"
	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/internal/flow"
	"github.com/metricache/metricache/internal/metric"
)

const (
	// factsVersion changes whenever the meaning of a stored fact does.
	factsVersion = "facts1:"
	// learnedSignal is raised when a replica has shared new facts.
	learnedSignal = "learned"
	// restartSignal, followed by the revision, is raised when the upstream has restarted under it.
	restartSignal = "restart:"
	// reconcileEvery is how often Redis is given back the facts that it has lost.
	reconcileEvery = time.Minute
)

// Knowledge keeps what all replicas have learned of the upstream. It starts anew with each
// revision, with each restart of the upstream, and with a purge of everything.
type Knowledge struct {
	revision string
	signals  *cache.Signals
	facts    cache.Facts
	log      *slog.Logger

	mu    sync.Mutex // held to change current
	state atomic.Pointer[knowledgeState]
	loads *flow.Rounds[struct{}, struct{}]
}

type knowledgeState struct {
	*learned
	lifetime lifetime
	since    time.Time
	// loaded is the stamp of learnedSignal when the facts were last read from Redis, or -1.
	loaded int64
}

// lifetime has the stamps of the events that end what was learned.
type lifetime struct{ restart, purge int64 }

// NewKnowledge returns Knowledge of the upstream with this --upstream-revision. Run its Reconcile.
func NewKnowledge(revision string, store *cache.Cache, log *slog.Logger) *Knowledge {
	k := &Knowledge{revision: revision, signals: store.Signals(), facts: store.Facts(), log: log}
	k.loads = flow.NewRounds(func([]struct{}) (struct{}, error) { return struct{}{}, k.load() })
	k.state.Store(k.newState(lifetime{}))
	return k
}

func (k *Knowledge) newState(l lifetime) *knowledgeState {
	revision := fmt.Sprintf("%q %d %d", k.revision, l.restart, l.purge)
	return &knowledgeState{learned: newLearned(revision), lifetime: l, since: time.Now(), loaded: -1}
}

// latest returns what this replica knows of the upstream as it is now.
func (k *Knowledge) latest() *knowledgeState {
	if state := k.state.Load(); state.lifetime == k.lifetimeNow() {
		return state
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if now := k.lifetimeNow(); k.state.Load().lifetime != now {
		k.state.Store(k.newState(now))
	}
	return k.state.Load()
}

func (k *Knowledge) lifetimeNow() lifetime {
	stamps := k.signals.Latest()
	return lifetime{restart: stamps.Of(restartSignal + k.revision), purge: stamps.Of(cache.PurgeSignal)}
}

// current is latest, after reading what other replicas have learned if there is news.
func (k *Knowledge) current(ctx context.Context) *learned {
	shared := k.signals.Known(ctx).Of(learnedSignal)
	if k.latest().loaded != shared {
		_, _ = k.loads.Ask(struct{}{}).Wait(ctx)
	}
	return k.latest().learned
}

func keyOfFacts(revision string) string {
	return fmt.Sprintf("%s{%x}", factsVersion, epoch.DigestOf(revision))
}

// load takes in the facts that Redis has. After a failure it is left to Reconcile, so that no further request waits.
func (k *Knowledge) load() error {
	state := k.latest()
	stamp := k.signals.Latest().Of(learnedSignal)
	if state.loaded == stamp {
		return nil
	}
	texts, err := k.facts.All(context.Background(), keyOfFacts(state.revision))
	k.update(state.revision, func(next *knowledgeState) {
		next.learned = next.with(decodeFacts(texts))
		next.loaded = stamp
	})
	return err
}

func decodeFacts(texts []string) []fact {
	var facts []fact
	for _, text := range texts {
		var f fact
		if json.Unmarshal([]byte(text), &f) == nil {
			facts = append(facts, f)
		}
	}
	return facts
}

func encodeFacts(facts []fact) []string {
	texts := make([]string, len(facts))
	for i, f := range facts {
		texts[i] = string(metric.Marshal(f))
	}
	return texts
}

// update edits a copy of the state and puts it in place, unless the revision is over.
func (k *Knowledge) update(revision string, edit func(*knowledgeState)) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if next := new(*k.state.Load()); next.revision == revision {
		edit(next)
		k.state.Store(next)
	}
}

// add takes in facts about a revision, and shares those that are new.
func (k *Knowledge) add(ctx context.Context, revision string, facts ...fact) {
	var added []fact
	k.update(revision, func(next *knowledgeState) {
		known := len(next.facts)
		next.learned = next.with(facts)
		added = next.facts[known:]
	})
	for _, f := range added {
		if f.Problem != "" {
			k.log.Warn("metric is not cached", "metric", cmp.Or(f.Subject.Metric, "all"), "query", f.Subject.Query, "reason", f.Problem)
		}
	}
	k.share(ctx, revision, added)
}

func (k *Knowledge) share(ctx context.Context, revision string, facts []fact) {
	if len(facts) > 0 && k.facts.Add(ctx, keyOfFacts(revision), encodeFacts(facts)) == nil {
		_ = k.signals.Raise(ctx, learnedSignal)
	}
}

// Reconcile keeps this replica and Redis in step across outages, until ctx ends.
func (k *Knowledge) Reconcile(ctx context.Context) {
	for flow.Sleep(ctx, reconcileEvery); ctx.Err() == nil; flow.Sleep(ctx, reconcileEvery) {
		state := k.latest()
		texts, err := k.facts.All(ctx, keyOfFacts(state.revision))
		if err != nil {
			continue
		}
		shared := newLearned(state.revision).with(decodeFacts(texts))
		k.update(state.revision, func(next *knowledgeState) { next.learned = next.with(shared.facts) })
		k.share(ctx, state.revision, slices.DeleteFunc(slices.Clone(state.facts), shared.knows))
	}
}

// NoteRestart has every replica forget what it has learned and stored, since the upstream may be another release now.
func (k *Knowledge) NoteRestart(ctx context.Context) {
	k.log.Warn("the upstream has restarted under the same revision, so its stored results are dropped")
	_ = k.signals.Raise(ctx, restartSignal+k.revision)
}

// Relations lists all that the upstream is known to read.
func (k *Knowledge) Relations(ctx context.Context) []epoch.Relation {
	var all []epoch.Relation
	for _, relations := range k.current(ctx).relations {
		all = union(all, relations)
	}
	return all
}

// Describe says in words what each metric is known to read, or what keeps it from being cached.
func (k *Knowledge) Describe(ctx context.Context) map[string]string {
	known := k.current(ctx)
	byMetric := map[string][]epoch.Relation{}
	for s, relations := range known.relations {
		byMetric[s.Metric] = union(byMetric[s.Metric], relations)
	}
	described := map[string]string{}
	name := func(key string) string { return cmp.Or(key, "every metric") }
	for key, relations := range byMetric {
		names := make([]string, len(relations))
		for i, relation := range relations {
			names[i] = relation.String()
		}
		described[name(key)] = strings.Join(names, ", ")
	}
	for s, problem := range known.problems {
		described[name(s.Metric)] = "Not cached: " + problem
	}
	return described
}

// LogClosed reports whether this replica has found that it may not read the query log.
func (k *Knowledge) LogClosed() bool { return k.latest().logClosed }
