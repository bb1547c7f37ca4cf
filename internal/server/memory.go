package server

import (
	"context"
	"os"
	"runtime/debug"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/metricache/metricache/internal/flow"
)

// boundMemory has the garbage collector keep the process within its budget, unless the operator has told it otherwise.
func (s *Stack) boundMemory() {
	if kept := s.budget.Entries + s.budget.Replies; kept < int(s.config.Memory) {
		s.log.Warn("the container's limit cannot hold --memory, so less is kept", "bytes", kept)
	}
	promauto.With(s.registry).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "metricache_work_memory_bytes", Help: "Bytes that the requests and builds in flight are charged.",
	}, func() float64 { return float64(s.work.Used()) })
	if os.Getenv("GOMEMLIMIT") != "" || os.Getenv("GOGC") != "" {
		return
	}
	debug.SetGCPercent(200) // the limit bounds a large heap, and a small one need not be collected so often
	// A limit below what is in use would have it collect without pause, and slow every hit. So the limit follows the work.
	s.loops.Go("memory", func(ctx context.Context) {
		for ; ctx.Err() == nil; flow.Sleep(ctx, 100*time.Millisecond) {
			debug.SetMemoryLimit(int64(min(s.budget.Calm+s.work.Used(), s.budget.Ceiling)))
		}
	})
}
