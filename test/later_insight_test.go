package test

import (
	"bytes"
	"encoding/json/v2"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/metricache/metricache/internal/dev/insight"
	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/dev/sample"
	"github.com/metricache/metricache/internal/metric"
)

// laterInsight is a world in the shape that a later Insight reads, with a stand-in for that Insight.
type laterInsight struct {
	*world
	standIn *insight.Server
	gateway *rig.Gateway
	// Authorization values. The tokens' subjects are "lead" and "admin".
	lead, admin string
}

func newLaterInsight(t *testing.T, people int) *laterInsight {
	return newWorldOf(t, people, 75).reshaped(people).withStandIn()
}

func (w *world) reshaped(people int) *world {
	w.must(insight.Reshape(w.Context(), w.clickhouse(), w.database, people))
	return w
}

func (w *world) withStandIn() *laterInsight {
	t := w.T
	gateway, err := rig.NewGateway(t.TempDir())
	w.must(err)
	t.Cleanup(gateway.Close)
	options := insight.Options{ClickHouse: w.clickhouse(), Database: w.database, Gateway: gateway, LogComment: w.database + ":"}
	standIn, err := insight.Start(t.Context(), options)
	w.must(err)
	t.Cleanup(standIn.Close)
	return &laterInsight{
		world:   w,
		standIn: standIn,
		gateway: gateway,
		lead:    gateway.Bearer(sample.Tenant, "lead", nil),
		admin:   gateway.Bearer(sample.Tenant, "admin", map[string]any{"roles": []string{"admin"}}),
	}
}

// serviceFlags give a sidecar a credential of its own.
func (l *laterInsight) serviceFlags() []string {
	credential, err := l.gateway.NewCredential(l.TempDir(), "metricache")
	l.must(err)
	return credential.Flags()
}

// laterSidecar is a metricache in front of the stand-in, with no catalog.
type laterSidecar struct {
	*laterInsight
	server *server
}

// sidecar starts one with a Redis of its own. Replicas share one by passing the same --redis-url.
func (l *laterInsight) sidecar(flags ...string) laterSidecar {
	l.Helper()
	flags = slices.Concat(l.standIn.Flags(), []string{patientWithRedis, patientWithEpochs, l.miniredis()}, flags)
	return laterSidecar{l, l.adopt(rig.Serve(l.Context(), binary, flags...))}
}

// direct is the stand-in's own reply.
func (l *laterInsight) direct(bearer string, request []byte) rig.Reply {
	l.Helper()
	reply, err := l.standIn.Post(l.Context(), request, "Authorization", bearer)
	l.must(err)
	return reply
}

// same sends a request whose reply must equal the stand-in's.
func (s laterSidecar) same(bearer string, request []byte) rig.Reply {
	s.Helper()
	return s.sameAs(s.direct(bearer, request), bearer, request)
}

func (s laterSidecar) sameAs(want rig.Reply, bearer string, request []byte) rig.Reply {
	s.Helper()
	got := s.server.with("Authorization", bearer).try(request)
	if got.Status != want.Status || s.meaning(got) != s.meaning(want) {
		s.Fatalf("a %q differs from the stand-in's reply:\n got %d %.3000s\nwant %d %.3000s\nrequest: %s",
			got.Cache(), got.Status, s.meaning(got), want.Status, s.meaning(want), request)
	}
	return got
}

// meaning is a reply's body as canonical JSON. A refusal loses its prose, which each service words for itself.
func (l *laterInsight) meaning(reply rig.Reply) string {
	if reply.Status == http.StatusOK {
		return canonical(l.T, reply.Body)
	}
	var problem map[string]any
	if err := json.Unmarshal(reply.Body, &problem); err != nil {
		return string(reply.Body)
	}
	for _, prose := range []string{"title", "detail", "instance", "trace_id"} {
		delete(problem, prose)
	}
	return canonical(l.T, metric.Marshal(problem))
}

