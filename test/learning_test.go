package test

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/metricache/metricache/internal/dev/insight"
	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/dev/sample"
)

// answers sends a request as the lead. Its reply must equal the stand-in's and have a Cache-Status.
func (s laterSidecar) answers(status string, request []byte) {
	s.Helper()
	if got := s.same(s.lead, request).Cache(); got != status {
		s.Fatalf("Cache-Status is %q, want %q, for %.300s", got, status, request)
	}
}

func TestNothingIsStoredUntilTheLogHasShownItUnderThisRevision(t *testing.T) {
	later := newLaterInsight(t, 12)
	redis := later.miniredis()
	request := commits(1, 2, rig.Period, rig.Peer)
	first := later.sidecar(redis, "--clickhouse-user=narrow")
	first.answers(bypass+"uncacheable", request)
	first.learn(request)
	first.server.awaitWrites(1)

	later.sidecar(redis, "--clickhouse-user=narrow").answers(hit, request)
	later.sidecar(redis, "--upstream-revision=next").answers(bypass+"uncacheable", request)
	if logged := later.queries("epochs"); logged > 0 {
		t.Errorf("%d of our readings of epochs are in the query log", logged)
	}
}

func TestRequestThatCameTooEarlyIsAHitWhenItReturns(t *testing.T) {
	s := newLaterInsight(t, 12).sidecar()
	s.answers(bypass+"uncacheable", commits(1, 2, rig.Period))
	s.eventually("it is asked again and stored", func() bool {
		s.sql("SYSTEM FLUSH LOGS")
		return s.server.count("metricache_redis_duration_seconds_count", `"write"`) > 0
	})
	s.answers(hit, commits(1, 2, rig.Period))
}

func TestTableThatWasOnlyThereDuringASwapIsNotLearned(t *testing.T) {
	s := newLaterInsight(t, 12).sidecar()
	s.sql("CREATE TABLE set_aside (n UInt8) ENGINE = MergeTree ORDER BY n",
		"SELECT * FROM set_aside SETTINGS log_comment = '"+s.database+":period-batch:code.commits'",
		"DROP TABLE set_aside")
	s.learn(commits(1, 2, rig.Period))
}

func TestMetricThatReadsTheClockIsNotCachedAndItsSiblingIs(t *testing.T) {
	s := newLaterInsight(t, 12).sidecar()
	s.standIn.Set(insight.Knobs{ReadsClock: "code.commits"})
	s.same(s.lead, commits(1, 2, rig.Period))
	s.learn(rig.Request(sample.People(1, 2), september, rig.Metric("support.tickets", rig.Period)))
	s.answers(bypass+"uncacheable", commits(1, 2, rig.Period))
	s.answers(bypass+"uncacheable", commits(1, 2, rig.Period))
	s.contains(s.server.Output(), `"metric":"code.commits"`, "its query calls today")
}

func TestWithoutTheGrantOnTheLogRequestsPassAndTheFixIsNamed(t *testing.T) {
	later := newLaterInsight(t, 12)
	later.sql("SYSTEM FLUSH LOGS")
	s := later.sidecar("--clickhouse-user=no_log")
	s.answers(bypass+"uncacheable", commits(1, 2, rig.Period))
	s.eventually("the grant is logged", func() bool { return strings.Contains(s.server.Output(), "ON system.query_log TO `no_log`;") })
	s.answers(bypass+"uncacheable", commits(1, 2, rig.Period))

	output, ok := later.run(append([]string{"doctor", later.miniredis(), "--clickhouse-user=no_log"}, later.standIn.Flags()...)...)
	_, grant, _ := strings.Cut(output, "Fix: GRANT SELECT(")
	columns, _, _ := strings.Cut(grant, ")")
	if ok || columns == "" {
		t.Fatalf("doctor said:\n%s", output)
	}
	later.contains(strings.Join(strings.Fields(later.read("../docs/insight.md")), " "), "SELECT("+columns+") ON system.query_log")
}

func TestNothingOfInsightsKeepsRequestsFromPassing(t *testing.T) {
	later := newLaterInsight(t, 12)
	for _, flag := range []string{
		"--clickhouse-url=", "--clickhouse-url=postgres://elsewhere", "--redis-url=memcached://elsewhere", "--identity-url=",
		"--jwt-ca-file=" + later.write("ca.crt", "no certificate"),
	} {
		s := later.sidecar(flag)
		s.answers("", commits(1, 2, rig.Period))
		if s.server.count("metricache_misconfigured") != 1 {
			t.Errorf("%s is not reported", flag)
		}
	}
	for _, catalog := range []string{later.write("registry.yaml", "metrics: [{of: another release}]"), later.catalog} {
		s := later.sidecar("--catalog="+catalog, "--compute=warehouse")
		s.learn(commits(1, 2, rig.Period))
		s.contains(s.server.Output(), "set aside")
	}
}

