package upstream

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/time/rate"

	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/flow"
	"github.com/metricache/metricache/internal/metric"
)

// buildRate is the requests a second that all builds make together. Insight takes 50 on a route.
const buildRate = 15

// BuilderOptions configures a Builder.
type BuilderOptions struct {
	Client      *Client
	Definitions *Definitions
	// Service returns whom to ask as, and People whom to ask for, in any order and perhaps twice.
	Service func(ctx context.Context, tenant string) (fragment.Caller, error)
	People  func(ctx context.Context, tenant string) ([]string, error)
	// PopulationBytes caps one population, and CallBytes all of those that are built together.
	PopulationBytes, CallBytes int
	Memory                     *flow.Memory
}

// Builder is the fragment.Origin of populations that the upstream computes. It asks for
// everyone, a chunk of people at a time, and keeps their rows as the upstream sent them.
type Builder struct {
	options BuilderOptions
	pace    *rate.Limiter
	sizes   *chunkSizes
}

// NewBuilder returns a Builder.
func NewBuilder(o BuilderOptions) *Builder {
	return &Builder{options: o, pace: rate.NewLimiter(buildRate, buildRate/2), sizes: newChunkSizes(o.Client.options.Timeout)}
}

// CanBuild reports whether each of a view's rows belongs to one person, whoever else is asked for.
func CanBuild(view *metric.View) bool {
	return view.EntityType() == metric.Person && view.Limit == nil && !view.Pooled() && !view.Opaque()
}

// Load builds populations of one kind of view and the same windows.
func (b *Builder) Load(ctx context.Context, batch fragment.Batch) map[*fragment.Want]fragment.Result {
	mark := b.options.Definitions.Mark()
	people, err := b.people(ctx, batch.Caller.Tenant)
	if err != nil {
		return fragment.FailAll(batch.Wants, err)
	}
	results := make(map[*fragment.Want]fragment.Result, len(batch.Wants))
	for _, wants := range packIntoCalls(batch.Wants) {
		maps.Copy(results, b.build(ctx, batch, wants, people))
	}
	batch.Caller, err = b.options.Service(ctx, batch.Caller.Tenant)
	if err != nil {
		return fragment.FailAll(batch.Wants, err)
	}
	b.options.Definitions.keepShadowedPrivate(ctx, mark, batch, results)
	return results
}

// Prepare lists a tenant's people ahead of its first build.
func (b *Builder) Prepare(ctx context.Context, tenant string) { _, _ = b.options.People(ctx, tenant) }

// people returns a tenant's, each once.
func (b *Builder) people(ctx context.Context, tenant string) ([]string, error) {
	caller, err := b.options.Service(ctx, tenant)
	if err != nil {
		return nil, err
	}
	// This has the listing followed while the build runs, even if no request has come for a while.
	_, _ = b.options.Definitions.Listing(ctx, caller)

	people, err := b.options.People(ctx, tenant)
	if err != nil {
		return nil, fmt.Errorf("list the people: %w", err)
	}
	if len(people) == 0 {
		return nil, fmt.Errorf("%w: no people are known", fragment.ErrUnbuildable)
	}
	// Backwards, so that a reply shows whether its rows are in the order of the request or in that of their ids.
	slices.Sort(people)
	slices.Reverse(people)
	return slices.Compact(people), nil
}

// build computes wants that can share requests. If the upstream refuses them together,
// one of them may be to blame, so it tries each half.
func (b *Builder) build(
	ctx context.Context, batch fragment.Batch, wants []*fragment.Want, people []string,
) map[*fragment.Want]fragment.Result {
	run := newBuildRun(b, batch, wants)
	err := run.askForAll(ctx, people)
	run.account.Release()
	if errors.Is(err, errInvalid) && len(wants) > 1 {
		results := b.build(ctx, batch, wants[:len(wants)/2], people)
		maps.Copy(results, b.build(ctx, batch, wants[len(wants)/2:], people))
		return results
	}
	if err != nil {
		return fragment.FailAll(wants, err)
	}
	return run.results()
}
