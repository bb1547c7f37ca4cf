package warehouse

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/clickhouse"
	"github.com/metricache/metricache/internal/metric"
	"github.com/metricache/metricache/internal/query"
	"github.com/metricache/metricache/internal/table"
)

const people = 400

func person(n int) string { return fmt.Sprintf("5a3b1e00-0000-4000-9000-%012d", n) }

func viewOf(key, tableName string, kind metric.Kind) *metric.View {
	day := time.Date(2026, 9, 1, 0, 0, 0, 0, time.UTC)
	m := &metric.Metric{
		Key: key, EntityType: metric.Person, Source: &metric.Source{Key: "s", Table: tableName},
		Measures: []string{key}, Computation: metric.Computation{Aggregate: metric.Sum},
	}
	return &metric.View{Kind: kind, Metric: m, Period: metric.Days(day, day), CohortKey: "team"}
}

// newOrigin returns an origin whose statements give everyone the value 7 and one cohort, unless fail says otherwise.
func newOrigin(populationBytes int, fail func(*query.Statement) error) *Origin {
	return &Origin{
		options:   Options{PopulationBytes: populationBytes, ResultBytes: 1 << 20},
		compiler:  query.Compiler{Database: "db"},
		optional:  &table.Allowance{Limit: 1 << 20},
		needFinal: func(context.Context, epoch.Relation) (bool, error) { return false, nil },
		run: func(_ context.Context, _ fragment.Batch, statement *query.Statement, targets []*target) error {
			if err := fail(statement); err != nil {
				return err
			}
			for _, output := range statement.Outputs {
				t := targets[output.Want]
				for n := 1; n <= people && t.View.Limit == nil; n++ {
					var group []string
					if t.View.Kind == metric.CohortsView {
						group = []string{"one team"}
					}
					if values := t.builder.Series(person(n), 0, group); values != nil {
						values[0] = 7
					}
				}
			}
			return nil
		},
	}
}

func neverFail(*query.Statement) error { return nil }

func (o *Origin) load(t *testing.T, wants ...*fragment.Want) map[*fragment.Want]fragment.Result {
	return o.Load(t.Context(), fragment.Batch{Wants: wants, Pin: epoch.Unpinned{}})
}

func forOne(view *metric.View) *fragment.Want {
	return &fragment.Want{Route: &fragment.Route{View: view}, IDs: []string{person(1)}}
}

func forEveryone(view *metric.View) *fragment.Want {
	return &fragment.Want{Route: &fragment.Route{View: view}, Everyone: true}
}

func TestSharedCohortListTakesEachWantsOwnLimit(t *testing.T) {
	population := forEveryone(viewOf("a", "t", metric.CohortsView))
	peers := forOne(viewOf("b", "t", metric.PeerView))
	for _, wants := range [][]*fragment.Want{{population, peers}, {peers, population}} {
		results := newOrigin(1000, neverFail).load(t, wants...)
		row, _ := results[peers].ByEntity[person(1)].JSON()
		if !strings.Contains(string(row), `"n":400`) || !errors.Is(results[population].Err, fragment.ErrUnbuildable) {
			t.Errorf("the peer view is %s, %v, and the population %v", row, results[peers].Err, results[population].Err)
		}
	}
}

func TestFailedStatementFailsOnlyItsOwnWants(t *testing.T) {
	good := forOne(viewOf("a", "good", metric.PeriodView))
	bad := forOne(viewOf("b", "bad", metric.PeriodView))
	population := forEveryone(viewOf("c", "bad", metric.PeriodView))
	results := newOrigin(1<<20, func(statement *query.Statement) error {
		if statement.Relation == "bad" {
			return clickhouse.ErrTimeout
		}
		return nil
	}).load(t, bad, good, population)
	if _, limited := errors.AsType[*metric.LimitError](results[bad].Err); !limited || results[good].ByEntity == nil {
		t.Errorf("got %+v", results)
	}
	if err := results[population].Err; err == nil || errors.Is(err, fragment.ErrUnbuildable) {
		t.Errorf("a timeout may pass, but the population got %v", err)
	}
}

func TestRankingOfTooManyGroupsIsTriedApartButNotForEveryone(t *testing.T) {
	view := viewOf("a", "t", metric.TimeseriesView)
	view.Bucket = metric.Day
	view.Dimensions = []string{"d"}
	view.Limit = &metric.GroupLimit{Count: 1, RankBy: view.Metric}
	one := forOne(view)
	everyone := forEveryone(view)
	results := newOrigin(1<<20, func(statement *query.Statement) error {
		if statement.MaxGroups > 0 {
			return clickhouse.ErrManyGroups
		}
		return nil
	}).load(t, one, everyone)
	if results[one].Whole == nil || !errors.Is(results[everyone].Err, fragment.ErrUnbuildable) {
		t.Errorf("got %+v and %+v", results[one], results[everyone])
	}
}

func TestAutomaticBucketGivesWayToDaysWithoutTimes(t *testing.T) {
	view := viewOf("a", "t", metric.TimeseriesView)
	view.Bucket = metric.Hour
	fixed := forOne(new(*view))
	view.Auto = true
	auto := forOne(view)
	results := newOrigin(0, func(statement *query.Statement) error {
		if strings.Contains(statement.SQL, "observed_at") {
			return &untimedError{"a"}
		}
		return nil
	}).load(t, auto, fixed)
	body, _ := results[auto].Whole.JSON()
	if _, refused := errors.AsType[*metric.Violation](results[fixed].Err); !refused || !strings.Contains(string(body), `"bucket":"day"`) {
		t.Errorf("got %s and %v", body, results[fixed].Err)
	}
}

func TestStatementsReadThePinsTables(t *testing.T) {
	hold := &epoch.Hold{Clones: map[epoch.Relation]epoch.Relation{{Database: "db", Name: "t"}: {Database: "holds", Name: "clone"}}}
	var sql string
	newOrigin(0, func(statement *query.Statement) error {
		sql = statement.SQL
		return nil
	}).Load(t.Context(), fragment.Batch{Wants: []*fragment.Want{forOne(viewOf("a", "t", metric.PeriodView))}, Pin: hold})
	if !strings.Contains(sql, "FROM `holds`.`clone`") {
		t.Errorf("it ran:\n%s", sql)
	}
}
