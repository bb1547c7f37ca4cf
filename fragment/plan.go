package fragment

import (
	"context"
	"iter"
	"slices"

	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/internal/metric"
)

// Plan is a request split into parts, each with its route. It never changes, and serves any number of askings.
type Plan struct {
	request *metric.Request
	body    []byte
	routes  Routes

	parts     []part
	reads     []epoch.Read
	relations []epoch.Relation
	pending   []*Route // the background populations of parts that are Pending
	entities  string   // EntitiesDigest of the request
	// bypass is why the plan skips the cache, if it does.
	bypass           Bypass
	originAuthorizes bool
	hasAbsences      bool
	paged            bool
}

// part is one view of the request, or its absence_context.
type part struct {
	Route
	position metric.Position
	// compared is where the plan has the same view for the second window, if we compute that apart. Otherwise it is 0.
	compared int
}

// Needs says whose results a request can do with.
type Needs int

const (
	// AnyOrigin leaves that to the routes.
	AnyOrigin Needs = iota
	// OwnSQL is for a pin that the upstream cannot read.
	OwnSQL
)

// Plan decodes, validates and routes a request body, unless it has been seen before.
//
// In front of an upstream, what we would refuse or do not understand is the
// upstream's to judge, and the error is a *ForwardError.
func (e *Engine) Plan(ctx context.Context, caller Caller, body []byte, needs Needs) (*Plan, error) {
	routes, err := e.options.Router.Routes(ctx, caller)
	if err != nil {
		return nil, err
	}
	if known := e.memo.get(caller.Tenant, body); known.plan != nil && known.plan.routes == routes && needs == AnyOrigin {
		return known.plan, nil
	}
	request, err := parse(body, caller.Tenant, routes)
	if err != nil {
		return nil, err
	}
	views := request.Views()
	if needs == OwnSQL || slices.ContainsFunc(views, (*metric.View).NeedsOwnSQL) {
		routes, err = e.options.Router.OwnRoutes(ctx, caller, request, needs)
		if err != nil {
			return nil, err
		}
	}
	if !slices.ContainsFunc(views, understood) {
		return nil, forwardOpaque(views[0])
	}
	return e.split(request, body, routes), nil
}

func parse(body []byte, tenant string, routes Routes) (*metric.Request, error) {
	relayed := routes.Policy().Relayed
	draft, err := metric.Decode(body, routes.Policy())
	if err != nil && relayed {
		return nil, &ForwardError{Reason: NotUnderstood}
	}
	if err != nil {
		return nil, err
	}
	request, err := draft.Validate(routes.Catalog(), tenant)
	// An extended request is ours to judge, if we have SQL of our own.
	weJudge := draft.Extended && routes.Policy().Extensions
	upstreamJudges := relayed && !weJudge
	if upstreamJudges && (err != nil || draft.Extended || draft.Unknown != "") {
		return nil, &ForwardError{Reason: NotUnderstood, Unknown: draft.Unknown}
	}
	return request, err
}

func understood(view *metric.View) bool { return !view.Opaque() }

func forwardOpaque(view *metric.View) error {
	if view.Kind == metric.UnknownView {
		return &ForwardError{Reason: NotUnderstood, Unknown: view.Relay.Name}
	}
	return &ForwardError{Reason: "foreign_metrics"}
}

func (e *Engine) split(request *metric.Request, body []byte, routes Routes) *Plan {
	p := &Plan{
		request: request, body: body, routes: routes,
		entities: EntitiesDigest(request.IDs), originAuthorizes: true,
	}
	views := request.Views()
	for i, selection := range request.Metrics {
		for j, view := range selection.Views {
			p.add(routes.Route(view, views), metric.Position{Metric: i, View: j})
		}
	}
	if request.Compared != nil {
		p.addSecondWindow(routes)
	}
	p.hasAbsences = routes.HasAbsences() && request.EntityType == metric.Person
	if p.hasAbsences {
		absences := views[slices.IndexFunc(views, understood)].As(metric.AbsenceView)
		p.add(routes.Route(absences, nil), metric.Position{Metric: len(request.Metrics)})
	}
	switch {
	case !e.options.Caching:
		p.bypass = Disabled
	case p.countKeys() > e.options.MaxKeys:
		p.bypass = TooManyKeys
	}
	// Cursors need epochs even where nothing is cached.
	p.paged = slices.ContainsFunc(p.parts, part.paged)
	if p.bypass == NoBypass || p.paged {
		p.relations = epoch.RelationsOf(p.reads)
	}
	return p
}

// addSecondWindow adds a part for each view that is compared. It has the keys that a request for that window alone would.
func (p *Plan) addSecondWindow(routes Routes) {
	for i, first := range p.parts {
		if first.View.Kind == metric.PeriodView || first.View.Kind == metric.BreakdownView {
			view := new(*first.View)
			view.Period = *p.request.Compared
			p.parts[i].compared = len(p.parts)
			p.add(routes.Route(view, nil), first.position)
		}
	}
}

func (p *Plan) add(route Route, position metric.Position) {
	// A population ranks each entity alone, which is not what a request for several asks.
	if route.View.Limit != nil && len(p.request.IDs) > 1 {
		route.Populations = nil
	}
	p.parts = append(p.parts, part{Route: route, position: position})
	if route.Pending && len(route.Populations) > 0 {
		p.pending = append(p.pending, &route.Populations[0])
	}
	p.originAuthorizes = p.originAuthorizes && route.Authorizes
	for _, read := range route.Reads {
		if !slices.Contains(p.reads, read) {
			p.reads = append(p.reads, read)
		}
	}
}

func (p *Plan) countKeys() int {
	keys := 0
	for i := range p.parts {
		keys += p.keysOf(&p.parts[i])
	}
	return keys
}

func (p *Plan) keysOf(part *part) int {
	if part.View.PerEntity() {
		return len(p.request.IDs)
	}
	return 1
}

// Request is what the plan answers.
func (p *Plan) Request() *metric.Request { return p.request }

// Reads lists all that the plan's results depend on.
func (p *Plan) Reads() []epoch.Read { return p.reads }

// Routes yields the route of each view, with its position in the request.
func (p *Plan) Routes() iter.Seq2[metric.Position, *Route] {
	return func(yield func(metric.Position, *Route) bool) {
		for i := range p.parts {
			if !yield(p.parts[i].position, &p.parts[i].Route) {
				return
			}
		}
	}
}
