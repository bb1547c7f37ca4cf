package upstream

import (
	"context"
	"crypto/rand"
	"net/http"
	"time"

	"github.com/metricache/metricache/cache"
	"github.com/metricache/metricache/fragment"
)

const (
	// writingSignal, followed by an id, is up for as long as a write to the definitions lasts.
	writingSignal = "writing:"
	// writtenSignal is raised when one has ended.
	writtenSignal = "written"
	// longestWrite is the gateway's limit. A write that has not ended by then died with its replica.
	longestWrite = time.Minute
)

// BeginWrite says that a write to the definitions is about to pass through, and end that
// it has, with the upstream's status. The write must run on the context returned: if it
// ended with its caller, nobody would know when it took effect.
func (d *Definitions) BeginWrite(ctx context.Context) (_ context.Context, end func(status int)) {
	ctx = context.WithoutCancel(ctx)
	signals := d.options.Signals
	name := writingSignal + rand.Text() + cache.Passing
	_ = signals.Raise(ctx, name)
	write, cancel := context.WithTimeout(ctx, longestWrite)
	time.AfterFunc(longestWrite, cancel) // not in end, which comes before the reply's body
	return write, func(status int) {
		refused := status >= http.StatusBadRequest && status < http.StatusInternalServerError
		if !refused {
			_ = signals.Raise(ctx, writtenSignal)
		}
		_ = signals.Lower(ctx, name)
	}
}

// Mark is a moment in the history of writes to the definitions.
type Mark struct{ written int64 }

// Mark returns the present one.
func (d *Definitions) Mark() Mark { return Mark{d.options.Signals.Latest().Of(writtenSignal)} }

// BuiltInSince reports whether no custom metric can have taken the place of any of keys since a mark.
func (d *Definitions) BuiltInSince(ctx context.Context, mark Mark, caller fragment.Caller, keys []string) bool {
	_ = d.options.Signals.Sync(ctx)
	signals := d.options.Signals.Latest()
	if signals.AnyUp(writingSignal, longestWrite) || signals.Of(writtenSignal) != mark.written {
		return false
	}
	listing, err := d.current(ctx, caller)
	if err != nil {
		return false
	}
	for _, key := range keys {
		if !listing.BuiltIn(key) {
			return false
		}
	}
	return true
}

// keepShadowedPrivate keeps the rows of a custom metric that was made since a mark from being stored as the built-in's.
func (d *Definitions) keepShadowedPrivate(
	ctx context.Context, mark Mark, batch fragment.Batch, results map[*fragment.Want]fragment.Result,
) {
	var keys []string
	for _, want := range batch.Wants {
		if view := want.Route.View; !view.Opaque() {
			for _, m := range view.Metrics() {
				keys = append(keys, m.Key)
			}
		}
	}
	if d.BuiltInSince(ctx, mark, batch.Caller, keys) {
		return
	}
	for want, result := range results {
		result.Private = true
		results[want] = result
	}
}
