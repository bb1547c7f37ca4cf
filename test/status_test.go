package test

import (
	"context"
	"flag"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/metricache/metricache/internal/dev/child"
	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/dev/sample"
)

var screenshots = flag.String("screenshots", "", "a folder for pictures of the status page")

// phone is a browser with a phone's screen.
type phone struct{ ctx context.Context }

func (w *world) phone() phone {
	w.need("chromium")
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath("chromium"), chromedp.WSURLReadTimeout(time.Minute),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, stop := context.WithTimeout(context.Background(), 4*time.Minute)
	ctx, closeBrowser := chromedp.NewExecAllocator(ctx, options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	w.Cleanup(func() { closeTab(); closeBrowser(); stop() })
	w.must(chromedp.Do(ctx, chromedp.EmulateViewport(390, 664)))
	return phone{ctx}
}

func (p phone) evaluate(w *world, script string) string {
	w.Helper()
	text, err := chromedp.Run(p.ctx, chromedp.Evaluate[string](script))
	w.must(err)
	return text
}

const firstScreen = `document.documentElement.scrollWidth > innerWidth ? "it is too wide" :
	[...document.querySelectorAll("h1, p, dl")].filter(e => e.getBoundingClientRect().bottom <= innerHeight).map(e => e.innerText).join("\n")`

// shows opens the status page, which must have some texts on its first screen.
func (p phone) shows(s *server, texts ...string) {
	s.Helper()
	s.must(chromedp.Do(p.ctx, chromedp.Navigate(s.Admin)))
	if *screenshots != "" {
		picture, err := chromedp.Run(p.ctx, chromedp.CaptureScreenshot())
		s.must(err)
		s.must(os.WriteFile(filepath.Join(*screenshots, filepath.Base(s.Name())+".png"), picture, 0o600))
	}
	s.contains(p.evaluate(s.world, firstScreen), texts...)
	if private := regexp.MustCompile(`5a3b1e00|7e4a4700|DB::Exception|NaN`).FindString(p.evaluate(s.world, "document.body.innerHTML")); private != "" {
		s.Errorf("the page has %q", private)
	}
}

func (s *server) adminFlag() string {
	return "--admin-listen=" + strings.TrimPrefix(s.Admin, "http://")
}

const (
	failing  = "Requests are failing."
	degraded = "the cache is not doing its job"
)

// trouble is a way for a server to be unwell. start returns one that is, and the flags that it has.
type trouble struct {
	verdict, cause, remedy string
	start                  func(w *world) (*server, []string)
}

// asked starts a server, brings some trouble about, and sends a request.
func (w *world) asked(bearer string, bringAbout func(), flags ...string) (*server, []string) {
	s := w.serve(flags...).with("Authorization", bearer)
	bringAbout()
	s.try(commits(1, 2, rig.Period))
	return s, flags
}

func withUpstream(path string, fault hook) func(*world) (*server, []string) {
	return func(w *world) (*server, []string) {
		service := w.front(w.serve().URL)
		return w.asked("", func() { service.on(path, fault) }, w.miniredis(), "--upstream-url="+service.URL)
	}
}

func withGateway(claims map[string]any, bringAbout func(*rig.Gateway)) func(*world) (*server, []string) {
	return func(w *world) (*server, []string) {
		gateway := w.gateway()
		return w.asked(gateway.Bearer(sample.Tenant, "manager", claims), func() { bringAbout(gateway) }, append(gateway.Flags(), w.miniredis())...)
	}
}

func withRedis(arguments ...string) func(*world) (*server, []string) {
	return func(w *world) (*server, []string) { return w.asked("", func() {}, w.redis(arguments...).flag) }
}

func withSQL(statements ...string) func(*world) (*server, []string) {
	return func(w *world) (*server, []string) { return w.asked("", func() { w.sql(statements...) }, w.miniredis()) }
}

var troubles = map[string]trouble{
	"identity is down": {failing, "identity: it is unreachable", "see that the identity service's pods run",
		withGateway(nil, func(g *rig.Gateway) { g.Identity.Close() })},
	"the issuer is down": {failing, "issuer: its keys are unavailable", "--jwt-issuer must be reachable",
		withGateway(nil, func(g *rig.Gateway) { g.Issuer.Close() })},
	"tokens have another issuer": {failing, "tokens arrive from https://other.invalid", "set --jwt-issuer to it",
		withGateway(map[string]any{"iss": "https://other.invalid"}, func(*rig.Gateway) {})},
	"a column is renamed": {failing, "code_observations: it lacks the columns value", "give them their names back",
		withSQL("ALTER TABLE code_observations RENAME COLUMN value TO amount")},
	"an error quotes data": {failing, "code_observations fail", "our log has ClickHouse's error",
		withSQL("RENAME TABLE code_observations TO aside", "CREATE VIEW code_observations AS SELECT * REPLACE (toFloat64(entity_id) AS value) FROM aside")},
	"the upstream answers 500": {failing, "upstream: it answers 500", "the analytics service's own log",
		withUpstream(resultsCall, answer(http.StatusInternalServerError, "{}"))},
	"the upstream hangs up": {failing, "upstream: it gives no complete reply", "see that the analytics service runs",
		withUpstream(resultsCall, func(http.ResponseWriter, call, http.Handler) { panic(http.ErrAbortHandler) })},
	"a forwarded request gets 502": {failing, "upstream: it gives no complete reply", "see that the analytics service runs",
		withUpstream("", answer(http.StatusBadGateway, ""))},
	"every request is forwarded": {degraded, "requests are forwarded whole, because its GET /v1/metric-definitions fails", "the analytics service's own log",
		withUpstream(listingCall, answer(http.StatusInternalServerError, "{}"))},
	"Redis is full":      {degraded, "it has no headroom", "raise maxmemory", withRedis("--maxmemory", "100kb")},
	"Redis is a replica": {degraded, "it takes no writes", "point --redis-url at the master", withRedis("--replicaof", "127.0.0.1", child.Port(child.FreeAddress()))},
	"the catalog is bad": {degraded, "it failed to reload", "mend that line", func(w *world) (*server, []string) {
		w.editCatalog()
		s, flags := w.asked("", func() { w.must(os.WriteFile(w.catalog, []byte("metrics: ["), 0o600)) }, w.miniredis())
		s.Signal(syscall.SIGHUP)
		w.eventually("it is reported", func() bool { return s.count("metricache_catalog_reload_failed") == 1 })
		return s, flags
	}},
}

func TestStatusPageAndDoctorNameTheCauseAndTheRemedy(t *testing.T) {
	browser := (&world{T: t}).phone()
	for name, c := range troubles {
		t.Run(name, func(t *testing.T) {
			w := newWorldOf(t, 3, 62)
			s, flags := c.start(w)
			browser.shows(s, c.verdict, c.cause, c.remedy, "For users: ")
			output, passed := w.run(slices.Concat([]string{"doctor", s.adminFlag()}, w.flags(), flags)...)
			if w.contains(output, c.cause, c.remedy); passed {
				t.Errorf("doctor passed:\n%s", output)
			}
			if c.verdict == failing && s.count("metricache_request_duration_seconds_count", `"error"`) != 1 {
				t.Error("the request is not counted as failed")
			}
		})
	}
}

func TestStatusPageKeepsTextAsTextAndRowsOff(t *testing.T) {
	w := newWorldOf(t, 3, 62)
	w.sql("CREATE TABLE limits (s String) ENGINE = MergeTree ORDER BY s", "INSERT INTO limits VALUES ('1')",
		"CREATE VIEW viewed AS SELECT * FROM code_observations WHERE value > (SELECT max(toInt32(s)) FROM limits)",
		"INSERT INTO limits VALUES ('someone@corp.example')")
	w.editCatalog("source_ref: code_observations", "source_ref: viewed")
	redis := w.redis()
	w.must(redis.client.Do(t.Context(), "ACL", "SETUSER", "u", "on", ">p", "~other*", "+@all").Err())
	s := w.serve("--redis-url=redis://u:p@" + redis.address)
	page, err := rig.Do(t.Context(), http.MethodGet, s.Admin+"/", nil)
	w.must(err)
	w.contains(string(page.Body), "cannot be analysed", "ACL SETUSER &lt;user&gt;")
	if strings.Contains(string(page.Body), "someone@") {
		t.Error("the page quotes a row")
	}
}

func TestStatusPageOfAHealthySidecarKeepsItsPlaceWhenItRefreshes(t *testing.T) {
	later := newLaterInsight(t, 12)
	s, browser := later.sidecar(), later.phone()
	s.learn(commits(1, 2, rig.Period))
	browser.shows(s.server, "All is well.", "Hit rate")
	later.contains(browser.evaluate(later.world, `["metrics", "tables", "learned", "charts"].map(id => id + document.getElementById(id).innerHTML).join()`),
		"code.commits", later.database+".person_map", " UTC", "for code.commits", `<rect class="hit"`)

	const place = `scrollY + " " + document.activeElement.innerText`
	before := browser.evaluate(later.world, `document.querySelector("summary").focus(); scrollTo(0, 400); `+place)
	s.same(s.lead, commits(1, 2, rig.Period))
	totals := func() string { return browser.evaluate(later.world, `document.getElementById("totals").innerText`) }
	old := totals()
	later.eventually("the page is refreshed", func() bool { return totals() != old })
	if after := browser.evaluate(later.world, place); before != "400 Metrics" || after != before {
		t.Errorf("the reader was at %q, and is at %q", before, after)
	}
	s.server.Kill()
	later.eventually("the page says that the server is gone", func() bool {
		return strings.Contains(browser.evaluate(later.world, `document.querySelector("h1").innerText`), "does not answer")
	})
}
