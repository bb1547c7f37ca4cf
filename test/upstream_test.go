package test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/dev/sample"
)

// sidecar returns a cache in front of an analytics service, and the front between
// them. The service is our own server without a cache, and is what correct compares with.
func (w *world) sidecar(flags ...string) (*server, *front) {
	w.uncached = w.serve()
	service := w.front(w.uncached.URL)
	return w.serve(slices.Concat([]string{w.miniredis()}, w.onlyOnDemand(service), flags)...), service
}

// onlyOnDemand puts a server in front of a service, with a credential that gets no token. So no
// population is built in the background, and what the service is asked depends on the test alone.
func (w *world) onlyOnDemand(service *front) []string {
	key := filepath.Join(w.TempDir(), "key.pem")
	w.run("keygen", key)
	return []string{"--upstream-url=" + service.URL, "--service-token-url=" + service.URL + "/no-token", "--service-key-file=" + key}
}

func TestBehindAGatewayTheUpstreamBuildsPopulationsWithoutAToken(t *testing.T) {
	w := newWorld(t)
	w.uncached = w.serve()
	s := w.serve(w.miniredis(), "--upstream-url="+w.uncached.URL)
	for person := 1; person <= 3; person++ {
		s.ask(miss, commits(person, person, rig.Period, weekly))
	}
	w.eventually("both are built", func() bool { return s.count("metricache_maintained_populations", `"ready"`) == 2 })
	s.ask(hit, commits(10, 30, rig.Period, weekly))
}

func TestMissesGoUpstreamNarrowed(t *testing.T) {
	w := newWorld(t)
	s, service := w.sidecar()
	s = s.with("Authorization", "Bearer theirs", "X-Correlation-Id", "c-1", "Accept-Language", "fr")
	s.ask(miss, commits(1, 38, rig.Period, rig.Peer))
	service.take("")
	s.ask(partial, commits(1, 40, rig.Period, rig.Peer))
	calls := service.take(resultsCall)
	if len(calls) != 1 || calls[0].body != string(commits(39, 40, rig.Period, rig.Peer)) {
		t.Fatalf("want one request for 2 people, got %v", calls)
	}
	if h := calls[0].Header; h.Get("Authorization") != "Bearer theirs" || h.Get("X-Correlation-Id") != "c-1" || h.Get("Accept-Language") != "" {
		t.Errorf("it had the headers %v", h)
	}
	s.ask(hit, commits(2, 39, rig.Peer, rig.Period))
	if calls := service.take(resultsCall); len(calls) > 0 {
		t.Errorf("a hit made %d calls", len(calls))
	}
	s.ask(partial, commits(1, 41, rig.Period, weekly))
	if calls := service.take(resultsCall); len(calls) != 2 {
		t.Errorf("want a request for the whole view and one for person 41, got %v", calls)
	}
	w.rebuild("code_observations")
	s.ask(miss, commits(1, 40, rig.Period, rig.Peer))
}

func TestUpstreamErrorsReachTheCaller(t *testing.T) {
	w := newWorld(t)
	s, service := w.sidecar()
	known := rig.Metric("support.tickets", rig.Period)
	s.ask(miss, rig.Request(sample.People(1, 60), september, known, rig.Metric("code.commits", rig.Period)))
	s.expect(http.StatusBadRequest, rig.Request(sample.People(1, 60), september, known, rig.Metric("code.commits", rig.Period, `{"view":"timeseries","dimensions":["repository"]}`)),
		`"field":"metrics[1].views[1]"`)
	service.on(resultsCall, func(rw http.ResponseWriter, c call, _ http.Handler) {
		rw.Header().Set("Retry-After", "7")
		answer(http.StatusTooManyRequests, "slow down")(rw, c, nil)
	})
	if reply := s.expect(http.StatusTooManyRequests, commits(1, 1, weekly), "slow down"); reply.Header.Get("Retry-After") != "7" {
		t.Errorf("the headers are %v", reply.Header)
	}
}

