package api

import (
	"bytes"
	"context"
	"net/http"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/go-json-experiment/json"

	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/metric"
)

const (
	holdHeader = "X-Metricache-Hold"
	asOfHeader = "X-Metricache-As-Of"
)

// Holds keeps read holds. A maxLag of zero means the default.
type Holds interface {
	Create(ctx context.Context, owner fragment.Owner, maxLag time.Duration) (*fragment.Hold, error)
	Use(ctx context.Context, owner fragment.Owner, id string) (*fragment.Hold, error)
	Advance(ctx context.Context, owner fragment.Owner, id string) (*fragment.Hold, error)
	Release(ctx context.Context, owner fragment.Owner, id string) error
}

var errHoldsOff = problem{http.StatusBadRequest, "failed_precondition", "read holds are turned off (--hold-database)", details{}}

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

func (x *exchange) owner() fragment.Owner {
	return fragment.Owner{Tenant: x.caller.Tenant, Subject: x.caller.Subject}
}

// holdOf returns the hold that a metric-results request names, or nil.
func (s *server) holdOf(ctx context.Context, x *exchange) (*fragment.Hold, error) {
	ids := x.r.Header[holdHeader]
	if ids == nil {
		return nil, nil
	}
	if s.Holds == nil {
		return nil, errHoldsOff
	}
	hold, err := s.Holds.Use(ctx, x.owner(), ids[0])
	if err == nil {
		x.w.Header().Set(asOfHeader, asOf(hold))
	}
	return hold, err
}

func asOf(hold *fragment.Hold) string { return hold.AsOf.UTC().Format(time.RFC3339Nano) }

func (s *server) routeHolds(router chi.Router) {
	router.Post("/v1/holds", s.holdRoute(http.StatusCreated, func(ctx context.Context, x *exchange) (*fragment.Hold, error) {
		maxLag, err := parseMaxLag(x.body)
		if err != nil {
			return nil, err
		}
		return s.Holds.Create(ctx, x.owner(), maxLag)
	}))
	router.Post("/v1/holds/{id}/advance", s.holdRoute(http.StatusOK, func(ctx context.Context, x *exchange) (*fragment.Hold, error) {
		return s.Holds.Advance(ctx, x.owner(), chi.URLParam(x.r, "id"))
	}))
	router.Delete("/v1/holds/{id}", s.holdRoute(http.StatusNoContent, func(ctx context.Context, x *exchange) (*fragment.Hold, error) {
		return nil, s.Holds.Release(ctx, x.owner(), chi.URLParam(x.r, "id"))
	}))
}

func (s *server) holdRoute(status int, act func(context.Context, *exchange) (*fragment.Hold, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := s.Engine.Limit(r.Context())
		defer cancel()
		x := exchange{w: w, r: r}
		defer s.admission.release(&x.held)
		var hold *fragment.Hold
		err := s.receive(ctx, &x)
		if err == nil {
			hold, err = act(ctx, &x)
		}
		switch {
		case err != nil:
			s.refuse(w, r, err)
		case hold == nil:
			w.WriteHeader(status)
		default:
			writeJSON(w, status, "application/json", metric.Marshal(struct {
				ID     string `json:"id"`
				AsOf   string `json:"as_of"`
				MaxLag string `json:"max_lag"`
			}{hold.ID, asOf(hold), hold.MaxLag.String()}))
		}
	}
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
