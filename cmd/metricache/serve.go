package main

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/alecthomas/kong"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/metricache/metricache/api"
	"github.com/metricache/metricache/api/admin"
	"github.com/metricache/metricache/api/auth"
	"github.com/metricache/metricache/config"
	"github.com/metricache/metricache/internal/route"
)

type serveCommand struct {
	config.Config `embed:""`
}

const (
	// finishTime, the drain delay and the flush of writes fit Kubernetes' default grace of 30 s.
	finishTime = 20 * time.Second
	// workingMemory is what requests in flight and the runtime may take beside --memory before the collector works harder.
	workingMemory = 112 << 20
)

func (c *serveCommand) Run(parsed *kong.Context) error {
	if err := c.CheckServing(); err != nil {
		return err
	}
	stopping, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	background, stopBackground := context.WithCancel(context.Background())
	if os.Getenv("GOMEMLIMIT") == "" && os.Getenv("GOGC") == "" {
		debug.SetMemoryLimit(int64(c.Memory) + workingMemory)
		debug.SetGCPercent(200) // the limit bounds a large heap, and a small one need not be collected so often
	}
	s := newStack(&c.Config)
	defer s.close()
	defer stopBackground()
	if stray := config.StrayVariables(parsed.Model); stray != nil {
		s.log.Warn("these variables name no flag and have no effect", "variables", stray)
	}
	s.registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		collectors.NewGoCollector(collectors.WithGoCollectorRuntimeMetrics(collectors.MetricsGC)))
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	handler, err := s.handler(background, hangUps)
	if err != nil {
		return err
	}
	handler, flushTraces, err := s.traced(background, handler)
	if err != nil {
		return err
	}
	defer flushTraces()
	failed := make(chan error, 2)
	server, err := s.listen("--listen", c.Listen, handler, failed)
	if err != nil {
		return err
	}
	adminServer, err := s.listen("--admin-listen", c.AdminListen, admin.NewAdmin(func() bool { return stopping.Err() == nil }, s.registry, s.statusPage(background)), failed)
	if err != nil {
		return err
	}
	defer adminServer.Close()
	s.log.Info("serving", "listen", server.Addr, "admin", adminServer.Addr, "version", version(), "mode", c.Mode())
	select {
	case err := <-failed:
		return err
	case <-stopping.Done():
	}
	stop() // a second signal ends the process at once
	s.log.Info("stopping")
	time.Sleep(c.DrainDelay)
	finishing, cancel := context.WithTimeout(context.Background(), finishTime)
	defer cancel()
	if server.Shutdown(finishing) != nil {
		s.log.Warn("cutting off the requests that are still running")
	}
	return nil
}

func (s *stack) listen(flag, address string, handler http.Handler, failed chan<- error) (*http.Server, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, blame(flag, err)
	}
	server := &http.Server{
		Addr: listener.Addr().String(), Handler: handler,
		ReadHeaderTimeout: s.ReadTimeout, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelError),
	}
	go func() { failed <- api.Serve(server, listener.(*net.TCPListener)) }()
	return server, nil
}

// handler builds the API and starts its background work, which ends with ctx.
func (s *stack) handler(ctx context.Context, hangUps <-chan os.Signal) (http.Handler, error) {
	var proxy http.Handler
	if s.service != nil {
		proxy = api.NewProxy(s.service.URL, s.service.Transport, s.ReadTimeout, s.log)
	}
	if s.PassThrough() {
		return api.RefuseHolds(proxy), nil
	}
	if err := s.open(); err != nil {
		return nil, err
	}
	o := api.Options{
		Engine: s.engine, Catalog: s.catalog.Load, Policy: s.policy(), Auth: auth.Gateway{}, Proxy: proxy,
		MaxRequests: s.MaxRequests, MaxWaiting: s.MaxWaiting, ReadTimeout: s.ReadTimeout,
		MemoBytes: int(s.Memory / replyShare), Log: s.log, Registry: s.registry,
	}
	client, err := auth.NewClient(s.JWTCAFile)
	if err != nil {
		return nil, blame("--jwt-ca-file", err)
	}
	jwt, identity := s.openAuth(client)
	if o.Identity = identity; jwt != nil {
		o.Auth = jwt
	}
	sawSignals := func(map[string]string) {}
	if s.upstream != nil {
		o.Upstream, o.UpstreamComputes, sawSignals = s.upstream, s.UpstreamComputes(), s.upstream.SawSignals
		if s.VerifyShare > 0 {
			o.Sample = route.NewShadow(s.engine, s.upstream, s.VerifyShare, s.registry).Sample
		}
	}
	if s.cache != nil {
		go s.cache.Watch(ctx, sawSignals)
		if s.MaxStaleness > 0 {
			go s.engine.Epochs.KeepFresh(ctx, s.MaxStaleness)
		}
	}
	if err := s.startMaintenance(ctx); err != nil {
		return nil, err
	}
	if s.HoldDatabase != "" {
		keeper := s.keeper()
		o.Holds = keeper
		go keeper.Run(ctx)
	}
	go s.watchCatalog(ctx, hangUps)
	return api.New(o), nil
}
