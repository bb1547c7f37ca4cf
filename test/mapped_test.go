package test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/dev/sample"
)

// wideWorld has the table with text ids, and a question about two people's September.
func wideWorld(t *testing.T) (*world, model, question) {
	w := newWorldOf(t, 1, 1)
	m := w.loadWide(wideTables["text ids and tenants"], rand.New(rand.NewPCG(1, 1)))
	first := time.Date(2026, 9, 2, 0, 0, 0, 0, time.UTC)
	return w, m, question{org: "7", metric: "m.net", view: "period", ids: []string{"a", "b"}, first: first, last: first.AddDate(0, 0, 28)}
}

func TestInsertIntoOneMonthOfAMappedTableLeavesTheOthersCached(t *testing.T) {
	w, _, q := wideWorld(t)
	s := w.serve(w.miniredis()).with("X-Tenant-ID", "7")
	const insert = "INSERT INTO changes (org, author, at, added) VALUES (7, 'a', '%s', 5)"
	s.awaitHit(q.request())
	w.sql(fmt.Sprintf(insert, "2026-10-01 00:00:00"))
	s.ask(hit, q.request())
	w.sql(fmt.Sprintf(insert, "2026-09-30 23:59:59"))
	s.ask(miss, q.request())
	output, passed := w.run(append([]string{"doctor", "--redis-url=memory", "--tenant=7"}, w.flags()...)...)
	if !passed {
		t.Error(output)
	}
	output, _ = w.run(append([]string{"explain", w.write("request.json", string(q.request())), "--redis-url=memory", "--tenant=7"}, w.flags()...)...)
	w.contains(output, "toInt64(added) - deleted", "Epoch of "+w.database+".changes")
}

func TestExpressionThatCanChangeByItselfIsNeverCached(t *testing.T) {
	w, _, q := wideWorld(t)
	mapped := w.read(w.catalog)
	for _, expression := range []string{"added * toYear(now())", "added + (SELECT count() FROM " + w.database + ".staff)"} {
		w.catalog = w.write("catalog.yaml", strings.Replace(mapped, "toInt64(added) - deleted", expression, 1))
		s := w.serve(w.miniredis()).with("X-Tenant-ID", "7")
		for range 3 {
			if s.expect(http.StatusOK, q.request()).Cache() == hit {
				t.Fatal(expression, "was cached")
			}
		}
		output, _ := w.run(append([]string{"doctor", "--redis-url=memory"}, w.flags()...)...)
		w.contains(output, "computed on every request: an expression of git")
	}
}

func TestOnlyThoseWhoMaySeeEveryoneMayAskForEveryone(t *testing.T) {
	w, m, q := wideWorld(t)
	gateway := w.gateway()
	q.view, q.ids = "rollup", nil
	s := w.serve(append(gateway.Flags(), w.miniredis())...)
	service := s.with("Authorization", gateway.Bearer("7", "exporter", map[string]any{"sub_type": "service"}))
	w.eventually("it hits", func() bool { return service.answersAsModelled(m, q).Cache() == hit })
	manager := gateway.Bearer("7", "manager", nil)
	s.with("Authorization", manager).expect(http.StatusForbidden, q.request(), "only a service")
	w.serve(append(gateway.Flags(), "--identity-url=none")...).with("Authorization", manager).answersAsModelled(m, q)

	// A table with tenants needs one, and it may not reach into a key.
	open := w.serve()
	open.with("X-Tenant-ID", "7:{x}").expect(http.StatusUnauthorized, q.request())
	open.headers = nil
	open.expect(http.StatusUnauthorized, q.request())
}

func TestMistypedMemberIsRefusedWithTheNearestOne(t *testing.T) {
	s := newWorldOf(t, 1, 1).serve()
	mistyped := bytes.Replace(commits(1, 1, rig.Period), []byte(`"views"`), []byte(`"filter":[],"views"`), 1)
	s.expect(http.StatusBadRequest, mistyped, `no member \"filter\"`, `nearest that it takes is \"filters\"`)
	s.expect(http.StatusBadRequest, commits(1, 1, `{"view":"period","dimensions":["repository"]}`), `a period view takes no member \"dimensions\"`)
}