func TestOnlyACompleteReplyIsStored(t *testing.T) {
	w := newWorld(t)
	s, service := w.sidecar("--max-upstream-bytes=20KiB")
	person := 10
	for name, c := range map[string]struct {
		fault  hook
		status int
	}{
		"an error": {answer(http.StatusInternalServerError, "{}"), http.StatusInternalServerError},
		"cut off": {func(rw http.ResponseWriter, _ call, _ http.Handler) {
			rw.Header().Set("Content-Length", "500")
			_, _ = io.WriteString(rw, `{"metrics":[`)
		}, http.StatusBadGateway},
		"too large": {rewrite(func(_ call, body string) string { return body + strings.Repeat(" ", 30<<10) }), http.StatusOK},
		"no-store": {func(rw http.ResponseWriter, c call, next http.Handler) {
			rw.Header().Set("Cache-Control", "max-age=0, No-Store")
			next.ServeHTTP(rw, c.Request)
		}, http.StatusOK},
		"a login page":   {answer(http.StatusOK, "<html>"), http.StatusOK},
		"no metrics":     {answer(http.StatusOK, `{"metrics":[]}`), http.StatusOK},
		"another period": {replace("2026-09-30", "2026-09-29"), http.StatusOK},
		"another person": {replace(`"entity_id":"5`, `"entity_id":"6`), http.StatusOK},
		"a text for value": {rewrite(func(_ call, b string) string {
			return regexp.MustCompile(`"value":[^}]*`).ReplaceAllString(b, `"value":"1"`)
		}), http.StatusOK},
		"a row left out": {rewrite(func(_ call, b string) string {
			return regexp.MustCompile(`\[{"entity_id[^}]*},`).ReplaceAllString(b, "[")
		}), http.StatusOK},
	} {
		t.Log(name)
		person += 2
		service.on(resultsCall, c.fault)
		s.expect(c.status, commits(person, person+1, rig.Period))
		service.on(resultsCall, nil)
		s.ask(miss, commits(person, person+1, rig.Period))
	}
}

func TestUnknownMembersSurviveButNeverDescribeOtherPeople(t *testing.T) {
	w := newWorld(t)
	s, service := w.sidecar()
	w.uncached = &server{&rig.Server{URL: service.URL}, w, s.headers} // the front is the service now
	same := func(cache string, request []byte) {
		t.Helper()
		got, want := s.expect(http.StatusOK, request), s.truth(request)
		if canonical(t, got.Body) != canonical(t, want.Body) || got.Cache() != cache {
			t.Fatalf("%s, want %s:\n got %s\nwant %s", got.Cache(), cache, got.Body, want.Body)
		}
	}
	service.on(resultsCall, replace(`{"metrics":`, `{"a":1,"metrics":`, `"computation"`, `"b":[2],"computation"`, `{"view"`, `{"c":{},"view"`,
		`{"entity_id"`, `{"d":"4","entity_id"`, `"filters"`, `"e":null,"filters"`))
	same(miss, commits(1, 3, rig.Period, rig.Peer, weekly))
	same(hit, commits(1, 3, rig.Peer, weekly, rig.Period))
	same(partial, commits(1, 5, rig.Period, rig.Peer))

	service.on(resultsCall, rewrite(func(c call, body string) string {
		return strings.Replace(body, `{"view"`, fmt.Sprintf(`{"people":%d,"view"`, strings.Count(c.body, "5a3b1e00")), 1)
	}))
	same(miss, commits(11, 13, rig.Period))
	same(miss, commits(11, 12, rig.Period))
	same(miss, commits(11, 15, rig.Period))
	same(hit, commits(11, 15, rig.Period))
}

func TestWhatWeDoNotUnderstandIsForwardedWhole(t *testing.T) {
	w := newWorld(t)
	s, service := w.sidecar()
	service.on(resultsCall, answer(http.StatusAccepted, "the upstream's verdict"))
	plain := string(commits(1, 1, rig.Period))
	for _, body := range []string{
		string(commits(1, 1, `{"view":"rollup"}`)),
		string(commits(1, 1, `{"view":"period","compare":true}`)),
		string(commits(1, 1, rig.Period, rig.Period)),
		strings.Replace(plain, "person", "team", 1),
		strings.Replace(plain, "code.commits", "brand.new", 1),
		plain[1:],
		"\ufeff" + plain,
	} {
		reply := s.expect(http.StatusAccepted, []byte(body), "the upstream's verdict")
		if calls := service.take(resultsCall); len(calls) != 1 || calls[0].body != body || !strings.HasPrefix(reply.Cache(), bypass) {
			t.Errorf("%s went on as %v, with %s", body, calls, reply.Cache())
		}
	}
}

