package insight

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/dev/sample"
	"github.com/metricache/metricache/internal/metric"
)

const (
	api = `dimensions:[{key:repository,value:api,label:API}]`
	app = `dimensions:[{key:repository,value:app,label:APP}]`

	byRepository = `"dimensions":["repository"]`
	topOne       = byRepository + `,"group_limit":{"count":1,"include_remainder":true}`
)

var admin = map[string]any{"roles": []string{"admin"}}

func TestViews(t *testing.T) {
	f := newFixture(t)
	f.shows(rig.CompareTo(ask("code.commits", rig.Period), september),
		`{entity_id:P01,value:3,compare_to:7},{entity_id:P02,value:4,compare_to:1}`)
	f.shows(ask("code.review_hours", rig.Period), `{entity_id:P01,value:15},{entity_id:P02,value:6}`)
	f.shows(ask("custom.busy_commits", rig.Peer), `target_value:null`, `n:4`)

	// The team's commits are 3, 4, 5, 8, 9 and 20. Person 3 is in no team's list, and person 4 has a NULL team.
	f.shows(rig.Request(sample.People(2, 4), october, rig.Metric("code.commits", rig.Peer)),
		`[{entity_id:P02,target_value:4,p25:4,median:6.5,p75:9,min:3,max:20,n:6},{entity_id:P04,target_value:null,`)

	f.shows(ask("code.review_rate", `{"view":"timeseries","bucket":"week"}`),
		`total:25,points:[{bucket_start:2026-09-28,value:25,numerator:1,denominator:4},{bucket_start:2026-10-05,value:null}`,
		`{entity_id:P02,dimensions:[],total:null`)
	f.shows(ask("code.commits", `{"view":"timeseries","bucket":"month",`+topOne+`}`),
		`{entity_id:P01,`+api+`,rank:1,total:1,`,
		`{entity_id:P01,dimensions:[],remainder:true,label:Other,total:2,`,
		`{entity_id:P02,`+api+`,rank:1,total:4,`)
	f.shows(rig.CompareTo(ask("code.commits", `{"view":"breakdown",`+byRepository+`}`), september),
		app+`,value:2,present:true,compare_to:{value:null,present:false}`,
		`label:DOCS}],value:null,present:false,compare_to:{value:7,present:true}`)
	f.shows(ask("code.commits", `{"view":"rollup",`+byRepository+`}`),
		`[{`+api+`,value:5,contributing_entity_count:2},{`+app+`,value:2,contributing_entity_count:1}]`)
	f.shows(ask("code.commits", `{"view":"rollup","dimensions":["language"],"group_limit":{"count":1}}`),
		`[{dimensions:[{key:language,value:__unknown__,label:Unknown}],rank:1,value:7,contributing_entity_count:2}]`)
	f.shows(ask("code.lines_added", `{"view":"rollup",`+topOne+`}`), `values:[]`)
	f.shows(ask("code.review_hours", rig.Histogram),
		`{entity_id:P01,bins:[{lo:10,hi:11,count:1},{lo:11,hi:12,count:0}`, `{lo:19,hi:20,count:1}]`)
	f.shows(ask("code.review_hours", `{"view":"histogram",`+byRepository+`}`), `{`+app+`,bins:[{lo:6,hi:6,count:1}]}`)

	filtered := `{"metric_key":"code.commits","filters":[{"dimension":"Repository","values":["l'x"," app"]}],` +
		`"views":[{"view":"period"}]}`
	f.shows(rig.Request(sample.People(1, 2), october, filtered),
		`{entity_id:P01,value:2},{entity_id:P02,value:null}`, `filters:[{dimension:repository,values:[app,l'x]}]`)
	f.shows(ask("support.slow_reply", rig.Period), `computation:percentile,q:0.9,views:[{view:period`)
	f.shows(rig.Request(nil, october, rig.Metric("builds.runs", rig.Period)), `entity_id:`+sample.Tenant)
}

func TestADistinctCountDependsOnItsCompany(t *testing.T) {
	f := newFixture(t)
	days := rig.Metric("code.active_days", rig.Period)
	alone := rig.Request(sample.People(1, 2), october, days)
	f.shows(alone, `{entity_id:P01,value:2},{entity_id:P02,value:null}`)
	f.shows(rig.CompareTo(alone, september), `{entity_id:P01,value:2,compare_to:0},{entity_id:P02,value:0,compare_to:1}`)
	f.shows(rig.Request(sample.People(1, 2), october, days, rig.Metric("code.repositories", rig.Period)),
		`{entity_id:P01,value:2},{entity_id:P02,value:0}`, `{entity_id:P01,value:0},{entity_id:P02,value:1}`)
}

