package test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"

	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/dev/sample"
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
		view := topGroups("week", rankBy, 2, true)
		return rig.Request(sample.People(first, last), september, rig.Metric("code.commits", rig.Period, view), rig.Metric("code.review_rate", view))
	}
	for _, rankBy := range []string{"code.commits", "code.review_hours"} {
		s.visitUntilHit(16, func(person int) []byte { return chart(person, person, rankBy) })
		for person := 1; person <= 15; person++ {
			s.ask(hit, chart(person, person, rankBy))
		}
		s.ask(partial, chart(1, 2, rankBy)) // two people are ranked together
	}
}

func topGroups(bucket, rankBy string, count int, remainder bool) string {
	return fmt.Sprintf(`{"view":"timeseries","bucket":%q,"dimensions":["repository"],"group_limit":{"count":%d,"rank_by_metric":%q,"include_remainder":%t}}`,
		bucket, count, rankBy, remainder)
}

// insertCode adds rows to September. The arguments are SQL, over a column `number` below rows.
func (w *world) insertCode(rows int, person, day, measure, value, repository string) {
	w.sql(fmt.Sprintf("INSERT INTO code_observations SELECT '%s', 'code', 'person', %s, toDate('2026-09-01') + (%s), "+
		"NULL, %s, %s, NULL, [('repository', toString(%s) AS r, r)] FROM numbers(%d)", sample.Tenant, personSQL(person), day, measure, value, repository, rows))
}

func TestLastDigitsOfASumBreakNoTie(t *testing.T) {
	w := newWorldOf(t, 2, 2)
	// Each person's two repositories have the same tenths, on days in opposite order.
	w.insertCode(1200, "100 + intDiv(number, 60)", "number % 30", "'commits'",
		"cityHash64(intDiv(number, 60), if(number % 60 < 30, number % 60, 59 - number % 60)) % 100 / 10", "intDiv(number % 60, 30)")
	s, hits := w.serve(w.miniredis()), 0
	for person := 100; person < 120; person++ {
		inPass := topGroups("week", "code.commits", 1, false)
		for _, view := range []string{inPass, strings.TrimSuffix(inPass, "}") + `,"page":{"size":100}}`} {
			reply := s.expect(http.StatusOK, commits(person, person, view))
			if first := w.parse(reply).Metrics[0].Views[0].Series[0].Dimensions[0].Value; first != "0" {
				t.Errorf("repository %s won the tie of person %d in %s", first, person, view)
			}
			if reply.Cache() == hit {
				hits++
			}
		}
	}
	if hits == 0 {
		t.Error("no chart came from a population")
	}

	w.insertCode(3, "[200, 201, 201][number + 1]", "0", "'commits'", "[0.3, 0.1, 0.2][number + 1]", "0")
	w.contains(string(s.expect(http.StatusOK, commits(200, 201, `{"view":"top","count":1}`)).Body), sample.Person(200)+`","value":0.3`)
}

func TestScoresOfAnySizeKeepTheirOrder(t *testing.T) {
	w := newWorldOf(t, 2, 2)
	w.insertCode(9, "100", "0", "'commits'", "[-1e300, -1.5, 0, 1e-20, 2e-20, 1, 1.00000000001, 1e15, 1e15 + 1][number + 1]", "number")
	order := ""
	for _, series := range w.parse(w.serve().expect(http.StatusOK, commits(100, 100, topGroups("month", "code.commits", 9, false)))).Metrics[0].Views[0].Series {
		order += series.Dimensions[0].Value
	}
	if order != "876543210" {
		t.Errorf("the repositories rank %s", order)
	}
}

func TestRankingManyGroupsNeedsLittleMemory(t *testing.T) {
	w := newWorldOf(t, 2, 2)
	w.insertCode(400_000, "100 + number % 20", "cityHash64(number) % 30", "['commits', 'review_hours'][1 + cityHash64(number, 2) % 2]", "number % 7", "cityHash64(number, 1) % 2000")
	s := w.serve(w.miniredis(), "--query-memory=150MiB")
	chart := func(first, last int) []byte {
		return rig.Request(sample.People(first, last), september,
			rig.Metric("code.commits", topGroups("day", "code.commits", 3, false)), rig.Metric("code.review_hours", topGroups("day", "code.review_hours", 3, false)))
	}
	s.ask(miss, chart(100, 119))
	for person := 100; person < 120; person++ {
		s.correct(chart(person, person))
		s.ask(hit, chart(person, person))
	}
	if tried := s.count(builds); tried != 2 {
		t.Errorf("the two populations were tried %d times in all", tried)
	}
}