func TestEntriesThatDifferAreDroppedOnEveryReplicaWithNoFlag(t *testing.T) {
	t.Parallel()
	later := newLaterInsight(t, 12)
	redis := later.miniredis()
	inUse, other := later.sidecar(redis, "--verify-share=0"), later.sidecar(redis, "--verify-share=0")
	inUse.learn(commits(1, 2, rig.Period))
	other.learn(commits(3, 4, weekly))

	later.standIn.Set(insight.Knobs{OtherRelease: true})
	later.eventually("a regular check finds the difference", func() bool {
		return inUse.server.count("metricache_verifications_total", `"disagreed"`) > 0
	})
	for _, request := range [][]byte{commits(1, 2, rig.Period), commits(3, 4, weekly)} {
		want := later.meaning(later.direct(later.lead, request))
		later.eventually("the other replica has the new numbers, and caches them", func() bool {
			got := other.server.with("Authorization", later.lead).try(request)
			return later.meaning(got) == want && got.Cache() == hit
		})
	}
}

func TestOnlyAMetricThatKeepsDifferingIsForwarded(t *testing.T) {
	w := newWorld(t)
	s, service := w.sidecar("--verify-share=1")
	var calls atomic.Int32
	service.on(resultsCall, rewrite(func(c call, body string) string {
		if !strings.Contains(c.body, "code.commits") {
			return body
		}
		return strings.Replace(body, `"value":`, `"value":`+strings.Repeat("9", 1+int(calls.Add(1)%7)), 1)
	}))
	w.eventually("it is forwarded", func() bool {
		return s.expect(http.StatusOK, commits(1, 2, rig.Period)).Cache() == bypass+"uncacheable"
	})
	if differences := s.count("metricache_verifications_total", `"disagreed"`); differences < 2 || s.count("metricache_distrusted_metrics") != 1 {
		t.Errorf("it was forwarded after %d differences", differences)
	}
	s.awaitHit(rig.Request(sample.People(1, 2), september, rig.Metric("support.tickets", rig.Period)))
}

func TestOurSQLEarnsOnlyTheMetricsOnWhichItAgrees(t *testing.T) {
	w := newWorld(t)
	redis := w.miniredis()
	s, service := w.sidecar(redis, "--compute=warehouse", "--verify-share=0")
	service.on(resultsCall, rewrite(func(c call, body string) string {
		if !strings.Contains(c.body, "code.commits") {
			return body
		}
		return strings.Replace(body, `"value":`, `"value":9`, 1)
	}))
	person := 0
	// askedUpstream asks for someone new, and reports whether the upstream heard of them.
	askedUpstream := func(s *server, key string, texts ...string) bool {
		person = person%50 + 1
		s.with("Cache-Control", "no-cache").expect(http.StatusOK, rig.Request(sample.People(person, person), september, rig.Metric(key, rig.Period)), texts...)
		for _, c := range service.take(resultsCall) {
			if strings.Contains(c.body, key) && strings.Contains(c.body, sample.Person(person)) {
				return true
			}
		}
		return false
	}
	if !askedUpstream(s, "support.tickets") {
		t.Error("our SQL answered before any trial")
	}
	w.eventually("our SQL has earned a metric", func() bool { return !askedUpstream(s, "support.tickets") })

	askedUpstream(s, "code.commits", `"value":9`)
	w.eventually("the disagreement is logged", func() bool { return strings.Contains(s.Output(), "our SQL disagrees") })
	replica := w.serve(redis, "--compute=warehouse", "--upstream-url="+service.URL)
	for _, s := range []*server{s, replica} {
		if !askedUpstream(s, "code.commits", `"value":9`) || !askedUpstream(s, "code.repositories") {
			t.Error("our SQL computed a metric that disagrees, or one that depends on its company")
		}
	}
	w.eventually("what the upstream computes is cached", func() bool {
		return s.expect(http.StatusOK, commits(1, 2, rig.Period), `"value":9`).Cache() == hit
	})
}

func TestIdentityServiceIsSpared(t *testing.T) {
	s := newLaterInsight(t, 12).sidecar()
	s.learn(commits(1, 1, rig.Period))
	lead := s.server.with("Authorization", s.lead)
	checks := func(work func()) int {
		before := s.gateway.IdentityCalls()
		work()
		return s.gateway.IdentityCalls() - before
	}
	alone := checks(func() { s.direct(s.lead, commits(2, 3, rig.Period)) })
	if through := checks(func() { lead.expect(http.StatusOK, commits(2, 3, rig.Period)) }); through != alone {
		t.Errorf("a miss made %d checks, and the stand-in alone makes %d", through, alone)
	}
	if made := checks(func() { lead.expect(http.StatusOK, commits(2, 3, rig.Period)) }); made != 1 {
		t.Errorf("a hit made %d checks", made)
	}

	s.gateway.LimitIdentity()
	var failures atomic.Int32
	var browsers sync.WaitGroup
	for range 13 {
		browsers.Go(func() {
			for range 40 { // five times the service's burst in all
				if lead.try(commits(2, 3, rig.Period)).Status != http.StatusOK {
					failures.Add(1)
				}
			}
		})
	}
	browsers.Wait()
	if failures.Load() > 0 {
		t.Errorf("%d hits failed at the identity service's limit", failures.Load())
	}
}

// watchCalls returns a function that gives the stand-in's requests since it was last called.
func (l *laterInsight) watchCalls(knobs insight.Knobs) (take func() []insight.Call) {
	var mu sync.Mutex
	var calls []insight.Call
	knobs.OnRequest = func(_ context.Context, call insight.Call) {
		mu.Lock()
		defer mu.Unlock()
		calls = append(calls, call)
	}
	l.standIn.Set(knobs)
	return func() []insight.Call {
		mu.Lock()
		defer mu.Unlock()
		taken := calls
		calls = nil
		return taken
	}
}
