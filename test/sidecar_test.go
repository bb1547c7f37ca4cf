package test

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/dev/sample"
)

func TestMetricsWithEqualDefinitionsDoNotShareTheUpstreamsResults(t *testing.T) {
	w := newWorld(t)
	w.editCatalog("\nmetrics:\n", "\nmetrics:\n  - {<<: *code, metric_key: code.twin, computation: sum, inputs: [{measure_key: commits}]}\n")
	s, service := w.sidecar()
	s.ask(miss, commits(1, 1, rig.Period))
	service.on(resultsCall, replace(`"value":`, `"value":999`))
	s.expect(http.StatusOK, rig.Request(sample.People(1, 1), september, rig.Metric("code.twin", rig.Period)), `"value":999`)
}

func TestDistinctCountIsKeyedAndAskedForWithItsCompany(t *testing.T) {
	w := newWorld(t)
	w.editCatalog("\nmetrics:\n", "\nmetrics:\n  - {<<: *code, metric_key: code.days, computation: distinct_count, inputs: [{measure_key: commits}]}\n")
	s, service := w.sidecar()
	// As in Insight, no subjects are null alone, and 0 beside another distinct count.
	service.on(resultsCall, rewrite(func(c call, body string) string {
		if strings.Contains(c.body, "code.repositories") {
			return strings.ReplaceAll(body, `"value":null`, `"value":0`)
		}
		return body
	}))
	days := rig.Metric("code.days", rig.Period)
	repositories := rig.Metric("code.repositories", rig.Period)
	sum := rig.Metric("code.commits", rig.Period)
	expect := func(cache, value string, last int, metrics ...string) {
		t.Helper()
		reply := s.expect(http.StatusOK, rig.Request(sample.People(1, last), september, metrics...))
		if strings.Count(string(reply.Body), `"value":`+value+"}") != last || reply.Cache() != cache {
			t.Fatalf("got a %s, want a %s with %s: %s", reply.Cache(), cache, value, reply.Body)
		}
	}
	expect(miss, "null", 2, days, sum)
	service.take("")
	expect(partial, "0", 2, days, sum, repositories)
	if calls := service.take(resultsCall); len(calls) != 1 || calls[0].body != string(rig.Request(sample.People(1, 2), september, days, repositories)) {
		t.Errorf("want the two distinct counts alone, got %v", calls)
	}
	expect(hit, "0", 1, repositories, days)
	expect(hit, "null", 1, days)
}

func TestOurRepliesHaveTheUpstreamsCORSHeaders(t *testing.T) {
	w := newWorld(t)
	redis := w.miniredis()
	first, service := w.sidecar(redis)
	service.on("", func(rw http.ResponseWriter, c call, next http.Handler) {
		if origin := c.Header.Get("Origin"); origin != "https://stranger.invalid" {
			rw.Header().Set("Access-Control-Allow-Origin", origin)
		}
		rw.Header().Set("Vary", "origin")
		next.ServeHTTP(rw, c.Request)
	})
	request := commits(1, 2, rig.Period)
	first.ask(miss, request)
	first.awaitWrites(1)
	for _, s := range []*server{first, w.serve(redis, "--upstream-url="+service.URL)} {
		for origin, allowed := range map[string]bool{"https://a.invalid": true, "https://b.invalid": true, "https://stranger.invalid": false} {
			page := s.with("Origin", origin)
			for _, reply := range []rig.Reply{page.ask(hit, request), page.with("X-Tenant-ID", "").expect(http.StatusUnauthorized, request)} {
				if (reply.Header.Get("Access-Control-Allow-Origin") == origin) != allowed || !strings.Contains(reply.Header.Get("Vary"), "origin") {
					t.Errorf("a %d for %s has %v", reply.Status, origin, reply.Header)
				}
			}
		}
	}
}

func TestNoCacheRefreshesTheRememberedReply(t *testing.T) {
	w := newWorld(t)
	s, service := w.sidecar()
	request := commits(1, 1, rig.Period)
	s.ask(miss, request)
	s.ask(hit, request)
	service.on(resultsCall, replace(`"value":`, `"value":999`))
	s.with("Cache-Control", "no-cache").expect(http.StatusOK, request, `"value":999`)
	if reply := s.expect(http.StatusOK, request, `"value":999`); reply.Cache() != hit {
		t.Errorf("the repeat was a %s", reply.Cache())
	}
}

func TestOneFailedBuildDoesNotStopFirstVisitHits(t *testing.T) {
	w := newWorld(t)
	front, flag := w.clickhouseFront()
	s := w.serve(w.miniredis(), flag)
	for person := 1; person <= 6; person++ {
		front.on(dataQuery, func(rw http.ResponseWriter, c call, next http.Handler) {
			if strings.Contains(c.body, "entity_id IN") {
				next.ServeHTTP(rw, c.Request)
			} else {
				rw.Header().Set("X-ClickHouse-Exception-Code", "202")
				answer(http.StatusInternalServerError, "Code: 202. DB::Exception: Too many simultaneous queries.")(rw, c, next)
			}
		})
		s.ask(miss, commits(person, person, weekly))
	}
	if tried := s.count(builds); tried != 1 {
		t.Fatalf("the population was tried %d times", tried)
	}
	front.on(dataQuery, nil)
	person := 6
	w.eventually("a first visit hits", func() bool {
		person++
		return s.correct(commits(person, person, weekly)).Cache() == hit
	})
}

func TestCohortListThatTwoViewsShareFailsNeither(t *testing.T) {
	w := newWorldOf(t, 400, 62)
	s := w.serve(w.miniredis(), "--memory=100KiB")
	s.correct(commits(1, 1, rig.Peer))
	w.sql("ALTER TABLE metric_entity_cohorts_current UPDATE cohort_id = 'new' WHERE right(entity_id, 1) = '1' SETTINGS mutations_sync = 1")
	both := rig.Request(sample.People(1, 1), september, rig.Metric("code.commits", rig.Peer), rig.Metric("code.reviews", rig.Peer))
	s.correct(both)
	s.awaitHit(both)
}

func TestTableSwappedOutAndBackWhileAHoldClonesIt(t *testing.T) {
	w := newWorld(t)
	w.sql("CREATE TABLE other AS code_observations", insertCommits("other", 1, "2026-09-10", 12345))
	front, flag := w.clickhouseFront()
	s := w.serve(w.miniredis(), w.holdsFlag(), flag)
	const swap = "EXCHANGE TABLES other AND code_observations"
	front.on(fmt.Sprintf("CLONE AS `%s`.`code_observations`", w.database), func(rw http.ResponseWriter, c call, next http.Handler) {
		w.sql(swap)
		rewrite(func(_ call, body string) string { w.sql(swap); return body })(rw, c, next)
	})
	request := commits(1, 1, rig.Period)
	held := s.with(holdHeader, s.hold("")).expect(http.StatusOK, request, "12345")
	s.awaitWrites(1)
	if bytes.Equal(s.ask(miss, request).Body, held.Body) {
		t.Error("the present has the other table's rows")
	}
}
