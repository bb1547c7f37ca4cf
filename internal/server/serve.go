package server

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/metricache/metricache/api"
	"github.com/metricache/metricache/api/admin"
)

// finishTime, the drain delay and the flush of writes fit Kubernetes' default grace of 30 s.
const finishTime = 20 * time.Second

// Log is the stack's.
func (s *Stack) Log() *slog.Logger { return s.log }

// Serve answers requests until the process is told to stop.
func (s *Stack) Serve(version string, examiner Examiner) error {
	stopping, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	s.setUpRuntime()

	running, err := s.start(hangUps)
	if err != nil {
		return err
	}
	handler, flushTraces, err := s.traced(running.handler, version)
	if err != nil {
		return err
	}
	defer flushTraces()
	failed := make(chan error, 2)
	apiServer, err := s.listen("--listen", s.config.Listen, handler, failed)
	if err != nil {
		return err
	}
	ready := func() bool { return stopping.Err() == nil }
	adminHandler := admin.New(ready, s.registry, s.statusPage(running, version, examiner))
	adminServer, err := s.listen("--admin-listen", s.config.AdminListen, adminHandler, failed)
	if err != nil {
		return err
	}
	defer adminServer.Close()
	s.log.Info("serving", "listen", apiServer.Addr, "admin", adminServer.Addr, "version", version, "mode", running.mode)

	select {
	case err := <-failed:
		return err
	case <-stopping.Done():
	}
	stop() // a second signal ends the process at once
	s.finish(apiServer)
	return nil
}

func (s *Stack) setUpRuntime() {
	s.boundMemory()
	s.registry.MustRegister(
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		collectors.NewGoCollector(collectors.WithGoCollectorRuntimeMetrics(collectors.MetricsGC)),
	)
}

func (s *Stack) listen(flag, address string, handler http.Handler, failed chan<- error) (*http.Server, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	server := &http.Server{
		Addr: listener.Addr().String(), Handler: api.WithWriteDeadlines(handler, s.config.ReadTimeout),
		ReadHeaderTimeout: s.config.ReadTimeout, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelError),
	}
	go func() { failed <- api.Serve(server, listener.(*net.TCPListener)) }()
	return server, nil
}

// finish lets load balancers notice that we are unready, and then lets the requests in flight end.
func (s *Stack) finish(server *http.Server) {
	s.log.Info("stopping")
	time.Sleep(s.config.DrainDelay)
	ctx, cancel := context.WithTimeout(context.Background(), finishTime)
	defer cancel()
	if err := server.Shutdown(ctx); err != nil {
		s.log.Warn("cutting off the requests that are still running")
	}
}
