package route

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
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

// Primer has the upstream answer views for one day and for nobody, so that the log soon shows what they read.
// That is far quicker than a real request, and nothing can be built for a view before.
type Primer struct {
	sidecar *Sidecar
	// tenants are those whose period and peer views are primed before any request comes.
	tenants []string
	offered chan []*metric.View
	asked   map[primed]time.Time // only Run uses it
}

// primed is a view under one revision of the upstream.
type primed struct {
	subject  subject
	revision string
}

// NewPrimer returns a Primer. Call its Run.
func NewPrimer(sidecar *Sidecar, tenants []string) *Primer {
	return &Primer{sidecar: sidecar, tenants: tenants, offered: make(chan []*metric.View, 1), asked: map[primed]time.Time{}}
}

// Offer takes views that requests keep missing and that the log has not shown. It never waits.
func (p *Primer) Offer(views []*metric.View) {
	select {
	case p.offered <- views:
	default:
	}
}

// Run primes until ctx ends.
func (p *Primer) Run(ctx context.Context) {
	due := time.After(0)
	for {
		select {
		case <-ctx.Done():
			return
		case views := <-p.offered:
			p.primeTogether(ctx, views)
		case <-due:
			for _, tenant := range p.tenants {
				p.primeTenant(ctx, tenant)
			}
			due = time.After(primePoll)
		}
	}
}

// primeTogether makes one request for each kind of view, for the tenant of the first.
func (p *Primer) primeTogether(ctx context.Context, views []*metric.View) {
	caller, r, err := p.routesOf(ctx, views[0].Tenant)
	if err != nil {
		return
	}
	byKind := map[metric.Kind][]*metric.View{}
	for _, view := range views {
		if view.Tenant == caller.Tenant && len(byKind[view.Kind]) < metric.MaxMetrics && p.due(r, view) {
			p.noteAsked(r, view)
			byKind[view.Kind] = append(byKind[view.Kind], view)
		}
	}
	var calls sync.WaitGroup
	for _, views := range byKind {
		calls.Go(func() { _ = flow.Protect(func() error { return p.ask(ctx, r, caller, views...) }) })
	}
	if len(byKind) > 0 {
		p.sidecar.options.Builder.Prepare(ctx, caller.Tenant)
	}
	calls.Wait()
}

// primeTenant asks for each view alone, since the upstream may refuse some of them.
func (p *Primer) primeTenant(ctx context.Context, tenant string) {
	caller, r, err := p.routesOf(ctx, tenant)
	if err != nil {
		return
	}
	for _, view := range r.viewsNotShown(tenant) {
		if !p.due(r, view) {
			continue
		}
		if err := p.ask(ctx, r, caller, view); isPassing(err) {
			return
		}
		p.noteAsked(r, view)
		flow.Sleep(ctx, primePause)
	}
}

// routesOf also has the tenant's listing followed.
func (p *Primer) routesOf(ctx context.Context, tenant string) (fragment.Caller, *routes, error) {
	caller, err := p.sidecar.options.Service(ctx, tenant)
	if err != nil {
		return caller, nil, err
	}
	r, err := p.sidecar.current(ctx, caller)
	return caller, r, err
}

func (p *Primer) due(r *routes, view *metric.View) bool {
	return time.Since(p.asked[primed{watchKey(view), r.inputs.learned.revision}]) > primeAgain
}

func (p *Primer) noteAsked(r *routes, view *metric.View) {
	p.asked[primed{watchKey(view), r.inputs.learned.revision}] = time.Now()
}

// ask makes one request. No two of the views may have the same metric.
func (p *Primer) ask(ctx context.Context, r *routes, caller fragment.Caller, views ...*metric.View) error {
	yesterday := time.Now().UTC().Truncate(24*time.Hour).AddDate(0, 0, -1)
	ids := []string{caller.Tenant} // a service gets an answer for any id
	batch := fragment.Batch{Caller: caller, Purpose: fragment.ForLater}
	views = slices.Clone(views)
	for i := range views {
		views[i] = new(*views[i])
		views[i].Period = metric.Days(yesterday, yesterday)
		views[i].Relay.CompareTo = metric.Span{}
		batch.Wants = append(batch.Wants, &fragment.Want{Route: new(r.toUpstream(views[i], nil)), IDs: ids})
	}
	batch.Request = metric.RequestFor(ids, views...)
	return p.sidecar.options.Upstream.Load(ctx, batch)[batch.Wants[0]].Err
}

func (r *routes) viewsNotShown(tenant string) []*metric.View {
	var views []*metric.View
	for _, m := range r.catalog.Sorted() {
		for _, kind := range []metric.Kind{metric.PeriodView, metric.PeerView} {
			view := &metric.View{Kind: kind, Tenant: tenant, Metric: m}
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
