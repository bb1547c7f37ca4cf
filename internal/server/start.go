package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"
	_ "time/tzdata" // the image has no zone files

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/metricache/metricache/api"
	"github.com/metricache/metricache/api/auth"
	"github.com/metricache/metricache/config"
	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/metric"
	"github.com/metricache/metricache/internal/warm"
)

// started is a server whose loops run.
type started struct {
	handler http.Handler
	// mode says in a sentence how requests are answered.
	mode       string
	caching    bool
	maintainer *warm.Maintainer // nil without populations
}

// start builds the API and starts its background work.
func (s *Stack) start(hangUps <-chan os.Signal) (started, error) {
	if s.config.PassThrough() {
		return started{handler: api.RefuseHolds(s.proxy()), mode: s.config.Mode()}, nil
	}
	misconfigured := promauto.With(s.registry).NewGauge(prometheus.GaugeOpts{
		Name: "metricache_misconfigured", Help: "1 while every request passes through because an address, a password or a CA is unusable.",
	})
	running, err := s.startAnswering(hangUps)
	// What Insight's Secrets hold can change with any release. The service must stay reachable then.
	if err != nil && s.Upstream != nil && config.AllOutside(err) {
		s.log.Error("caching is off, and every request passes through", "error", err)
		misconfigured.Set(1)
		s.misconfigured = err
		mode := "Caching is off because of a setting that the log names, and every request passes through to the upstream."
		return started{handler: api.RefuseHolds(s.proxy()), mode: mode}, nil
	}
	return running, err
}

func (s *Stack) startAnswering(hangUps <-chan os.Signal) (started, error) {
	c := s.config
	if err := c.CheckServing(); err != nil {
		return started{}, err
	}
	if err := s.Open(); err != nil {
		return started{}, err
	}
	o := api.Options{
		Engine: s.Engine, Holds: api.NoHolds{},
		Listing:     func() metric.Listing { return s.Catalog.Current().Listing(s.Policy()) },
		MaxRequests: c.MaxRequests, MaxWaiting: c.MaxWaiting, ReadTimeout: c.ReadTimeout, PageOrigins: c.CORSOrigin,
		Memory: s.work, SlowRequest: c.SlowRequest, Traffic: s.traffic, Log: s.log, Registry: s.registry,
	}
	s.registry.MustRegister(s.traffic)
	if err := s.addAuth(&o); err != nil {
		return started{}, err
	}
	maintainer, err := s.newMaintainer()
	if err != nil {
		return started{}, err
	}

	s.loops.Go("catalog", func(ctx context.Context) { s.Catalog.watch(ctx, hangUps) })
	s.loops.Go("signals", s.Cache.Signals().Watch)
	s.loops.Go("sweep", func(ctx context.Context) { s.Cache.Sweep(ctx, fragment.EditionOf) })
	if c.Caching() && c.MaxStaleness > 0 {
		s.loops.Go("epochs", func(ctx context.Context) { s.Epochs.KeepFresh(ctx, c.MaxStaleness) })
	}
	if s.credential != nil {
		s.loops.Go("service key", s.credential.FollowKey)
	}
	if maintainer != nil {
		s.loops.Go("populations", maintainer.Run)
	}
	if s.sidecar != nil {
		s.startSidecar()
		o.Upstream = s.sidecar
	}
	if c.HoldDatabase != "" {
		keeper := s.NewKeeper()
		s.loops.Go("holds", keeper.Run)
		o.Holds = keeper
	}
	return started{handler: api.New(o), mode: c.Mode(), caching: c.Caching(), maintainer: maintainer}, nil
}

// AuthClient returns the client for the issuer and the identity service.
func (s *Stack) AuthClient() (*http.Client, error) {
	roots, err := s.config.AuthRoots()
	return auth.NewClient(roots), err
}

func (s *Stack) addAuth(o *api.Options) error {
	c := s.config
	client, err := s.AuthClient()
	if err != nil {
		return config.Outside(err)
	}
	o.Auth = auth.Gateway{Tenants: s.ParseTenant}
	if c.Auth == "jwt" {
		o.Auth = auth.NewJWT(client, c.JWTIssuer, c.JWTAudience, c.JWTAlgorithms, s.ParseTenant)
	}
	o.Visibility = auth.Everyone{}
	if c.ChecksVisibility() {
		o.Visibility = auth.NewIdentity(client, c.IdentityURL)
	}
	return nil
}

// newMaintainer returns nil if there can be no populations.
func (s *Stack) newMaintainer() (*warm.Maintainer, error) {
	c := s.config
	zone, err := time.LoadLocation(c.MaintainZone)
	if err != nil {
		return nil, fmt.Errorf("--maintain-zone: %w", err)
	}
	tenants, err := s.maintainedTenants()
	if err != nil || !c.Caching() || s.budget.Entry == 0 {
		return nil, err
	}
	origin := s.queries
	if c.UpstreamComputes() {
		origin = s.calls
	}
	return warm.New(warm.Options{
		Engine: s.Engine, Epochs: s.Epochs, Routes: s.routesOf, Queries: origin,
		Windows: c.Maintain, Tenants: tenants, Zone: zone, Memory: s.budget.Maintained, TTL: c.TTL,
		Pending: func(views []*metric.View) { s.sidecar.primer.Offer(views) }, // only a sidecar has pending routes
		Log:     s.log, Registry: s.registry,
	}), nil
}

func (s *Stack) maintainedTenants() ([]string, error) {
	if len(s.config.Maintain) > 0 && len(s.config.MaintainTenant) == 0 {
		if tenant, needsNone := s.ParseTenant(""); needsNone {
			return []string{tenant}, nil
		}
		return nil, errors.New("--maintain and --maintain-tenant need each other, unless no table has tenants")
	}
	var tenants []string
	for _, text := range s.config.MaintainTenant {
		tenant, ok := s.ParseTenant(text)
		if !ok {
			return nil, fmt.Errorf("--maintain-tenant: %q is not a UUID", text)
		}
		tenants = append(tenants, tenant)
	}
	return tenants, nil
}