// awaitStatus repeats a request until it has a Cache-Status. Every reply on the way must equal want.
func (s laterSidecar) awaitStatus(status string, want rig.Reply, bearer string, request []byte) {
	s.Helper()
	s.eventually(fmt.Sprintf("a repeat of %s is a %s", request, status), func() bool {
		return s.sameAs(want, bearer, request).Cache() == status
	})
}

// learn makes requests cacheable. A sidecar stores nothing until ClickHouse's query log has shown it their queries.
func (s laterSidecar) learn(requests ...[]byte) {
	s.Helper()
	var first []rig.Reply // misses, and so the stand-in's own
	for _, request := range requests {
		first = append(first, s.server.with("Authorization", s.admin).expect(http.StatusOK, request))
	}
	for i, request := range requests {
		s.eventually(fmt.Sprintf("the sidecar has learned %s", request), func() bool {
			s.sql("SYSTEM FLUSH LOGS")
			return s.sameAs(first[i], s.admin, request).Cache() == hit
		})
	}
}

// laterMetric is one of the stand-in's metrics, with what a request needs to know of it.
type laterMetric struct {
	key              string
	dimension, value string // what to group by, and to filter for
	histogram        bool
}

var (
	// These sums never fail in the property test, so that each of its screens has something to cache.
	laterSums = []laterMetric{
		{"code.commits", "repository", "l'atelier", false},
		{"support.tickets", "channel", "chat", false},
	}
	laterOthers = []laterMetric{
		{"code.active_days", "language", "go", false},
		{"code.repositories", "repository", "api", false},
		{"code.review_hours", "language", "sql", true},
		{"code.review_rate", "repository", "søk", false},
		{"support.slow_reply", "channel", "mail", true},
	}
)

// views returns the forms of each kind of view that the metric has. The first kind is period.
func (m laterMetric) views() [][]string {
	by := fmt.Sprintf(`"dimensions":[%q]`, m.dimension)
	top := by + `,"group_limit":{"count":2,"include_remainder":true}`
	kinds := [][]string{
		{rig.Period},
		{rig.Peer},
		{weekly, `{"view":"timeseries","bucket":"month",` + by + `}`, `{"view":"timeseries","bucket":"week",` + top + `}`},
		{`{"view":"breakdown",` + by + `}`},
		{`{"view":"rollup",` + by + `}`, `{"view":"rollup",` + top + `}`},
	}
	if m.histogram {
		kinds = append(kinds, []string{rig.Histogram, `{"view":"histogram",` + by + `}`})
	}
	return kinds
}

// everyLaterView returns requests that together make the stand-in run each kind of query for each metric.
func everyLaterView() [][]byte {
	requests := [][]byte{rig.Request(nil, september, rig.Metric("builds.runs", rig.Period, weekly))}
	for _, m := range slices.Concat(laterSums, laterOthers) {
		var views []string
		for _, forms := range m.views() {
			views = append(views, forms[len(forms)-1])
		}
		requests = append(requests, rig.Request(sample.People(1, 1), september, rig.Metric(m.key, views...)))
		if m.histogram {
			requests = append(requests, rig.Request(sample.People(1, 1), september, rig.Metric(m.key, rig.Histogram)))
		}
	}
	return requests
}

// laterScreen is a request without its people, so that it can be asked again for others.
type laterScreen struct {
	period    metric.Span
	compareTo bool
	metrics   []string
}

func (s laterScreen) request(ids []string) []byte {
	request := rig.Request(ids, s.period, s.metrics...)
	if s.compareTo {
		return rig.CompareTo(request, metric.Span{From: "2026-08-01", To: "2026-08-31"})
	}
	return request
}

// laterWalk is a random sequence of screens, changes and failures. It draws from few people, so that requests overlap.
type laterWalk struct {
	laterSidecar
	dice    *rand.Rand
	screen  laterScreen
	people  []string
	changes int
	seen    map[string]int // how often each outcome came about
}

const laterPeople = 14

func (w *laterWalk) oneIn(n int) bool { return w.dice.IntN(n) == 0 }

func (w *laterWalk) person() int { return 1 + w.dice.IntN(laterPeople) }

