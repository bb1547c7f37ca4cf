package upstream

import (
	"bytes"
	"context"
	"crypto/sha256"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/flow"
	"github.com/metricache/metricache/internal/metric"
)

// Options configures an Origin.
type Options struct {
	Client      *Client
	Definitions *Definitions
	// Answered hears of each call that began then and has just been answered: of the views
	// that the upstream computed, and the aggregate that it named for each.
	Answered func(began time.Time, views map[*metric.View]metric.Aggregate)
}

// Origin is a fragment.Origin.
type Origin struct {
	options Options
}

// NewOrigin returns an Origin.
func NewOrigin(o Options) *Origin { return &Origin{options: o} }

// Probe names what the upstream computes for a view: the request for it alone, and those for
// its company. They hold callers' text, hence SHA-256; xxh3 does not resist chosen collisions.
func Probe(view *metric.View, company []*metric.View) epoch.Digest {
	if view.Kind == metric.AbsenceView { // it is the same beside any metric
		view = &metric.View{Kind: view.Kind, Metric: &metric.Metric{}, Period: view.Period, Relay: view.Relay}
	}
	others := make([][]byte, len(company))
	for i, other := range company {
		others[i] = metric.RequestFor(nil, other).Body()
	}
	slices.SortFunc(others, bytes.Compare)
	sum := sha256.Sum256(append(metric.RequestFor(nil, view).Body(), bytes.Join(others, nil)...))
	return epoch.Digest(sum[:16])
}

// call is one request to the upstream, and the wants that it answers.
type call struct {
	request *metric.Request
	wants   []*fragment.Want
}

// Load sends at most two requests: one for the views that need all of the caller's entities, and one for the rest.
func (o *Origin) Load(ctx context.Context, batch fragment.Batch) map[*fragment.Want]fragment.Result {
	mark := o.options.Definitions.Mark()
	results := make(map[*fragment.Want]fragment.Result, len(batch.Wants))
	var mu sync.Mutex
	var calls sync.WaitGroup
	for _, c := range narrow(batch.Request, batch.Wants) {
		calls.Go(func() {
			var answered map[*fragment.Want]fragment.Result
			err := flow.Protect(func() (err error) {
				answered, err = o.ask(ctx, batch, c)
				return err
			})
			if err != nil {
				answered = fragment.FailAll(c.wants, err)
			}
			mu.Lock()
			defer mu.Unlock()
			maps.Copy(results, answered)
		})
	}
	calls.Wait()
	if batch.Purpose != fragment.ForReply {
		o.options.Definitions.keepShadowedPrivate(ctx, mark, batch, results)
	}
	return results
}

// narrow puts wants into the smallest requests that answer them.
func narrow(request *metric.Request, wants []*fragment.Want) []call {
	missing := map[string]bool{}
	for _, want := range wants {
		if len(want.IDs) < len(request.IDs) {
			for _, id := range want.IDs {
				missing[id] = true
			}
		}
	}
	someIDs := slices.DeleteFunc(slices.Clone(request.IDs), func(id string) bool { return !missing[id] })
	var all, some []*fragment.Want
	for _, want := range wants {
		if len(want.IDs) == len(request.IDs) || len(someIDs) == len(request.IDs) {
			all = append(all, want)
		} else {
			some = append(some, want)
		}
	}
	// Every reply brings the absences along, so they need no request of their own.
	if len(all) > 0 && len(some) == 1 && some[0].Route.View.Kind == metric.AbsenceView {
		all = append(all, some[0])
		some = nil
	}
	var calls []call
	if len(all) > 0 {
		calls = append(calls, call{metric.RequestFor(request.IDs, viewsFor(all, request.Views())...), all})
	}
	if len(some) > 0 {
		calls = append(calls, call{metric.RequestFor(someIDs, viewsFor(some, request.Views())...), some})
	}
	return calls
}

// viewsFor returns those of candidates that are wanted, or are the company of one that is.
func viewsFor(wants []*fragment.Want, candidates []*metric.View) []*metric.View {
	needed := map[*metric.View]bool{}
	for _, want := range wants {
		needed[want.Route.View] = true
		for _, view := range want.Route.Company {
			needed[view] = true
		}
	}
	views := slices.DeleteFunc(slices.Clone(candidates), func(view *metric.View) bool { return !needed[view] })
	if len(views) == 0 { // only the absences are wanted, and the cheapest view brings those
		return []*metric.View{wants[0].Route.View.As(metric.PeriodView)}
	}
	return views
}

// ask makes one call for a caller, and cuts the reply into the fragments of its wants.
func (o *Origin) ask(ctx context.Context, batch fragment.Batch, c call) (map[*fragment.Want]fragment.Result, error) {
	began := time.Now()
	response, err := o.options.Client.results(ctx, batch.Caller, c.request.Body(), payer{batch.Memory, callersPatience})
	defer batch.Memory.Refund((copiesOfReply - 1) * len(response.Body)) // only the fragments stay
	if err != nil {
		return nil, err
	}
	if response.Status != http.StatusOK {
		return nil, verdictOf(response, c.request, batch.Request)
	}
	reply, err := split(response, c.request, batch.HasAbsences)
	if err != nil {
		return nil, err
	}
	o.options.Answered(began, reply.computed())
	sawEveryone := len(c.request.IDs) == len(batch.Request.IDs) && batch.Caller.Header.Get("Authorization") != ""
	results := make(map[*fragment.Want]fragment.Result, len(c.wants))
	for _, want := range c.wants {
		result := reply.partFor(want.Route.View).resultFor(want)
		result.Private = result.Private || reply.private
		result.Authorized = sawEveryone
		results[want] = result
	}
	return results, nil
}

func (p *part) resultFor(want *fragment.Want) fragment.Result {
	view := want.Route.View
	wrapping := fragment.Wrapping{Envelope: p.envelope.Encode(), Expires: p.expires}
	switch {
	case p.failed():
		return fragment.Result{Substitute: fragment.JSON(p.whole, wrapping)}
	case !view.PerEntity():
		return fragment.Result{Whole: fragment.JSON(p.whole, wrapping), Private: view.Opaque()}
	}
	byEntity := make(map[string]fragment.Fragment, len(want.IDs))
	for _, id := range want.IDs {
		byEntity[id] = fragment.JSON(bytes.Join(p.entities[id].rows, nil), wrapping) // there is one row at most
	}
	return fragment.Result{ByEntity: byEntity, Private: p.doubtful}
}
