package upstream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/flow"
	"github.com/metricache/metricache/internal/metric"
)

// The ways for a chunk to fail that decide what is tried next.
var (
	errThrottled = errors.New("the upstream is at its rate limit")
	errTooMuch   = errors.New("the upstream could not compute a chunk")
	errInvalid   = fmt.Errorf("%w: the upstream refuses the request for it", fragment.ErrUnbuildable)
)

const (
	// After a failure, the next request waits this long at first, and twice as long each time.
	firstBackOff    = 100 * time.Millisecond
	throttleBackOff = time.Second
	mostThrottles   = 3
	// Builds share the memory as one more tenant, and may wait a long time for it.
	builderAccount   = "background"
	buildersPatience = 30 * time.Second
)

// buildRun is the building of populations that share their requests.
type buildRun struct {
	builder *Builder
	batch   fragment.Batch
	drafts  []*draft
	account *flow.Account
}

func newBuildRun(builder *Builder, batch fragment.Batch, wants []*fragment.Want) *buildRun {
	r := &buildRun{builder: builder, batch: batch, account: builder.options.Memory.Open(builderAccount)}
	for _, want := range wants {
		r.drafts = append(r.drafts, &draft{want: want})
	}
	return r
}

// open returns the drafts that have not failed.
func (r *buildRun) open() []*draft {
	return slices.DeleteFunc(slices.Clone(r.drafts), func(d *draft) bool { return d.err != nil })
}

func (r *buildRun) views() []*metric.View {
	var wants []*fragment.Want
	for _, d := range r.open() {
		wants = append(wants, d.want)
	}
	return viewsOfCall(wants)
}

// askForAll gives the drafts everyone's rows. An error ends them all.
func (r *buildRun) askForAll(ctx context.Context, people []string) error {
	for rest := people; len(rest) > 0 && len(r.open()) > 0; {
		began := time.Now()
		ids, reply, err := r.askForNext(ctx, rest)
		if err != nil {
			return err
		}
		for _, d := range r.open() {
			d.add(reply.partFor(d.want.Route.View), ids)
		}
		rest = rest[len(ids):]
		r.giveUpHopeless(len(people)-len(rest), len(people))
		r.account.Keep(0)
		if err := r.payer().pay(ctx, r.keepWithinMemory()); err != nil {
			return errors.Join(fragment.ErrCrowded, err)
		}
		if len(rest) > 0 && len(r.open()) > 0 && !r.inAHurry(len(rest)) {
			r.builder.options.Client.options.Queries.Yield(ctx, time.Since(began))
		}
	}
	if !slices.ContainsFunc(r.open(), (*draft).needsSecondSource) {
		return nil
	}
	reply, err := r.ask(ctx, people[:1])
	if err != nil {
		return err
	}
	for _, d := range r.open() {
		d.addEnvelope(reply.partFor(d.want.Route.View))
	}
	return nil
}

// inAHurry reports whether requests keep missing the drafts, and a few more calls will end that.
// A long build must leave the upstream to those requests meanwhile.
func (r *buildRun) inAHurry(peopleLeft int) bool {
	const fewCalls = 16
	return r.batch.Urgent() && peopleLeft <= fewCalls*r.builder.sizes.next(r.views())
}

// giveUpHopeless ends the drafts that will be far too large, going by so many of all the people.
func (r *buildRun) giveUpHopeless(done, all int) {
	for _, d := range r.open() {
		if done >= firstChunk && d.rows.Bytes()/done*all > 2*r.builder.options.PopulationBytes {
			d.giveUp("it is too large for --memory")
		}
	}
}

// askForNext returns the next chunk of people and the reply for them. It halves a chunk that fails.
func (r *buildRun) askForNext(ctx context.Context, people []string) ([]string, *reply, error) {
	sizes := r.builder.sizes
	ids := people[:min(len(people), sizes.next(r.views()))]
	for halvings := 0; ; halvings++ {
		began := time.Now()
		reply, err := r.askPatiently(ctx, ids)
		failed := errors.Is(err, errTooMuch) || err == nil && r.hasErrorView(reply)
		if err == nil && !failed {
			sizes.noteAnswer(r.views(), len(ids), time.Since(began), halvings > 0)
		}
		if !failed || len(ids) <= smallestChunk {
			return ids, reply, err
		}
		ids = ids[:max(len(ids)/2, smallestChunk)]
		flow.Sleep(ctx, firstBackOff<<halvings)
	}
}

