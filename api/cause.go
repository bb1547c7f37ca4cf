package api

import (
	"errors"
	"net/http"
	"strconv"

	"github.com/metricache/metricache/api/auth"
	"github.com/metricache/metricache/api/traffic"
	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/metric"
)

// resultOf says what an error that was answered with some status means, in words that anyone may read.
func resultOf(err error, status int) traffic.Result {
	failed := func(reason, detail string) traffic.Result {
		return traffic.Result{Outcome: traffic.Failed, Reason: reason, Detail: detail}
	}
	if _, fromUpstream := errors.AsType[*fragment.Verdict](err); fromUpstream {
		return upstreamResult(status, "")
	}
	if wrong, ok := errors.AsType[*auth.IssuerError](err); ok {
		return traffic.Result{Outcome: traffic.Refused, Reason: traffic.WrongIssuer, Detail: wrong.Named}
	}
	if missing, ok := errors.AsType[*metric.MissingRelationError](err); ok {
		return failed(traffic.MissingTable, missing.Metric)
	}
	if status < http.StatusInternalServerError {
		return traffic.Result{Outcome: traffic.Refused}
	}
	limit, pastLimit := errors.AsType[*metric.LimitError](err)
	query, isQuerys := errors.AsType[*metric.QueryError](err)
	switch {
	case errors.Is(err, auth.ErrThrottled):
		return failed(traffic.IdentityThrottled, "")
	case errors.Is(err, errIdentity):
		return failed(traffic.IdentityDown, "")
	case errors.Is(err, auth.ErrIssuerDown):
		return failed(traffic.IssuerDown, "")
	case status == http.StatusServiceUnavailable:
		return failed(traffic.Overloaded, problemOf(err).detail)
	case pastLimit:
		return failed(traffic.PastALimit, limit.Error())
	case errors.Is(err, fragment.ErrUnreachable):
		return failed(traffic.UpstreamDown, "")
	case isQuerys && query.MissingColumn != "":
		return failed(traffic.MissingColumn, query.Summary())
	case isQuerys:
		return failed(traffic.QueryFailed, query.Table)
	default:
		return failed(traffic.Internal, "")
	}
}

// upstreamResult says what the status of the upstream's reply means. bypass is why the cache was not used for it.
func upstreamResult(status int, bypass string) traffic.Result {
	switch {
	case status == http.StatusBadGateway:
		return traffic.Result{Outcome: traffic.Failed, Reason: traffic.UpstreamDown}
	case status >= http.StatusInternalServerError:
		return traffic.Result{Outcome: traffic.Failed, Reason: traffic.UpstreamError, Detail: strconv.Itoa(status)}
	case status == http.StatusTooManyRequests:
		return traffic.Result{Outcome: traffic.Failed, Reason: traffic.UpstreamThrottled}
	case status >= http.StatusBadRequest:
		return traffic.Result{Outcome: traffic.Refused}
	default:
		return traffic.Result{Outcome: traffic.Uncacheable, Reason: bypass}
	}
}

// errIdentity marks any error of the visibility check, a refusal too.
var errIdentity = errors.New("the identity service")

// identityError is errIdentity with the text of its cause.
type identityError struct{ error }

func (e identityError) Unwrap() []error { return []error{errIdentity, e.error} }