// drawMetric asks for a period view or not, one other cacheable view, and any extra ones.
func (w *laterWalk) drawMetric(m laterMetric, extra ...string) string {
	others := m.views()[1:]
	views := []string{pick(w.dice, pick(w.dice, others...)...)}
	if !w.oneIn(4) {
		views = append(views, rig.Period)
	}
	text := rig.Metric(m.key, append(views, extra...)...)
	if w.oneIn(6) {
		filters := fmt.Sprintf(`"filters":[{"dimension":%q,"values":[%q]}]`, m.dimension, m.value)
		return strings.TrimSuffix(text, "}") + "," + filters + "}"
	}
	return text
}

func (w *laterWalk) drawScreen() {
	w.screen = laterScreen{period: pick(w.dice, september, september, october), compareTo: w.oneIn(2)}
	var extra []string
	if w.oneIn(5) {
		extra = append(extra, `{"view":"unattributed"}`)
	}
	metrics := []string{w.drawMetric(pick(w.dice, laterSums...), extra...)}
	for _, m := range laterOthers {
		if w.oneIn(3) {
			metrics = append(metrics, w.drawMetric(m))
		}
	}
	if w.oneIn(8) {
		metrics = append(metrics, rig.Metric("custom.busy_commits", rig.Period))
	}
	w.screen.metrics = metrics
}

// drawPeople keeps one of the last request's people, so that the same screen is a partial hit.
func (w *laterWalk) drawPeople() {
	people := slices.Clone(w.people[:min(1, len(w.people))])
	for _, n := range w.dice.Perm(laterPeople)[:1+w.dice.IntN(4)] {
		if !slices.Contains(people, sample.Person(1+n)) {
			people = append(people, sample.Person(1+n))
		}
	}
	slices.Reverse(people)
	w.people = people
}

// changeTable changes each table in turn, for a person of the last request.
func (w *laterWalk) changeTable() {
	ctx := w.Context()
	person := 1 + slices.Index(sample.People(1, laterPeople), w.people[0])
	changes := []func() error{
		func() error { return w.standIn.AddAbsence(ctx, person, w.screen.period) },
		func() error { return w.standIn.RebuildObservations(ctx, insight.CodeTable) },
		func() error { return w.standIn.ChangeDepartment(ctx, person, pick(w.dice, "team 0", "team 1")) },
		func() error { return w.standIn.AddIdentityInput(ctx, insight.Stranger, person) },
		func() error { return w.standIn.RebuildObservations(ctx, insight.SupportTable) },
		func() error { return w.standIn.MoveAccount(ctx, person, w.person()) },
	}
	w.must(changes[w.changes%len(changes)]())
	w.changes++
}

// ask checks one request, and then that a repeat of it comes from the cache.
func (w *laterWalk) ask(bearer string, request []byte) {
	w.Helper()
	want := w.direct(bearer, request)
	got := w.sameAs(want, bearer, request)
	failed := bytes.Contains(want.Body, []byte(`"view":"error"`)) || bytes.Contains(want.Body, []byte(`"view":"not_ready"`))
	uncacheable := bytes.Contains(request, []byte(`"unattributed"`)) || bytes.Contains(request, []byte(`"custom.`))
	switch {
	case want.Status != http.StatusOK:
		w.seen[fmt.Sprint(want.Status)]++
	case failed:
		w.seen["failed view"]++
		w.awaitStatus(partial, want, bearer, request)
	case uncacheable:
		w.seen["uncacheable part"]++
		w.awaitStatus(partial, want, bearer, request)
	default:
		w.seen[got.Cache()]++
		w.awaitStatus(hit, want, bearer, request)
	}
}

func (w *laterWalk) askAsAnyone() {
	w.Helper()
	w.ask(pick(w.dice, w.lead, w.admin), w.screen.request(w.people))
}

