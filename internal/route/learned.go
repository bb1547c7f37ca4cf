package route

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/internal/metric"
)

// fact is one thing learned of the upstream. Facts only add up, so replicas share them as a set. Redis holds their JSON.
type fact struct {
	Subject subject `json:"subject,omitzero"`
	// Relations and Problem say what the subject's queries depend on.
	Relations []epoch.Relation `json:"relations,omitzero"`
	Problem   string           `json:"problem,omitzero"`
	// Shown says that the log has shown the subject's queries for a request of ours, whose reply named this Aggregate.
	Shown     bool             `json:"shown,omitzero"`
	Aggregate metric.Aggregate `json:"aggregate,omitzero"`
	// Absences says that the upstream runs a query for an absence_context.
	Absences bool `json:"absences,omitzero"`
	// Agreed and Disagreed say how a trial of our own SQL went.
	Agreed    trial `json:"agreed,omitzero"`
	Disagreed trial `json:"disagreed,omitzero"`
}

// learned is the sum of the facts about one revision of the upstream. It never changes.
type learned struct {
	revision   string
	relations  map[subject][]epoch.Relation
	problems   map[subject]string
	shown      map[subject]bool
	aggregates map[string]metric.Aggregate // by metric
	absences   bool
	agreed     map[trial]bool
	disagreed  map[trial]bool
	// facts has each that added something.
	facts []fact
	// logClosed says that this replica may not read the query log.
	logClosed bool
}

func newLearned(revision string) *learned {
	return &learned{
		revision: revision, relations: map[subject][]epoch.Relation{}, problems: map[subject]string{},
		shown: map[subject]bool{}, aggregates: map[string]metric.Aggregate{}, agreed: map[trial]bool{}, disagreed: map[trial]bool{},
	}
}

// with returns the sum with more facts. It is l itself if they add nothing.
func (l *learned) with(facts []fact) *learned {
	sum := l
	for _, f := range facts {
		if sum.knows(f) {
			continue
		}
		if sum == l {
			sum = l.clone()
		}
		sum.add(f)
	}
	return sum
}

func (l *learned) clone() *learned {
	c := *l
	c.relations = maps.Clone(l.relations)
	c.problems = maps.Clone(l.problems)
	c.shown = maps.Clone(l.shown)
	c.aggregates = maps.Clone(l.aggregates)
	c.agreed = maps.Clone(l.agreed)
	c.disagreed = maps.Clone(l.disagreed)
	c.facts = slices.Clip(l.facts)
	return &c
}

func (l *learned) knows(f fact) bool {
	newRelation := !containsAll(l.relations[f.Subject], f.Relations)
	newProblem := f.Problem != "" && l.problems[f.Subject] == ""
	newlyShown := f.Shown && !l.shown[f.Subject]
	newVerdict := f.Agreed != trial{} && !l.agreed[f.Agreed] || f.Disagreed != trial{} && !l.disagreed[f.Disagreed]
	news := []bool{newRelation, newProblem, newlyShown, newVerdict, f.Absences && !l.absences}
	return !slices.Contains(news, true)
}

func (l *learned) add(f fact) {
	l.facts = append(l.facts, f)
	l.absences = l.absences || f.Absences
	if len(f.Relations) > 0 {
		l.relations[f.Subject] = union(l.relations[f.Subject], f.Relations)
	}
	if f.Problem != "" {
		l.problems[f.Subject] = f.Problem
	}
	if f.Shown {
		l.shown[f.Subject] = true
	}
	if f.Aggregate != "" {
		l.aggregates[f.Subject.Metric] = f.Aggregate
	}
	if f.Agreed != (trial{}) {
		l.agreed[f.Agreed] = true
	}
	if f.Disagreed != (trial{}) {
		l.disagreed[f.Disagreed] = true
	}
}

// dependencies is what the log says of one view.
type dependencies struct {
	relations []epoch.Relation // sorted
	problem   string
	shown     bool
}

func (l *learned) dependenciesOf(view *metric.View) dependencies {
	if view.Kind == metric.AbsenceView {
		return dependencies{relations: l.relations[subject{}], problem: l.problems[subject{}], shown: true}
	}
	d := dependencies{shown: true}
	for _, own := range subjectsOfView(view) {
		d.shown = d.shown && l.shown[own]
		for _, s := range own.widened() {
			d.relations = union(d.relations, l.relations[s])
			d.problem = cmp.Or(d.problem, l.problems[s])
		}
	}
	return d
}

// union returns a sorted list. a must be one, and is never changed.
func union(a, b []epoch.Relation) []epoch.Relation {
	if containsAll(a, b) {
		return a
	}
	all := slices.Concat(a, b)
	slices.SortFunc(all, func(x, y epoch.Relation) int {
		return cmp.Or(strings.Compare(x.Database, y.Database), strings.Compare(x.Name, y.Name))
	})
	return slices.Compact(all)
}

func containsAll(list, items []epoch.Relation) bool {
	return !slices.ContainsFunc(items, func(item epoch.Relation) bool { return !slices.Contains(list, item) })
}
