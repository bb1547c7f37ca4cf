package flow

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/sony/gobreaker/v2"
)

const (
	failuresToOpen = 5
	retryAfter     = time.Second
)

// Breakers makes the circuit breakers that keep an outage from costing every request its timeout.
type Breakers struct {
	log  *slog.Logger
	open *prometheus.GaugeVec
}

// NewBreakers returns Breakers that report to log and registry.
func NewBreakers(log *slog.Logger, registry prometheus.Registerer) *Breakers {
	open := promauto.With(registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "metricache_breaker_open", Help: "1 while a dependency is skipped because it keeps failing.",
	}, []string{"dependency"})
	return &Breakers{log: log, open: open}
}

// Breaker guards the calls to one dependency.
type Breaker struct {
	circuit *gobreaker.CircuitBreaker[struct{}]
}

// For returns a new breaker. It logs one line when an outage starts and one when it ends.
func (b *Breakers) For(dependency string) *Breaker {
	gauge := b.open.WithLabelValues(dependency)
	var lastFailure atomic.Pointer[error]
	return &Breaker{gobreaker.NewCircuitBreaker[struct{}](gobreaker.Settings{
		Name:        dependency,
		Timeout:     retryAfter,
		ReadyToTrip: func(c gobreaker.Counts) bool { return c.ConsecutiveFailures >= failuresToOpen },
		IsExcluded:  func(err error) bool { return errors.Is(err, context.Canceled) },
		IsSuccessful: func(err error) bool {
			if err != nil {
				lastFailure.Store(&err)
			}
			return err == nil
		},
		OnStateChange: func(_ string, from, to gobreaker.State) {
			if from == gobreaker.StateClosed {
				gauge.Set(1)
				b.log.Warn("breaker opened", "dependency", dependency, "error", *lastFailure.Load())
			} else if to == gobreaker.StateClosed {
				gauge.Set(0)
				b.log.Info("breaker closed", "dependency", dependency)
			}
		},
	})}
}

// Do makes the call, or fails at once while the dependency is skipped.
func (b *Breaker) Do(call func() error) error {
	_, err := b.circuit.Execute(func() (struct{}, error) { return struct{}{}, call() })
	return err
}

// Name is the dependency's.
func (b *Breaker) Name() string { return b.circuit.Name() }

// Tripped reports whether the dependency is taken to be down.
func (b *Breaker) Tripped() bool { return b.circuit.State() != gobreaker.StateClosed }
