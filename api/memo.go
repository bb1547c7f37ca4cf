package api

import (
	"bytes"

	"github.com/maypok86/otter/v2"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/zeebo/xxh3"

	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/metric"
)

// memo is a request body with what came of it, so that a repeat is neither
// parsed, compiled nor assembled again. It never changes. Its reply is used
// only after the caller is authorized and the engine has checked its epochs.
type memo struct {
	body     []byte
	catalog  *metric.Catalog
	plan     *fragment.Plan
	weight   int  // the request's EstimatedBytes
	extended bool // the upstream would not read it as we do
	foreign  int  // metrics that the upstream answers

	reply  *fragment.Reply
	bodies [encodings][]byte
}

type memoKey struct {
	tenant string
	hash   uint64 // a collision costs a miss, because find compares the bodies
}

type memos struct {
	cache    *otter.Cache[memoKey, *memo]
	maxEntry int
}

func newMemos(maxBytes int, auto promauto.Factory) memos {
	m := memos{maxEntry: maxBytes / 8, cache: otter.Must(&otter.Options[memoKey, *memo]{
		MaximumWeight: uint64(max(maxBytes, 1)),
		Weigher:       func(_ memoKey, m *memo) uint32 { return uint32(m.size()) },
	})}
	auto.NewGaugeFunc(prometheus.GaugeOpts{Name: "metricache_reply_memory_bytes", Help: "Bytes of whole replies in this process."},
		func() float64 { return float64(m.cache.WeightedSize()) })
	return m
}

func (m *memo) size() int {
	const bytesPerView = 900
	size := 3 * len(m.body) // itself, and its ids and filters parsed
	for _, selection := range m.plan.Request.Metrics {
		size += bytesPerView * len(selection.Views)
	}
	for _, body := range m.bodies {
		size += cap(body)
	}
	return size
}

func (ms memos) find(tenant string, body []byte, catalog *metric.Catalog) *memo {
	m, ok := ms.cache.GetIfPresent(memoKey{tenant, xxh3.Hash(body)})
	if !ok || m.catalog != catalog || !bytes.Equal(m.body, body) {
		return nil
	}
	return m
}

// keep remembers a reply, and its body in one more coding.
func (ms memos) keep(tenant string, old *memo, reply *fragment.Reply, coding encoding, body []byte) {
	if !reply.Reusable() {
		return
	}
	m := *old
	if m.reply != reply {
		m.reply, m.bodies = reply, [encodings][]byte{plain: reply.Body}
	}
	if m.bodies[coding] = body; m.size() <= ms.maxEntry {
		ms.cache.Set(memoKey{tenant, xxh3.Hash(m.body)}, &m)
	}
}