func (r *buildRun) hasErrorView(reply *reply) bool {
	return slices.ContainsFunc(r.open(), func(d *draft) bool {
		return reply.partFor(d.want.Route.View).failure == metric.ErrorView
	})
}

// askPatiently is ask, with a few more tries while the upstream is at its rate limit.
func (r *buildRun) askPatiently(ctx context.Context, ids []string) (*reply, error) {
	for throttles := 0; ; throttles++ {
		reply, err := r.ask(ctx, ids)
		if !errors.Is(err, errThrottled) || throttles == mostThrottles {
			return reply, err
		}
		flow.Sleep(ctx, throttleBackOff<<throttles)
	}
}

// ask makes one request for the open drafts.
func (r *buildRun) ask(ctx context.Context, ids []string) (*reply, error) {
	o := r.builder.options
	caller, err := o.Service(ctx, r.batch.Caller.Tenant)
	if err != nil {
		return nil, err
	}
	if err := r.builder.pace.Wait(ctx); err != nil {
		return nil, err
	}
	request := metric.RequestFor(ids, r.views()...)
	response, err := o.Client.results(ctx, caller, request.Body(), r.payer())
	if _, pastLimit := errors.AsType[*metric.LimitError](err); pastLimit || errors.Is(err, flow.ErrTooLarge) {
		return nil, fmt.Errorf("%w: %w", errTooMuch, err)
	}
	if err != nil {
		return nil, err
	}
	if response.Status != http.StatusOK {
		return nil, chunkErrorOf(response)
	}
	reply, err := split(response, request, r.batch.HasAbsences)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", fragment.ErrUnbuildable, err)
	}
	if reply.private {
		return nil, fmt.Errorf("%w: the upstream's reply may not be stored", fragment.ErrUnbuildable)
	}
	return reply, nil
}

func chunkErrorOf(response Response) error {
	status := response.Status
	tooManyRows := status == http.StatusBadRequest && bytes.Contains(response.Body, []byte(metric.TooLarge.Reason))
	switch {
	case status == http.StatusTooManyRequests:
		return errThrottled
	case tooManyRows, status == http.StatusRequestEntityTooLarge:
		return fmt.Errorf("%w: %w: it has too many rows", fragment.ErrUnbuildable, errTooMuch)
	case status == http.StatusInternalServerError, status == http.StatusGatewayTimeout:
		return fmt.Errorf("%w: it answered %d", errTooMuch, status)
	case status == http.StatusBadRequest, status == http.StatusUnprocessableEntity:
		return errInvalid
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return fmt.Errorf("%w: the upstream answered %d to our credential", fragment.ErrUnbuildable, status)
	default:
		return fmt.Errorf("the upstream answered %d", status)
	}
}

func (r *buildRun) payer() payer { return payer{r.account, buildersPatience} }

// keepWithinMemory gives up the largest drafts until all are within the limits. It returns the bytes of the others.
func (r *buildRun) keepWithinMemory() int {
	o := r.builder.options
	drafts := r.open()
	slices.SortFunc(drafts, func(a, b *draft) int { return a.rows.Bytes() - b.rows.Bytes() })
	total := 0
	for _, d := range drafts {
		if d.rows.Bytes() > o.PopulationBytes || total+d.rows.Bytes() > o.CallBytes {
			d.giveUp("it is too large for --memory")
		}
		total += d.rows.Bytes()
	}
	return total
}

func (r *buildRun) results() map[*fragment.Want]fragment.Result {
	results := make(map[*fragment.Want]fragment.Result, len(r.drafts))
	for _, d := range r.drafts {
		results[d.want] = d.result()
	}
	return results
}