func TestEachTableChangesAReply(t *testing.T) {
	f := newFixture(t)
	ctx := t.Context()
	commits := ask("code.commits", rig.Period, rig.Peer)
	f.shows(commits, `n:6`, `absence_context:[]`)
	f.must(f.server.AddAbsence(ctx, 2, metric.Span{From: "2026-09-29", To: "2026-10-01"}))
	f.shows(commits, `absence_context:[{person_id:P02,period_overlap:true,compare_to_overlap:null}]`)
	f.shows(rig.CompareTo(commits, september), `period_overlap:true,compare_to_overlap:true`)
	f.must(f.server.ChangeDepartment(ctx, 9, "team 1"))
	f.shows(commits, `max:9,n:5`)
	f.must(f.server.AddIdentityInput(ctx, Stranger, 2))
	f.shows(commits, `{entity_id:P02,value:104}`)
	f.must(f.server.MoveAccount(ctx, 2, 1))
	f.shows(commits, `{entity_id:P01,value:107},{entity_id:P02,value:null}`)
	f.must(f.server.RebuildObservations(ctx, CodeTable))
	f.shows(commits, `{entity_id:P01,value:111}`)
}

func TestRefusals(t *testing.T) {
	f := newFixture(t)
	period := rig.Metric("code.commits", rig.Period)
	daily := rig.Metric("code.commits", `{"view":"timeseries"}`)
	f.expect(http.StatusBadRequest, rig.Request(sample.People(1, 1001), october, period), `field:entity.ids`)
	f.expect(http.StatusBadRequest, rig.Request(sample.People(1, 157), october, daily), `metric_result_too_large`)
	f.shows(rig.Request(sample.People(1, 156), october, daily)) // 156 series of 31 points and a total are 4,992 rows
	f.expect(http.StatusBadRequest, ask("code.unknown", rig.Period), `UNAVAILABLE`)

	unattributed := ask("code.commits", `{"view":"unattributed"}`)
	f.expect(http.StatusForbidden, unattributed)
	f.become("boss", admin)
	f.shows(unattributed, `{view:unattributed,value:100}`)

	f.gateway.Hide("boss", sample.Person(2))
	f.expect(http.StatusForbidden, ask("code.commits", rig.Period), `entity_not_visible`)
	f.become("boss", map[string]any{"sub_type": rig.Service})
	f.shows(ask("code.commits", rig.Period))
	f.bearer = ""
	f.expect(http.StatusUnauthorized, ask("code.commits", rig.Period), `MISSING_BEARER`)
}

func TestKnobs(t *testing.T) {
	f := newFixture(t)
	commits := ask("code.commits", rig.Period, rig.Peer)
	f.server.Set(Knobs{Failing: []MetricView{{"code.commits", "peer"}}, NotReady: []MetricView{{"code.commits", "period"}}})
	f.shows(commits, `[{view:not_ready,`, `{view:error,code:QUERY_FAILED,message:This view`)
	f.become("boss", admin)
	f.shows(commits, `message:DB::Exception`)

	f.must(f.server.AddAbsence(t.Context(), 1, october))
	f.server.Set(Knobs{AbsencesFail: true, OtherRelease: true})
	f.shows(commits, `absence_context:[]`, `{entity_id:P01,value:6}`)
	f.server.Set(Knobs{MaxIDs: 1})
	f.expect(http.StatusInternalServerError, commits)

	calls := make(chan Call, 1)
	f.server.Set(Knobs{Throttled: true, OnRequest: func(_ context.Context, call Call) { calls <- call }})
	f.expect(http.StatusTooManyRequests, commits)
	call := <-calls
	if call.SubType != rig.User || len(call.IDs) != 2 {
		t.Errorf("the hook saw %+v", call)
	}
}

func TestTheQueryLogShowsWhatEachQueryRead(t *testing.T) {
	f := newFixture(t)
	f.server.Set(Knobs{ReadsClock: "code.review_rate"})
	f.shows(rig.Request(sample.People(1, 2), october,
		rig.Metric("code.commits", rig.Period, rig.Peer),
		rig.Metric("code.review_rate", rig.Period)))
	const sql = `
SELECT replaceOne(log_comment, currentDatabase() || ':', '') AS comment, has(used_functions, 'today'),
    has(tables, currentDatabase() || '.identity_persons'), has(tables, currentDatabase() || '.class_people')
FROM system.query_log
WHERE type = 'QueryFinish' AND startsWith(log_comment, currentDatabase() || ':')
ORDER BY comment`
	const want = "absence-context\t0\t1\t0\n" +
		"peer-batch:code.commits\t0\t1\t1\n" +
		"period-batch:code.commits,code.review_rate\t1\t1\t0"
	// ClickHouse logs a query just after it has answered, so the first look may be too early.
	var got string
	for range 100 {
		f.must(f.server.run(t.Context(), "SYSTEM FLUSH LOGS"))
		var err error
		got, err = clickhouse.Query(t.Context(), f.server.options.Database, sql)
		f.must(err)
		if got == want {
			return
		}
	}
	t.Errorf("the log has\n%s\nwant\n%s", got, want)
}

func TestTheListingHasDatesAndACustomMetric(t *testing.T) {
	f := newFixture(t)
	reply, err := rig.Do(t.Context(), http.MethodGet, f.server.URL+"/v1/metric-definitions", nil, "Authorization", f.bearer)
	f.must(err)
	for _, text := range []string{`"first_observed_date":"2026-09-02","last_observed_date":"2026-10-06"`, `"origin":"custom"`} {
		if !strings.Contains(string(reply.Body), text) {
			t.Errorf("%s is not in %s", text, reply.Body)
		}
	}
}
