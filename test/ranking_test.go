package test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"

	"github.com/metricache/metricache/internal/rig"
	"github.com/metricache/metricache/internal/sample"
)

// A page ranks by a subquery, so one page that holds everything is a second opinion.
func TestRankingInThePassEqualsRankingApart(t *testing.T) {
	w, dice := newWorldOf(t, 14, 75), rand.New(rand.NewPCG(5, 5))
	w.sql("INSERT INTO code_observations (tenant_id, source_key, entity_type, entity_id, metric_date, measure_key, value, dimensions) " +
		"SELECT tenant_id, source_key, entity_type, entity_id, metric_date, measure_key, if(toDayOfMonth(metric_date) % 2, 1, NULL), " +
		"[('repository', 'rare' || toString(cityHash64(entity_id, metric_date) % 40), toString(metric_date))] " +
		"FROM code_observations WHERE toDayOfMonth(metric_date) IN (3, 4, 17)")
	s, ranked := w.serve(), 0
	keys := []string{"code.commits", "code.review_rate", "code.review_hours", "code.repositories"}
	for range 40 {
		ids, filters := sample.People(1+dice.IntN(7), 7+dice.IntN(8)), pick(dice, "", "", `,"filters":[{"dimension":"repository","values":["l'atelier","rare1","rare2"]}]`)
		var inPass, apart []string
		for _, i := range dice.Perm(len(keys))[:1+dice.IntN(3)] {
			view := fmt.Sprintf(`{"view":"timeseries","bucket":"week","dimensions":%s,"group_limit":{"count":%d,"rank_by_metric":%q,"include_remainder":%t}`,
				pick(dice, `["repository"]`, `["language","repository"]`), pick(dice, 1, 3, 12, 50), pick(dice, keys...), dice.IntN(2) == 0)
			others := pick(dice, "", ","+rig.Period, ","+byRepository)
			if keys[i] == "code.review_hours" {
				others += "," + rig.Histogram
			}
			spell := func(end string) string {
				return strings.TrimSuffix(rig.Metric(keys[i], view+end+others), "}") + filters + "}"
			}
			inPass, apart = append(inPass, spell("}")), append(apart, spell(`,"page":{"size":5000}}`))
		}
		request := rig.Request(ids, september, inPass...)
		got := string(s.expect(http.StatusOK, request).Body)
		want := strings.ReplaceAll(string(s.expect(http.StatusOK, rig.Request(ids, september, apart...)).Body), `,"next_cursor":null`, "")
		if ranked += strings.Count(got, `"rank":`); got != want {
			t.Fatalf("the replies differ:\n got %.1500s\nwant %.1500s\nrequest: %s", got, want, request)
		}
	}
	if ranked < 1000 {
		t.Errorf("only %d series were ranked", ranked)
	}
}

func TestRankingReadsNoRowTwice(t *testing.T) {
	w := newWorld(t)
	s := w.serve()
	var read []string
	for _, limit := range []string{"", `,"group_limit":{"count":2,"include_remainder":true}`} {
		s.expect(http.StatusOK, commits(1, 9, `{"view":"timeseries","bucket":"week","dimensions":["repository"]`+limit+"}"))
		read = append(read, w.sql("SYSTEM FLUSH LOGS", "SELECT argMax(read_rows, event_time_microseconds) FROM system.query_log WHERE type = 'QueryFinish' "+
			"AND current_database = currentDatabase() AND log_comment = 'metricache code_observations'"))
	}
	if read[0] == "0" || read[1] != read[0] {
		t.Errorf("%s rows were read with a ranking, and %s without", read[1], read[0])
	}
}

func TestPopularChartOfOnePersonBecomesAPopulation(t *testing.T) {
	w := newWorld(t)
	s := w.serve(w.miniredis())
	chart := func(first, last int, rankBy string) []byte {
		view := `{"view":"timeseries","bucket":"week","dimensions":["repository"],"group_limit":{"count":2,"include_remainder":true,"rank_by_metric":"` + rankBy + `"}}`
		return rig.Request(sample.People(first, last), september, rig.Metric("code.commits", rig.Period, view), rig.Metric("code.review_rate", view))
	}
	for _, rankBy := range []string{"code.commits", "code.review_hours"} {
		for person := 51; person <= 56; person++ {
			s.correct(chart(person, person, rankBy))
		}
		for person := 1; person <= 15; person++ {
			s.ask(hit, chart(person, person, rankBy))
		}
		s.ask(partial, chart(1, 2, rankBy)) // two people are ranked together
	}
}
