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

// Maker returns a function that makes a breaker for a named dependency. Each
// logs one line when an outage starts and one when it ends.
func Maker(log *slog.Logger, registry prometheus.Registerer) func(name string) *gobreaker.CircuitBreaker[struct{}] {
	open := promauto.With(registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "metricache_breaker_open", Help: "1 while a dependency is skipped because it keeps failing.",
	}, []string{"dependency"})
	return func(name string) *gobreaker.CircuitBreaker[struct{}] {
		gauge := open.WithLabelValues(name)
		var cause atomic.Pointer[error]
		return gobreaker.NewCircuitBreaker[struct{}](gobreaker.Settings{
			Name:        name,
			Timeout:     retryAfter,
			ReadyToTrip: func(c gobreaker.Counts) bool { return c.ConsecutiveFailures >= failuresToOpen },
			IsExcluded:  func(err error) bool { return errors.Is(err, context.Canceled) },
			IsSuccessful: func(err error) bool {
				if err != nil {
					cause.Store(&err)
				}
				return err == nil
			},
			OnStateChange: func(_ string, from, to gobreaker.State) {
				if from == gobreaker.StateClosed {
					gauge.Set(1)
					log.Warn("breaker opened", "dependency", name, "error", *cause.Load())
				} else if to == gobreaker.StateClosed {
					gauge.Set(0)
					log.Info("breaker closed", "dependency", name)
				}
			},
		})
	}
}