// askWithAFailure fails one view. Each role gets its own error, and after the failure nobody gets any.
func (w *laterWalk) askWithAFailure() {
	m := pick(w.dice, laterOthers...)
	views := []insight.MetricView{{Metric: m.key, Kind: pick(w.dice, "period", "peer")}}
	w.standIn.Set(pick(w.dice, insight.Knobs{Failing: views}, insight.Knobs{Failing: views}, insight.Knobs{NotReady: views}))
	// A view that is cached from before the failure would rightly be served, so make all of them stale.
	w.must(w.standIn.MoveAccount(w.Context(), w.person(), w.person()))
	request := rig.Request(w.people, w.screen.period,
		rig.Metric("code.commits", rig.Period),
		rig.Metric(m.key, rig.Period, rig.Peer))
	w.ask(w.admin, request)
	w.ask(w.lead, request)
	w.standIn.Set(insight.Knobs{})
	w.ask(w.admin, request)
}

// askForDistinctCounts asks for one in each kind of company. In any month, one of three people in a row has no
// active day, and gets null or 0 by the company.
func (w *laterWalk) askForDistinctCounts() {
	days := rig.Metric("code.active_days", rig.Period, rig.Peer)
	screens := []laterScreen{
		{september, false, []string{days}},
		{september, true, []string{days}},
		{september, false, []string{days, rig.Metric("code.repositories", rig.Period, rig.Peer)}},
	}
	for _, i := range w.dice.Perm(len(screens)) {
		w.ask(w.lead, screens[i].request(sample.People(7, 9)))
	}
}

// askForWhatIsNeverCached asks for a custom metric, and for a view that an admin gets and a lead does not.
func (w *laterWalk) askForWhatIsNeverCached() {
	commits := rig.Metric("code.commits", rig.Period)
	w.ask(w.lead, rig.Request(w.people, october, commits, rig.Metric("custom.busy_commits", rig.Period)))
	request := rig.Request(w.people, october, rig.Metric("code.commits", rig.Period, `{"view":"unattributed"}`))
	w.ask(w.admin, request)
	w.ask(w.lead, request)
}

// askForTheTenant asks before and after a rebuild of the tenant's own table.
func (w *laterWalk) askForTheTenant() {
	request := laterScreen{october, true, []string{rig.Metric("builds.runs", rig.Period, weekly)}}.request(nil)
	w.ask(w.lead, request)
	w.must(w.standIn.RebuildObservations(w.Context(), insight.BuildTable))
	w.ask(w.admin, request)
}

// askForAHiddenPerson takes a person from the lead whose results are in the cache.
func (w *laterWalk) askForAHiddenPerson() {
	request := w.screen.request(w.people)
	w.ask(w.admin, request)
	w.gateway.Hide("lead", w.people[len(w.people)-1])
	w.same(w.lead, request)
}

func (w *laterWalk) run() {
	for round := range 6 {
		w.drawScreen()
		w.drawPeople()
		w.askAsAnyone()
		w.drawPeople()
		w.askAsAnyone()
		w.changeTable()
		w.askAsAnyone()
		switch round {
		case 0:
			w.askForDistinctCounts()
		case 1, 3:
			w.askWithAFailure()
		case 2:
			w.askForTheTenant()
			w.askForWhatIsNeverCached()
		case 4:
			w.askForAHiddenPerson()
		}
	}
	w.Logf("outcomes: %v", w.seen)
	if w.seen[partial] == 0 {
		w.Error("no request was a partial hit, so the walk proves too little")
	}
}

func TestLaterInsightRepliesAreItsOwnAndRepeatsHit(t *testing.T) {
	for seed, credential := range []bool{false, true} {
		t.Run(fmt.Sprint("service credential ", credential), func(t *testing.T) {
			t.Parallel()
			later := newLaterInsight(t, 24)
			var flags []string
			if credential {
				flags = later.serviceFlags()
			}
			sidecar := later.sidecar(flags...)
			sidecar.learn(everyLaterView()...)
			walk := laterWalk{laterSidecar: sidecar, dice: rand.New(rand.NewPCG(uint64(seed), 2)), seen: map[string]int{}}
			walk.run()
		})
	}
}
