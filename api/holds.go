package api

import (
	"bytes"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/metric"
)

const (
	holdHeader = "X-Metricache-Hold"
	asOfHeader = "X-Metricache-As-Of"
)

// Holds keeps read holds. A maxLag of zero means the default.
type Holds interface {
	Create(ctx context.Context, owner epoch.Owner, maxLag time.Duration) (*epoch.Hold, error)
	Use(ctx context.Context, owner epoch.Owner, id string) (*epoch.Hold, error)
	Advance(ctx context.Context, owner epoch.Owner, id string) (*epoch.Hold, error)
	Release(ctx context.Context, owner epoch.Owner, id string) error
}

// NoHolds turns read holds off. None of its methods is ever called.
type NoHolds struct{ Holds }

// RefuseHolds keeps a request under a hold from next, which would read the present.
func RefuseHolds(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header[holdHeader] != nil {
			errHoldsOff.write(w)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (x *exchange) namesHold() bool { return x.r.Header[holdHeader] != nil }

func (x *exchange) owner() epoch.Owner {
	return epoch.Owner{Tenant: x.user.Tenant, Subject: x.user.Subject}
}

// pin returns the version of the data that a request reads: the hold that it names, or the present.
func (s *server) pin(ctx context.Context, x *exchange, plan *fragment.Plan) (epoch.Ticket, error) {
	if !x.namesHold() {
		return s.engine.Present(plan), nil
	}
	hold, err := s.options.Holds.Use(ctx, x.owner(), x.r.Header.Get(holdHeader))
	if err != nil {
		return nil, err
	}
	x.w.Header().Set(asOfHeader, asOf(hold))
	for position, route := range plan.Routes() {
		if problem := whyNotHeld(route, hold); problem != "" {
			return nil, &metric.Violation{
				Field:       fmt.Sprintf("metrics[%d]", position.Metric),
				Description: fmt.Sprintf("metric %.100q cannot be held: %s", route.View.Metric.Key, problem),
				Reason:      "NOT_HOLDABLE",
			}
		}
	}
	return epoch.Ready(hold), nil
}

// whyNotHeld returns an empty string if a view reads nothing of the present.
func whyNotHeld(route *fragment.Route, hold *epoch.Hold) string {
	if route.View.NeedsUpstream() {
		return "only the analytics service can compute it"
	}
	for _, read := range route.Reads {
		if problem := hold.Lacks(read.Relation); problem != "" {
			return "it reads " + read.Relation.Name + ", and " + problem
		}
	}
	return route.Uncacheable
}

// blameHold explains a missing table under a hold: its clone was dropped while the request ran.
func (x *exchange) blameHold(err error) error {
	if _, missing := errors.AsType[*metric.MissingRelationError](err); missing && x.namesHold() {
		return epoch.ErrHoldMoved
	}
	return err
}

func asOf(hold *epoch.Hold) string { return hold.AsOf.UTC().Format(time.RFC3339Nano) }

func (s *server) routeHolds(router chi.Router) {
	router.Post("/v1/holds", s.holdRoute(s.createHold))
	router.Post("/v1/holds/{id}/advance", s.holdRoute(s.advanceHold))
	router.Delete("/v1/holds/{id}", s.holdRoute(s.releaseHold))
}

// holdRoute receives a request for act, which writes the reply unless it fails.
func (s *server) holdRoute(act func(context.Context, *exchange) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := s.engine.Limit(r.Context())
		defer cancel()
		x := &exchange{w: w, r: r, arrived: time.Now()}
		defer s.admission.release(&x.held)
		err := s.receive(ctx, x)
		if err == nil {
			s.addUpstreamHeaders(w, r)
			err = act(ctx, x)
		}
		if err == nil {
			return
		}
		if status := s.refuse(w, r, err); status >= http.StatusInternalServerError {
			s.options.Log.Error("request failed", "error", err, "tenant", x.user.Tenant, "correlation_id", r.Header.Get(correlationHeader))
		}
	}
}

func (s *server) createHold(ctx context.Context, x *exchange) error {
	maxLag, err := parseMaxLag(x.body)
	if err != nil {
		return err
	}
	hold, err := s.options.Holds.Create(ctx, x.owner(), maxLag)
	if err == nil {
		writeHold(x.w, http.StatusCreated, hold)
	}
	return err
}

func (s *server) advanceHold(ctx context.Context, x *exchange) error {
	hold, err := s.options.Holds.Advance(ctx, x.owner(), chi.URLParam(x.r, "id"))
	if err == nil {
		writeHold(x.w, http.StatusOK, hold)
	}
	return err
}

func (s *server) releaseHold(ctx context.Context, x *exchange) error {
	err := s.options.Holds.Release(ctx, x.owner(), chi.URLParam(x.r, "id"))
	if err == nil {
		x.w.WriteHeader(http.StatusNoContent)
	}
	return err
}

func writeHold(w http.ResponseWriter, status int, hold *epoch.Hold) {
	writeJSON(w, status, "application/json", metric.Marshal(struct {
		ID     string `json:"id"`
		AsOf   string `json:"as_of"`
		MaxLag string `json:"max_lag"`
	}{hold.ID, asOf(hold), hold.MaxLag.String()}))
}

func parseMaxLag(body []byte) (time.Duration, error) {
	var options struct {
		MaxLag *string `json:"max_lag"`
	}
	text, err := metric.Text(body)
	if err == nil && len(bytes.TrimSpace(text)) > 0 {
		err = json.Unmarshal(text, &options, json.RejectUnknownMembers(true))
	}
	if err != nil {
		return 0, metric.Invalid("max_lag", `the body must be empty or like {"max_lag": "1h"}`)
	}
	if options.MaxLag == nil {
		return 0, nil
	}
	maxLag, err := time.ParseDuration(*options.MaxLag)
	if err != nil || maxLag <= 0 {
		return 0, metric.Invalid("max_lag", "not a duration above zero, such as 90m or 1h")
	}
	return maxLag, nil
}
