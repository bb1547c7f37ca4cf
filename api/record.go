package api

import (
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/metricache/metricache/api/traffic"
	"github.com/metricache/metricache/fragment"
)

// customMetrics stands for all that only the upstream knows. Callers choose their keys.
const customMetrics = "(custom)"

// record counts a request that has ended, and logs it if it was slow or has failed.
func (s *server) record(x *exchange, status fragment.Status) {
	request := traffic.Request{Result: x.result, Tenant: x.user.Tenant, Ended: time.Now(), Origin: x.answer.OriginTime}
	request.Took = request.Ended.Sub(x.arrived)
	request.Metrics = x.metricResults()
	for _, m := range request.Metrics {
		if m.Outcome > request.Outcome {
			request.Result = m.Result
		}
	}
	s.options.Traffic.Note(request)
	outcome := s.counts.request(status, request.Took)

	level, message := slog.LevelDebug, "request"
	switch {
	case request.Outcome == traffic.Failed:
		level, message = slog.LevelError, "request failed"
	case request.Reason == traffic.WrongIssuer:
		level, message = slog.LevelWarn, "a token was refused because its issuer is not --jwt-issuer"
	case request.Took > s.options.SlowRequest:
		level, message = slog.LevelWarn, "slow request"
	}
	logsAll := s.options.Log.Enabled(x.r.Context(), slog.LevelDebug)
	if logsAll || level > slog.LevelDebug && s.logPace.Allow() {
		s.options.Log.LogAttrs(x.r.Context(), level, message, x.logAttributes(request, outcome, status)...)
	}
}

// metricResults returns how each metric of the request has fared, if it got as far as a plan.
func (x *exchange) metricResults() []traffic.Metric {
	if x.plan == nil {
		return nil
	}
	selections := x.plan.Request().Metrics
	results := make([]traffic.Metric, len(selections))
	for i, selection := range selections {
		results[i] = traffic.Metric{Key: customMetrics, Result: x.result}
		if !selection.Foreign() {
			results[i].Key = selection.Metric.Key
		}
	}
	for _, miss := range x.answer.Misses {
		result := traffic.Result{Outcome: traffic.Uncacheable, Reason: miss.Reason, Detail: miss.Detail}
		if miss.Cacheable() {
			result.Outcome = traffic.Miss
		} else if miss.Reason == fragment.FailedView {
			result.Outcome = traffic.Failed
		}
		if result.Outcome > results[miss.Metric].Outcome {
			results[miss.Metric].Result = result
		}
	}
	return results
}

func (x *exchange) logAttributes(request traffic.Request, outcome string, status fragment.Status) []slog.Attr {
	var keys, misses []string
	for _, m := range request.Metrics {
		keys = append(keys, m.Key)
	}
	for _, miss := range x.answer.Misses {
		text := strings.TrimSuffix(keys[miss.Metric]+": "+miss.Reason+": "+miss.Detail, ": ")
		if !slices.Contains(misses, text) {
			misses = append(misses, text)
		}
	}
	attributes := []slog.Attr{
		slog.String("outcome", outcome),
		slog.String("cache", string(status)),
		slog.String("reason", request.Reason),
		slog.String("detail", request.Detail),
		slog.String("tenant", request.Tenant),
		slog.Any("metrics", keys),
		slog.Any("misses", misses),
		slog.Float64("seconds", request.Took.Seconds()),
		slog.GroupAttrs("stages",
			slog.Float64("receive", x.receiveTime.Seconds()),
			slog.Float64("plan", x.planTime.Seconds()),
			slog.Float64("identity", x.identityTime.Seconds()),
			slog.Float64("epoch", x.answer.EpochTime.Seconds()),
			slog.Float64("cache", x.answer.CacheTime.Seconds()),
			slog.Float64("origin", x.answer.OriginTime.Seconds()),
		),
		slog.String("correlation_id", x.r.Header.Get(correlationHeader)),
	}
	if x.err != nil {
		attributes = append(attributes, slog.Any("error", x.err))
	}
	return attributes
}
