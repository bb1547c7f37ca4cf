package route

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/flow"
	"github.com/metricache/metricache/internal/metric"
)

const (
	primePoll = 2 * time.Second
	// primeAgain is how long a view that the log has not shown is left alone.
	primeAgain = 10 * time.Minute
	// primePause keeps the requests far below the upstream's rate limit.
	primePause = 50 * time.Millisecond
)

// Prime does for some tenants what their first requests would, until ctx ends: it follows their listings, and
// has the upstream answer each metric's period and peer view once, so that the log shows what those read.
func (s *Sidecar) Prime(ctx context.Context, tenants []string) {
	asked := map[primed]time.Time{}
	for ; ctx.Err() == nil; flow.Sleep(ctx, primePoll) {
		for _, tenant := range tenants {
			s.prime(ctx, tenant, asked)
		}
	}
}

// primed is a view under one revision of the upstream.
type primed struct {
	subject  subject
	revision string
}

func (s *Sidecar) prime(ctx context.Context, tenant string, asked map[primed]time.Time) {
	caller, err := s.options.Service(ctx, tenant)
	if err != nil {
		return
	}
	r, err := s.current(ctx, caller)
	if err != nil {
		return
	}
	for _, view := range r.viewsNotShown(tenant) {
		key := primed{watchKey(view), r.inputs.learned.revision}
		if time.Since(asked[key]) < primeAgain {
			continue
		}
		// A service gets an answer for any id, so the tenant's own will do for a person's.
		ids := []string{tenant}
		want := &fragment.Want{Route: new(r.toUpstream(view, nil)), IDs: ids}
		batch := fragment.Batch{Caller: caller, Request: metric.RequestFor(ids, view), Wants: []*fragment.Want{want}}
		if err := s.options.Upstream.Load(ctx, batch)[want].Err; isPassing(err) {
			return
		}
		asked[key] = time.Now()
		flow.Sleep(ctx, primePause)
	}
}

func (r *routes) viewsNotShown(tenant string) []*metric.View {
	yesterday := time.Now().UTC().Truncate(24*time.Hour).AddDate(0, 0, -1)
	var views []*metric.View
	for _, m := range r.catalog.Sorted() {
		for _, kind := range []metric.Kind{metric.PeriodView, metric.PeerView} {
			view := &metric.View{Kind: kind, Tenant: tenant, Metric: m, Period: metric.Days(yesterday, yesterday)}
			view.Relay.EntityType = metric.Person
			if m.EntityType != metric.Tenant && !view.NeedsOwnSQL() && r.toUpstream(view, nil).Pending {
				views = append(views, view)
			}
		}
	}
	return views
}

// isPassing reports whether an error may be gone in a moment, unlike the upstream's refusal of a view.
func isPassing(err error) bool {
	verdict, isVerdict := errors.AsType[*fragment.Verdict](err)
	return errors.Is(err, fragment.ErrUnreachable) || isVerdict && verdict.Status == http.StatusTooManyRequests
}
