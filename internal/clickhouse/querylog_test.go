package clickhouse

import (
	"slices"
	"testing"

	"github.com/metricache/metricache/epoch"
)

func TestLoggedNamesBecomeRelations(t *testing.T) {
	got := relationsNamed([]string{"insight.git", "`a.b`.`c\\`d`", "system.one", "_table_function.numbers", "system.tables"})
	want := []epoch.Relation{{Database: "a.b", Name: "c`d"}, {Database: "insight", Name: "git"}, {Database: "system", Name: "tables"}}
	if !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestOnlyConstantTableFunctionsAreNoProblem(t *testing.T) {
	if problemWith([]string{"numbers"}, nil) != "" || problemWith([]string{"numbers", "url"}, nil) == "" || problemWith(nil, []string{"d"}) == "" {
		t.Error("a table function or a dictionary was misjudged")
	}
}

func TestChangingFunctionsAreKnownWithoutTheServersWord(t *testing.T) {
	for _, name := range []string{"today", "now64", "NOW", "rand64", "dictGetOrDefault", "currentUser", "generateUUIDv4"} {
		if changingAmong([]string{"sum", name}, nil) != name {
			t.Errorf("%s counts as deterministic", name)
		}
	}
	plain := []string{"toDate", "coalesce", "lower", "argMax", "arrayJoin", "toStartOfWeek", "__applyFilter"}
	if name := changingAmong(plain, map[string]bool{"__applyfilter": true}); name != "" {
		t.Errorf("%s counts as changing", name)
	}
	if changingAmong([]string{"myFunction"}, map[string]bool{"myfunction": true}) == "" {
		t.Error("a function that the server does not vouch for counts as deterministic")
	}
}
