package upstream

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/metricache/metricache/cache"
	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/flow"
)

const (
	// A listing is fetched again refreshAfter it arrived. It is used until expireAfter, or until that fetch ends.
	refreshAfter   = 2 * time.Second
	expireAfter    = 4 * time.Second
	listingTimeout = 10 * time.Second
	// followFor is how long after a tenant's last request its listing is kept fresh.
	followFor = 10 * time.Minute

	// A request that has no listing to go by waits until the fetch is this old, and then goes to the upstream whole.
	firstPatience = 2 * time.Second
	idlePatience  = 250 * time.Millisecond
)

// ErrNoListing says that a tenant's definitions are not known right now.
var ErrNoListing = errors.New("the upstream's metric definitions are unavailable")

// DefinitionsOptions configures Definitions.
type DefinitionsOptions struct {
	Client  *Client
	Signals *cache.Signals
	// Strict reads the signals for every request, so that a write through another replica shows at once.
	Strict bool
	Log    *slog.Logger
}

// Definitions follows each tenant's listing.
type Definitions struct {
	options DefinitionsOptions
	mu      sync.Mutex // guards each followed
	tenants *otter.Cache[string, *followed]
}

// followed is what is known of one tenant's listing.
type followed struct {
	tenant string
	header http.Header // the latest caller's, to fetch with; nil once the service has refused it
	used   time.Time

	listing *Listing // nil if there is none to go by
	arrived time.Time
	written int64  // the stamp of the last write before it was fetched
	fetch   *fetch // the latest, if it is still under way
}

type fetch struct {
	began   time.Time
	written int64
	done    chan struct{}
}

// NewDefinitions returns Definitions without waiting for the service. Run its Follow.
func NewDefinitions(o DefinitionsOptions) *Definitions {
	return &Definitions{options: o, tenants: otter.Must(&otter.Options[string, *followed]{MaximumSize: 512})}
}

// Listing returns the caller's tenant's. It is the same value for as long as the definitions do not change.
func (d *Definitions) Listing(ctx context.Context, caller fragment.Caller) (*Listing, error) {
	if d.options.Strict {
		_ = d.options.Signals.Sync(ctx) // without Redis, others' writes show when the listing is next fetched
	}
	return d.current(ctx, caller)
}

var noListing = &Listing{Absent: true}

// Last returns a tenant's listing however old it is. If there is none, it is Absent.
func (d *Definitions) Last(tenant string) *Listing {
	f, known := d.tenants.GetIfPresent(tenant)
	if !known {
		return noListing
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return cmp.Or(f.listing, noListing)
}

func (d *Definitions) current(ctx context.Context, caller fragment.Caller) (*Listing, error) {
	written := d.options.Signals.Latest().Of(writtenSignal)
	f, _ := d.tenants.ComputeIfAbsent(caller.Tenant, func() (*followed, bool) { return &followed{tenant: caller.Tenant}, false })
	d.mu.Lock()
	defer d.mu.Unlock()
	if caller.Header != nil {
		f.header = caller.Header
		f.used = time.Now()
	}
	if !f.settled(written) && f.header != nil {
		d.awaitFetch(ctx, f, written)
	}
	if !f.settled(written) || f.listing == nil {
		return nil, ErrNoListing
	}
	return f.listing, nil
}

// settled reports whether a request can go by the last fetch. One that failed
// is tried again in the background, so a route that hangs stalls no request.
func (f *followed) settled(written int64) bool {
	if f.arrived.IsZero() || f.written < written {
		return false
	}
	refreshedInTime := f.fetch != nil && f.fetch.began.Sub(f.arrived) < expireAfter
	return time.Since(f.arrived) < expireAfter || refreshedInTime
}

// awaitFetch waits a while for a listing that is newer than the last write. It lets go of mu meanwhile.
func (d *Definitions) awaitFetch(ctx context.Context, f *followed, written int64) {
	patience := firstPatience
	if f.listing != nil && f.written >= written {
		patience = idlePatience
	}
	if f.fetch == nil || f.fetch.written < written {
		d.startFetch(f, written)
	}
	fetch := f.fetch
	d.mu.Unlock()
	defer d.mu.Lock()
	ctx, cancel := context.WithDeadline(ctx, fetch.began.Add(patience))
	defer cancel()
	_ = flow.Wait(ctx, fetch.done)
}

// startFetch fetches a tenant's listing in the background. The caller holds mu.
func (d *Definitions) startFetch(f *followed, written int64) {
	started := &fetch{began: time.Now(), written: written, done: make(chan struct{})}
	f.fetch = started
	header := f.header
	go func() {
		defer close(started.done)
		var listing *Listing
		err := flow.Protect(func() (err error) {
			listing, err = d.download(header)
			return err
		})
		d.mu.Lock()
		defer d.mu.Unlock()
		if f.fetch == started {
			f.fetch = nil
		}
		if errors.Is(err, errRefused) { // a word on that caller, not on the tenant
			if f.header.Get("Authorization") == header.Get("Authorization") {
				f.header = nil
			}
		} else if written >= f.written {
			d.record(f, listing, written, err)
		}
	}()
}

var errRefused = errors.New("the upstream refused the credentials")

func (d *Definitions) download(header http.Header) (*Listing, error) {
	ctx, cancel := context.WithTimeout(context.Background(), listingTimeout)
	defer cancel()
	response, err := d.options.Client.Do(ctx, http.MethodGet, ListingPath, header, nil)
	if err != nil {
		return nil, err
	}
	if response.Status == http.StatusUnauthorized || response.Status == http.StatusForbidden {
		return nil, errRefused
	}
	return parseListing(response)
}

func (d *Definitions) record(f *followed, listing *Listing, written int64, err error) {
	stillGood := f.listing != nil && f.written == written && time.Since(f.arrived) < expireAfter
	if err != nil && stillGood {
		return
	}
	if err != nil && (f.listing != nil || f.arrived.IsZero()) {
		d.options.Log.Warn("forwarding a tenant's requests whole: its metric definitions are unavailable",
			"tenant", f.tenant, "error", err)
	}
	if listing == nil || f.listing == nil || !listing.equal(f.listing) {
		f.listing = listing
	}
	f.arrived = time.Now()
	f.written = written
}

// Follow fetches the listings of active tenants ahead of their requests, until ctx ends.
func (d *Definitions) Follow(ctx context.Context) {
	for ; ctx.Err() == nil; flow.Sleep(ctx, refreshAfter/4) {
		written := d.options.Signals.Latest().Of(writtenSignal)
		for f := range d.tenants.Values() {
			d.refresh(f, written)
		}
	}
}

func (d *Definitions) refresh(f *followed, written int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if time.Since(f.used) > followFor {
		f.header = nil
	}
	due := time.Since(f.arrived) >= refreshAfter || f.written < written
	if due && f.fetch == nil && f.header != nil {
		d.startFetch(f, written)
	}
}
