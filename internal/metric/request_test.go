package metric

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const (
	testID      = "0f0e0d0c-0000-4000-8000-00000000000a"
	testRequest = `{"entity":{"type":"person","ids":["` + testID + `"]},"period":{"from":"2026-09-01","to":"2026-09-30"},` +
		`"metrics":[{"metric_key":"git.commits","filters":[{"dimension":"project","values":["a","b"]}],"views":[{"view":"peer"},` +
		`{"view":"timeseries","bucket":"week","dimensions":["project"],"group_limit":{"count":2,"include_remainder":true}}]}]}`
)

func validate(catalog *Catalog, body string) (*Request, error) {
	draft, err := Decode([]byte(body), Policy{TenantMetrics: true})
	if err != nil {
		return nil, err
	}
	return draft.Validate(catalog, testID)
}

func TestSpellingsOfOneRequest(t *testing.T) {
	catalog := mustParse(t, testCatalog)
	want, err := validate(catalog, testRequest)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range [][2]string{
		{`{"entity"`, "\ufeff\r\n{\r\n\t\"entity\""},
		{testID, " " + strings.ToUpper(testID) + `","","{` + testID + `}","urn:uuid:` + testID + `","` + strings.ReplaceAll(testID, "-", "")},
		{"2026-09-01", "2026-9-1"},
		{`"git.commits"`, `" git.commits\t"`},
		{`"project","values":["a","b"]`, `" PROJECT","values":["b ","a","b"]`},
		{`{"view":"peer"}`, `{"view":"peer","cohort_key":"Team","bucket":null}`},
		{`"count":2`, `"count":2,"rank_by_metric":"GIT.commits"`},
	} {
		got, err := validate(catalog, strings.Replace(testRequest, c[0], c[1], 1))
		if err != nil || !cmp.Equal(want, got, cmp.Comparer(func(a, b *Metric) bool { return a == b })) {
			t.Errorf("with %q: %v, %+v", c[1], err, got)
		}
	}
}

