package test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/http"
	"testing"

	"github.com/alicebob/miniredis/v2"

	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/dev/sample"
	"github.com/metricache/metricache/internal/metric"
)

func pick[T any](dice *rand.Rand, choices ...T) T { return choices[dice.IntN(len(choices))] }

// randomRequest draws from few enough shapes that requests overlap.
func randomRequest(dice *rand.Rand) []byte {
	var ids, metrics []string
	for _, person := range dice.Perm(14)[:1+dice.IntN(5)] {
		ids = append(ids, sample.Person(1+person))
	}
	keys := []string{"code.commits", "code.review_rate", "code.review_hours", "code.repositories", "support.stayed_closed", "support.reply_seconds"}
	for _, i := range dice.Perm(len(keys))[:1+dice.IntN(3)] {
		dimension, value := "repository", "l'atelier"
		if i >= 4 {
			dimension, value = "channel", "chat"
		}
		by := `"dimensions":["` + dimension + `"]`
		views := []string{rig.Period, rig.Period, rig.Peer, `{"view":"breakdown",` + by + `}`, pick(dice, weekly, `{"view":"timeseries","bucket":"month",`+by+`}`,
			fmt.Sprintf(`{"view":"timeseries","bucket":"week",%s,"group_limit":{"count":2,"include_remainder":%t}}`, by, dice.IntN(2) == 0))}
		if i == 2 || i == 5 {
			views[1] = rig.Histogram
		}
		first := dice.IntN(len(views))
		chosen := views[first : first+1]
		if first > 0 {
			chosen = views[first:min(len(views), first+1+dice.IntN(3))]
		}
		text := rig.Metric(keys[i], chosen...)
		if dice.IntN(6) == 0 {
			text = text[:len(text)-1] + `,"filters":[{"dimension":"` + dimension + `","values":["` + value + `"]}]}`
		}
		metrics = append(metrics, text)
	}
	return rig.Request(ids, pick(dice, september, september, metric.Span{From: "2026-09-20", To: "2026-10-10"}), metrics...)
}

func TestAnyReplyEqualsTheUncachedOne(t *testing.T) {
	for seed, mode := range []string{"fragments in Redis", "populations in memory", "upstream"} {
		t.Run(mode, func(t *testing.T) {
			w, dice, redis := newWorldOf(t, 30, 75), rand.New(rand.NewPCG(uint64(seed), 2)), miniredis.RunT(t)
			flags := [][]string{{"--memory=0"}, {"--memory=400KiB"}, nil}[seed]
			if mode == "upstream" {
				flags = []string{"--memory=0", "--upstream-url=" + w.serve().URL}
			}
			s := w.serve(append(flags, "--redis-url=redis://"+redis.Addr())...)
			statuses := map[string]int{}
			request := randomRequest(dice)
			for range 120 {
				switch table := pick(dice, "code_observations", "support_observations"); dice.IntN(30) {
				case 0:
					w.rebuild(table)
				case 1:
					w.sql(insertCommits("code_observations", 1+dice.IntN(14), pick(dice, "2026-08-31", "2026-09-01", "2026-09-30", "2026-10-01"), 3))
				case 2:
					w.sql(fmt.Sprintf("DELETE FROM %s WHERE toDayOfMonth(metric_date) = %d", table, 1+dice.IntN(28)))
				case 3:
					w.sql(fmt.Sprintf("ALTER TABLE metric_entity_cohorts_current UPDATE cohort_id = 'team 1' WHERE entity_id = '%s' SETTINGS mutations_sync = 1", sample.Person(1+dice.IntN(14))))
				case 4, 5, 6, 7, 8:
					for _, key := range redis.Keys() {
						if rand.New(rand.NewPCG(uint64(key[len(key)-1]), uint64(len(request)))).IntN(3) == 0 {
							redis.Del(key)
						}
					}
				}
				if dice.IntN(3) > 0 {
					request = randomRequest(dice)
				}
				got, want := s.try(request), s.truth(request)
				if got.Status != http.StatusOK || !bytes.Equal(got.Body, want.Body) {
					t.Fatalf("a %s with status %d differs:\n got %s\nwant %s\nrequest: %s", got.Cache(), got.Status, got.Body, want.Body, request)
				}
				statuses[got.Cache()]++
			}
			if statuses[hit] < 10 || statuses[partial] < 10 || statuses[miss] < 10 {
				t.Errorf("too few of some outcome to prove anything: %v", statuses)
			}
		})
	}
}
