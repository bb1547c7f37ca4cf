package upstream

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/maypok86/otter/v2"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/zeebo/xxh3"
	"golang.org/x/sync/singleflight"

	"github.com/metricache/metricache/internal/metric"
)

const (
	// A listing is fetched again in the background after refreshAfter, and not used after expireAfter.
	refreshAfter   = 2 * time.Second
	expireAfter    = 4 * time.Second
	listingTimeout = 5 * time.Second
)

// Options configures an Upstream.
type Options struct {
	Client  *Client
	Base    func() *metric.Catalog // our own catalog
	Signals Signals
	// Scope is equal for replicas that compute alike, and so share what they distrust.
	Scope string
	// Extended says that the warehouse computes, so that we can serve metrics which the upstream cannot have.
	Extended bool
	// Strict reads the signals on every request. Otherwise SawSignals must bring them.
	Strict   bool
	Log      *slog.Logger
	Registry prometheus.Registerer
}

// Upstream is the analytics service as an origin and as the authority on definitions.
type Upstream struct {
	Options
	listings *otter.Cache[string, *listing] // by tenant
	fetches  singleflight.Group
	news     news
}

// listing is what one tenant's definitions make of our catalog.
type listing struct {
	catalog *metric.Catalog // nil if the fetch failed
	fetched time.Time
	inputs  inputs
	body    xxh3.Uint128
}

// inputs is all that a listing depends on, beside the upstream's reply.
type inputs struct {
	base       *metric.Catalog
	written    string
	distrusted int
}

// New returns an Upstream without waiting for the service.
func New(o Options) *Upstream {
	u := &Upstream{Options: o, listings: otter.Must(&otter.Options[string, *listing]{MaximumSize: 512})}
	promauto.With(o.Registry).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "metricache_distrusted_metrics", Help: "Metrics that disagreed with the upstream and are forwarded from then on.",
	}, func() float64 { return float64(len(u.news.distrustedKeys())) })
	return u
}

var errNoListing = errors.New("the upstream's metric definitions are unavailable")

// Catalog returns the part of our catalog that the upstream, too, serves to this tenant as built in, with its labels.
func (u *Upstream) Catalog(ctx context.Context, tenant string, header http.Header) (*metric.Catalog, error) {
	if u.Strict {
		u.readSignals(ctx)
	}
	now := inputs{u.Base(), u.news.writeStamp(), len(u.news.distrustedKeys())}
	known, _ := u.listings.GetIfPresent(tenant)
	// A failure is retried in the background, so that a route that hangs stalls only the first requests.
	usable := known != nil && known.inputs == now && (known.catalog == nil || time.Since(known.fetched) < expireAfter)
	if !usable || time.Since(known.fetched) > refreshAfter {
		fetch := u.fetches.DoChan(fmt.Sprintf("%s %p %s %d", tenant, now.base, now.written, now.distrusted), func() (any, error) {
			return u.fetch(context.WithoutCancel(ctx), tenant, header, now, known), nil
		})
		if !usable {
			select {
			case result := <-fetch:
				known = result.Val.(*listing)
			case <-ctx.Done():
				return nil, context.Cause(ctx)
			}
		}
	}
	if known.catalog == nil {
		return nil, errNoListing
	}
	return known.catalog, nil
}

func (u *Upstream) fetch(ctx context.Context, tenant string, header http.Header, now inputs, old *listing) *listing {
	ctx, cancel := context.WithTimeout(ctx, listingTimeout)
	defer cancel()
	l := &listing{fetched: time.Now(), inputs: now}
	response, err := u.Client.Do(ctx, http.MethodGet, "/v1/metric-definitions", header, nil)
	if response.Status == http.StatusUnauthorized || response.Status == http.StatusForbidden {
		return l // a word on this caller, not on the tenant
	}
	if err == nil {
		l.body = xxh3.Hash128(response.Body)
		if old != nil && old.catalog != nil && old.body == l.body && old.inputs.base == now.base && old.inputs.distrusted == now.distrusted {
			l.catalog = old.catalog
		} else {
			l.catalog, err = narrow(now.base, response, u.news.distrustedKeys(), u.Extended)
		}
	}
	if err != nil {
		if l.fetched = time.Now(); old == nil || old.catalog != nil {
			u.Log.Warn("forwarding a tenant's requests whole: its metric definitions are unavailable", "tenant", tenant, "error", err)
		}
	}
	u.listings.Set(tenant, l)
	return l
}

// narrow applies a listing to our catalog.
func narrow(base *metric.Catalog, response Response, distrusted []string, extended bool) (*metric.Catalog, error) {
	var listed metric.Listing
	noRoute := response.Status == http.StatusNotFound // an older service
	if !noRoute && (response.Status != http.StatusOK || json.Unmarshal(response.Body, &listed) != nil || listed.Metrics == nil) {
		return nil, errors.New("it answered " + strconv.Itoa(response.Status) + " and no listing")
	}
	disabled, foreign := map[string]bool{}, slices.Clone(distrusted)
	catalog := &metric.Catalog{Metrics: map[string]*metric.Metric{}, Foreign: func(key string) bool { return !disabled[key] }}
	for key, m := range base.Metrics {
		if m.Computation.Extended() && !extended {
			foreign = append(foreign, key)
		} else if noRoute || m.Computation.Extended() {
			catalog.Metrics[key] = m
		}
	}
	for _, d := range listed.Metrics {
		ours := base.Metrics[d.Key]
		disabled[d.Key] = disabled[d.Key] || !d.Enabled || d.SchemaStatus == "error"
		if ours == nil || disabled[d.Key] || d.Origin != "builtin" || d.EntityType != ours.EntityType {
			foreign = append(foreign, d.Key)
			continue
		}
		if d.Drilldown.Kind() == 'n' {
			d.Drilldown = nil
		}
		m := ours.WithLabels(d.Labels)
		m.Listed = true
		m.Dimensions = slices.DeleteFunc(slices.Clone(m.Dimensions), func(name string) bool { return !slices.Contains(d.Dimensions, name) })
		catalog.Metrics[d.Key] = m
	}
	for _, key := range foreign {
		delete(catalog.Metrics, key)
	}
	return catalog, nil
}
