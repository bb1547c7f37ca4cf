package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/metricache/metricache/api/admin"
	"github.com/metricache/metricache/api/traffic"
	"github.com/metricache/metricache/fragment"
)

const (
	// Requests count for a minute, or for an hour if none has come since.
	lately     = time.Minute
	latelyIdle = time.Hour
	// learningTakes is longer than the query log needs to show a view after a start.
	learningTakes = 20 * time.Second
)

// symptom is what a reason means. %s in its problem stands for the detail.
type symptom struct{ subject, problem, fix string }

const (
	fixIdentity = "see that the identity service's pods run, and that --identity-url names the service that has POST /v1/visible-persons"
	fixIssuer   = "--jwt-issuer must be reachable and equal the tokens' iss exactly; a private CA goes in --jwt-ca-file"
	fixUpstream = "see that the analytics service runs, and that --upstream-url is its own address"
	fixFromLog  = "our log has ClickHouse's error, under \"request failed\""
	fixRelease  = "this release of Insight may be newer than metricache understands; upgrade metricache"
)

// failures has the symptom of each reason for which a request fails.
var failures = map[string]symptom{
	traffic.IdentityDown: {"identity", "it does not say whom callers may see, so they are refused", fixIdentity},
	traffic.IdentityThrottled: {"identity", "it is at its rate limit, which in Insight is 50 checks a second",
		"add replicas of it, or raise the limit as docs/day-two.md says"},
	traffic.IssuerDown: {"issuer", "its keys are unavailable, so no token can be checked", fixIssuer},
	traffic.WrongIssuer: {"issuer", "tokens arrive from %s, which is not --jwt-issuer, so they are refused",
		"if that is your authenticator, set --jwt-issuer to it exactly"},
	traffic.UpstreamDown: {"upstream", "it gives no complete reply", fixUpstream},
	traffic.UpstreamError: {"upstream", "it answers %s",
		"the analytics service's own log has the cause; look for a table or column that was renamed, and at ClickHouse"},
	traffic.UpstreamThrottled: {"upstream", "it is at its rate limit", "add replicas of it, or add a service key so that fewer requests reach it"},
	fragment.FailedView: {"upstream", "it sends an error in place of a result",
		"the analytics service's own log has the cause; look for a table or column that was renamed, and at ClickHouse"},
	traffic.MissingTable:  {"ClickHouse", "a table behind metric %s does not exist", "build it, or correct source_ref in the catalog"},
	traffic.MissingColumn: {"ClickHouse", "%s", "give the column its old name back, or correct the catalog"},
	traffic.QueryFailed:   {"ClickHouse", "queries on %s fail", fixFromLog},
	traffic.PastALimit:    {"limits", "%s", "raise that limit, or ask for less at once"},
	traffic.Overloaded:    {"load", "%s", "add replicas, or raise that limit"},
	traffic.Internal:      {"metricache", "it cannot answer", "our log has the cause, under \"request failed\""},
}

// bypasses has the symptom of each reason for which a request is answered but not cached.
var bypasses = map[string]symptom{
	string(fragment.Uncacheable): {"cache", "results cannot be stored: %s", "docs/guarantees.md says what is cached"},
	fragment.StillLearning: {"query log", "it does not show what the upstream reads",
		"check --upstream-log-comment, and that the upstream uses the same ClickHouse server and logs its queries"},
	string(fragment.EpochMoved):       {"cache", "a table keeps changing", "write to it less often, or allow for that with --max-staleness"},
	string(fragment.EpochUnavailable): {"ClickHouse", "its system tables cannot be read in time", "look at its load and its number of parts, or set --max-staleness"},
	string(fragment.TooManyKeys):      {"cache", "requests have more fragments than --redis-max-keys", "raise that, or ask for less at once"},
	fragment.NotUnderstood:            {"upstream", "requests are forwarded whole, because we do not understand them", fixRelease},
	"upstream_reply":                  {"upstream", "requests are forwarded whole, because we do not understand its replies", fixRelease},
	"foreign_metrics":                 {"upstream", "requests are forwarded whole, because they have only custom metrics", "none: only built-in metrics are cached"},
	"too_large":                       {"memory", "requests are forwarded whole, because they are too large for us", "raise the container's memory limit"},
	"issuer_unavailable":              {"issuer", "its keys are unavailable, so requests are forwarded whole", fixIssuer},
	"definitions_unavailable": {"upstream", "requests are forwarded whole, because its GET /v1/metric-definitions fails",
		"the analytics service's own log has the cause"},
}

// checkTraffic names each reason for which requests have lately failed, and the main one if most were not cached.
func (d *doctor) checkTraffic(requests []traffic.Request, now time.Time) {
	if len(requests) == 0 || now.Sub(requests[len(requests)-1].Ended) > latelyIdle {
		return
	}
	newest := requests[len(requests)-1]
	since := now.Add(-lately)
	if newest.Outcome > traffic.Miss {
		since = newest.Ended.Add(-lately)
	}
	everAnswered := slices.ContainsFunc(requests, answered)
	requests = slices.DeleteFunc(slices.Clone(requests), func(r traffic.Request) bool { return r.Ended.Before(since) })
	byReason := map[string][]traffic.Request{}
	for _, r := range requests {
		byReason[r.Reason] = append(byReason[r.Reason], r)
	}
	for _, reason := range slices.Sorted(maps.Keys(byReason)) {
		d.judge(byReason[reason], requests, everAnswered)
	}
}

func answered(r traffic.Request) bool { return r.Outcome < traffic.Refused }

// judge tells of some requests that have the same reason, among all recent ones.
func (d *doctor) judge(affected, all []traffic.Request, everAnswered bool) {
	const fewRequests = 3
	last := affected[len(affected)-1]
	after := slices.DeleteFunc(slices.Clone(all), func(r traffic.Request) bool { return !r.Ended.After(last.Ended) })
	if s, known := failures[last.Reason]; known {
		f := s.finding(affected, len(all))
		f.FailsRequests = true
		f.Effect = everyRequestFails
		strayToken := last.Reason == traffic.WrongIssuer && everAnswered && len(affected) < fewRequests
		if strayToken || slices.ContainsFunc(after, answered) {
			f.Level = admin.Warn
			f.Effect = "some charts have shown an error"
			f.FailsRequests = last.Reason != traffic.WrongIssuer // among good tokens, a bad one is its sender's trouble
		}
		d.tell(f)
	}
	stopped := len(after) >= fewRequests
	mostOrAllLately := 2*len(affected) >= len(all) || len(after) == 0 && len(affected) >= fewRequests
	justStarted := last.Reason == fragment.StillLearning && last.Ended.Sub(affected[0].Ended) < learningTakes
	if s, known := bypasses[last.Reason]; known && mostOrAllLately && !stopped && !justStarted {
		d.tell(s.finding(affected, len(all)))
	}
}

func (s symptom) finding(affected []traffic.Request, of int) admin.Finding {
	last := affected[len(affected)-1]
	problem := strings.Replace(s.problem, "%s", last.Detail, 1)
	problem += fmt.Sprintf(" (%d of the last %d requests%s)", len(affected), of, metricsOf(last))
	return admin.Finding{Level: admin.Fail, Subject: s.subject, Problem: problem, Effect: slowButRight, Fix: s.fix}
}

// metricsOf names the first metric that had the request's own reason.
func metricsOf(r traffic.Request) string {
	for _, m := range r.Metrics {
		if m.Reason == r.Reason {
			return ", such as for " + m.Key
		}
	}
	return ""
}