func TestRefusals(t *testing.T) {
	catalog := mustParse(t, testCatalog)
	var ids []string
	for i := range 1001 {
		ids = append(ids, fmt.Sprintf("%032x", i+1))
	}
	for _, c := range [][3]string{
		{testRequest, "", "malformed"},
		{testRequest, testRequest + "{}", "malformed"},
		{`{"entity"`, `{"x":` + strings.Repeat("[", 64) + strings.Repeat("]", 64) + `,"entity"`, "malformed"},
		{testRequest, "[]", "shape"},
		{`"period"`, `"Period"`, "Period"},
		{`"filters"`, `"filter"`, "metrics.filter"},
		{`"peer"`, `"peer","bucket":"day"`, "metrics.views.bucket"},
		{`"ids"`, `"all":true,"ids"`, "entity.all"},
		{`"ids":["` + testID + `"]`, `"all":true`, "entity.all"},
		{`"week"`, `"week","include_parts":true`, "metrics.views.include_parts"},
		{`"period"`, `"compare_to":{"from":"2026-08-01","to":"2026-08-32"},"period"`, "compare_to.to"},
		{`"period"`, `"metrics":[],"period"`, "shape"},
		{`"ids"`, `"extra":1,"ids"`, "entity.extra"},
		{`["a","b"]`, `["a",null]`, "shape"},
		{`"count":2`, `"count":-1`, "shape"},
		{`,"include_remainder":true`, ``, "shape"},
		{`"week"`, `"year"`, "shape"},
		{`"person"`, `"team"`, "entity.type"},
		{testID, "[" + testID + "]", "entity.ids"},
		{testID, "00000000-0000-0000-0000-000000000000", "entity.ids"},
		{testID, strings.Join(ids, `","`), "entity.ids"},
		{testID, strings.Join(ids[:278], `","`), "metrics[0].views[1]"},
		{testID, strings.Join(ids[:277], `","`), ""},
		{"2026-09-30", "2026-09-31", "period.to"},
		{"2026-09-30", "2026-08-31", "period"},
		{"2026-09-30", "2027-10-06", "period"},
		{"2026-09-30", "2027-10-05", ""},
		{"git.commits", "Git.commits", "metrics.metric_key"},
		{`"b"`, `"` + strings.Repeat("é", 257) + `"`, "metrics.filters.values"},
		{`{"view":"peer"}`, `{"view":"histogram"}`, "metrics.views"},
		{`{"view":"peer"}`, `{"view":"peer","cohort_key":"x"}`, "metrics.views.cohort_key"},
		{`["project"]`, `["project","Project"]`, "metrics.views.dimensions"},
		{`"peer"`, `"peer","quantiles":[0.5,1.5]`, "metrics.views.quantiles"},
		{`"peer"`, `"top","count":0`, "metrics.views.count"},
		{`"peer"`, `"top","count":1,"order":"best"`, "shape"},
		{`"peer"`, `"top","count":1},{"view":"top","count":1`, "metrics.views"},
		{`"week"`, `"minute"`, "metrics[0].views[1]"},
		{`"week"`, `"week","page":{"size":5}`, "metrics[0].views[1]"},
		{`"week"`, `"week","page":{"size":5001}`, "metrics.views.page.size"},
		{`"week"`, `"week","page":{"size":9,"cursor":"x"}`, "metrics.views.page.cursor"},
		{"2026-09-30", "2026-09-01T00:00:00Z", "period"},
		{"2026-09-30", "2026-09-30T08:00:00", "period.to"},
		{`"count":2`, `"count":51`, "metrics.views.group_limit.count"},
		{`"count":2`, `"count":2,"rank_by_metric":"git.rate"`, rankingField},
	} {
		_, err := validate(catalog, strings.Replace(testRequest, c[0], c[1], 1))
		got := map[bool]string{errors.Is(err, ErrMalformed): "malformed"}[true] + map[bool]string{errors.Is(err, ErrShape): "shape"}[true]
		if violation, ok := errors.AsType[*Violation](err); ok {
			got = violation.Field
		}
		if got != c[2] {
			t.Errorf("with %.80q: got %q (%v), want %q", c[1], got, err, c[2])
		}
	}
}

func TestUnknownMembersAreNoticedAtEveryLevel(t *testing.T) {
	for _, member := range []string{"", `"entity"`, `"from"`, `"metric_key"`, `"dimension"`, `"view"`, `"count"`} {
		body := testRequest
		if member != "" {
			body = strings.Replace(body, member, `"new":1,`+member, 1)
		}
		if draft, err := Decode([]byte(body), Policy{Relayed: true}); err != nil || (draft.Unknown == "new") != (member != "") {
			t.Errorf("beside %s: %v, %+v", member, err, draft)
		}
		if _, err := Decode([]byte(body), Policy{}); strings.Contains(fmt.Sprint(err), `no member "new"`) != (member != "") {
			t.Errorf("beside %s, without an upstream: %v", member, err)
		}
	}
}

// FuzzDecode checks that nothing panics, and that what we would send an upstream means what the caller sent.
func FuzzDecode(f *testing.F) {
	for _, seed := range []string{testRequest, strings.Replace(testRequest, `"week"`, `"auto","page":{"size":9,"cursor":"AQAAAAAAAAAAAAAAAAAAAAAA"}`, 1), "", "null", `{"entity":{"type":"tenant"},"period":{},"metrics":[null]}`, "\xff\xfe{\x00}\x00", `{"entity":"\ud800"}`} {
		f.Add(seed)
	}
	catalog := mustParse(f, testCatalog)
	f.Fuzz(func(t *testing.T, body string) {
		request, err := validate(catalog, body)
		if draft, _ := Decode([]byte(body), Policy{}); err != nil || draft.Extended || request.Compared != nil { // those never go to an upstream narrowed
			return
		}
		again := request.Body()
		got, err := validate(catalog, string(again))
		if err != nil || !cmp.Equal(request, got, cmp.Comparer(func(a, b *Metric) bool { return a == b })) {
			t.Errorf("%s came back as %s: %v", body, again, err)
		}
	})
}