func TestDefinitionsFollowTheUpstream(t *testing.T) {
	w := newWorld(t)
	redis := w.miniredis()
	s, service := w.sidecar(redis)
	other := w.serve(redis, "--upstream-url="+service.URL)
	service.on("/v1/metrics/x", answer(http.StatusNoContent, ""))
	// change edits the listing, with a write through the other replica.
	change := func(listing hook) {
		service.on(listingCall, listing)
		_, err := rig.Do(t.Context(), http.MethodPut, other.URL+"/v1/metrics/x", nil)
		w.must(err)
		service.take("")
	}
	definition := func(key, old, new string) hook {
		return rewrite(func(_ call, body string) string {
			at := strings.Index(body, `"`+key+`"`)
			return body[:at] + strings.Replace(body[at:], old, new, 1)
		})
	}
	request := rig.Request(sample.People(1, 2), september, rig.Metric("support.tickets", rig.Period), rig.Metric("code.commits", rig.Period), rig.Metric("code.reviews", rig.Period))
	s.ask(miss, request)

	change(replace(`"label":"Commits"`, `"label":"Renamed","drilldown":{"granularity":["event"]}`))
	if reply := s.expect(http.StatusOK, request, `"label":"Renamed"`, `"drilldown":{"granularity":["event"]}`); reply.Cache() != hit {
		t.Errorf("a new label cost a %s", reply.Cache())
	}

	change(definition("code.commits", "builtin", "custom"))
	for range 2 {
		s.ask(partial, request)
		if calls := service.take(resultsCall); len(calls) != 1 || calls[0].body != string(commits(1, 2, rig.Period)) {
			t.Fatalf("want the shadowed metric alone, got %v", calls)
		}
	}

	for _, listing := range []hook{definition("code.commits", "true", "false"), definition("code.commits", "unchecked", "error")} {
		change(listing)
		s.ask(bypass+"not_understood", request)
	}
	change(answer(http.StatusInternalServerError, "{}"))
	s.ask(bypass+"definitions_unavailable", request)
	change(answer(http.StatusNotFound, ""))
	s.ask(hit, request)

	service.on(listingCall, replace(`"label":"Commits"`, `"label":"Unannounced"`))
	w.eventually("a change without a write shows", func() bool { return bytes.Contains(s.try(request).Body, []byte("Unannounced")) })

	revised := w.serve(redis, "--upstream-url="+service.URL, "--upstream-revision=sha256:new")
	if got := revised.expect(http.StatusOK, request).Cache(); got != miss {
		t.Errorf("a new revision got a %s", got)
	}
}

func TestCustomMetricMadeDuringAFillIsNotStoredAsTheBuiltIn(t *testing.T) {
	w := newWorld(t)
	s, service := w.sidecar()
	service.on("/v1/metrics", answer(http.StatusCreated, ""))
	write := func(listing hook) {
		service.on(listingCall, listing)
		if _, err := rig.Do(t.Context(), http.MethodPost, s.URL+"/v1/metrics", nil); err != nil {
			t.Error(err)
		}
	}
	service.on(resultsCall, rewrite(func(_ call, body string) string {
		write(replace("builtin", "custom"))
		return strings.Replace(body, `"value":`, `"value":9`, 1)
	}))
	s.expect(http.StatusOK, commits(1, 1, rig.Period))
	service.on(resultsCall, nil)
	write(nil)
	s.ask(miss, commits(1, 1, rig.Period))
}

func TestNothingIsStoredOrDistrustedWhileAnyReplicaWritesDefinitions(t *testing.T) {
	w := newWorld(t)
	redis := w.miniredis()
	s, service := w.sidecar(redis)
	writer := w.serve(redis, "--upstream-url="+service.URL)
	arrived, release := service.stall("/v1/metrics/slow")
	ctx, hangUp := context.WithCancel(t.Context())
	go rig.Do(ctx, http.MethodPut, writer.URL+"/v1/metrics/slow", nil) //nolint:errcheck // it hangs up
	<-arrived
	hangUp()
	writer.call(http.StatusNotFound, http.MethodPut, "/v1/metrics/quick", "")
	// The slow write has taken effect, though the listing that we hold does not show it.
	for _, custom := range []hook{replace(`"value":`, `"value":9`), replace(`"sum"`, `"median"`)} {
		service.on(resultsCall, custom)
		s.expect(http.StatusOK, commits(1, 1, rig.Period))
	}
	service.on(resultsCall, nil)
	release()
	s.awaitHit(commits(1, 1, rig.Period))
}

func TestVerifyCommand(t *testing.T) {
	w := newWorld(t)
	service := w.serve()
	verify := func(flags ...string) (string, bool) {
		return w.run(append(append([]string{"verify", "--tenant=" + sample.Tenant, "--upstream-url=" + service.URL}, w.flags()...), flags...)...)
	}
	if output, ok := verify(); !ok || !regexp.MustCompile(`(\d\d+) of \d+ requests agree`).MatchString(output) {
		t.Errorf("the same code disagrees with itself:\n%s", output)
	}
	file := w.write("requests.json", "\ufeff"+string(commits(1, 2, rig.Period))+"\r\n"+string(commits(1, 2, rig.Period, rig.Peer)))
	output, ok := verify("--peers=tenant", "--requests="+file)
	if w.contains(output, "request 2: code.commits: metrics[0].views[1].values[0].", "1 of 2 requests agree"); ok {
		t.Error("a difference did not fail the command")
	}
}