func TestCSVHasFlatRowsAndNoFormulas(t *testing.T) {
	w, m, q := wideWorld(t)
	s := w.serve(w.miniredis()).with("X-Tenant-ID", "7")
	q.view, q.bucket, q.dimensions, q.ids = "timeseries", "month", []string{"repo"}, []string{`say "hi"`}
	s.awaitHit(q.request())
	reply := s.with("Accept", "application/json;q=0.5, text/csv").expect(http.StatusOK, q.request())
	want := "metric_key,view,entity_id,bucket_start,repo,value\n"
	for _, repo := range []string{"=web", "api", "l'atelier"} {
		value := m.answer(q)[`say "hi"|`+repo+"|2026-09-01|value"]
		want += fmt.Sprintf(`m.net,timeseries,"say ""hi""",2026-09-01,%s,%v`+"\n", strings.Replace(repo, "=", "'=", 1), value)
	}
	if string(reply.Body) != want || reply.Cache() != hit {
		t.Errorf("a %s:\n%s\nwant:\n%s", reply.Cache(), reply.Body, want)
	}
	w.contains(reply.Header.Get("Content-Type")+reply.Header.Get("Vary"), "text/csv", "Accept,")
	s.with("Accept", "application/json, text/csv;q=0.1").ask(hit, q.request())
}

func TestOnlyPagesOfNamedOriginsMayReadReplies(t *testing.T) {
	w := newWorldOf(t, 1, 1)
	page, other := w.front(w.serve().URL), w.front(w.serve().URL)
	s, browser := w.serve("--cors-origin="+page.URL, w.miniredis()), w.phone()
	const script = `var r = new XMLHttpRequest(); r.open("POST", %q, false); r.setRequestHeader("Content-Type", "application/json");
		r.setRequestHeader("X-Tenant-ID", %q); try { r.send(%q); r.status + " " + r.getResponseHeader("Cache-Status") } catch { "refused" }`
	for _, c := range []struct{ origin, tenant, want string }{
		{page.URL, sample.Tenant, "200 metricache; fwd=miss"}, {page.URL, "?", "401 null"}, {other.URL, sample.Tenant, "refused"},
	} {
		w.must(chromedp.Do(browser.ctx, chromedp.Navigate(c.origin+"/health")))
		if got := browser.evaluate(w, fmt.Sprintf(script, s.URL+resultsCall, c.tenant, commits(1, 1, rig.Period))); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestInitDraftsACatalogForAwkwardTables(t *testing.T) {
	w := newWorldOf(t, 1, 1)
	w.sql("CREATE TABLE `odd-one` (`Created At` DateTime64(3), tenant_id UInt16, `null` Float32, userId Nullable(UInt64), `a: b` Enum('x' = 1), "+
		"`a#b` LowCardinality(Nullable(String)), tags Array(String), counts Map(LowCardinality(String), UInt8), sign Int8) "+
		"ENGINE = CollapsingMergeTree(sign) ORDER BY tuple()",
		"INSERT INTO `odd-one` VALUES ('2026-09-03 10:00:00', 42, 1.5, 7, 'x', NULL, [], {'it''s \"odd\"\\n': 2}, 1)",
		"CREATE TABLE timeless (email String) ENGINE = Log")
	catalog := filepath.Join(t.TempDir(), "drafted.yaml")
	initialize := func(arguments ...string) string {
		output, _ := w.run(append([]string{"init", "--catalog", catalog, "--clickhouse-url=http://default:@" + clickhouse.HTTP + "/" + w.database}, arguments...)...)
		return output
	}
	w.contains(initialize("absent"), "there is no table")
	w.contains(initialize("timeless"), "--time")
	w.contains(initialize("odd-one", "--entity=userid"), `the nearest is "userId"`)
	w.contains(initialize("odd-one"), "about userId", "X-Tenant-ID: 42", `"ids":["7"]`, "http://default@", "METRICACHE_CLICKHOUSE_PASSWORD")
	w.contains(initialize("odd-one"), "file exists")

	w.catalog = catalog
	s := w.serve().with("X-Tenant-ID", "42")
	for key, want := range map[string]string{"null": "1.5", "it_s_odd": "2", "rows": "1"} {
		request := rig.Request([]string{"7"}, september, rig.Metric("odd_one."+key, `{"view":"breakdown","dimensions":["a_b","a_b_2"]}`))
		s.expect(http.StatusOK, request, `"value":"x"`, `"value":"__unknown__"`, `"value":`+want+"}")
	}
	if strings.Contains(w.read(catalog), "sign") {
		t.Error("the engine's own column became a measure")
	}
}
