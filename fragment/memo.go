package fragment

import (
	"bytes"

	"github.com/maypok86/otter/v2"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/zeebo/xxh3"
)

// memo keeps the plan and the last reply of each request body, so that a repeat is neither parsed nor rendered.
type memo struct {
	entries  *otter.Cache[memoKey, memoEntry]
	maxEntry int
}

type memoKey struct {
	tenant string
	hash   uint64 // a collision costs a miss, because get compares the bodies
}

type memoEntry struct {
	plan  *Plan
	reply *Reply
}

func newMemo(maxBytes int, registry prometheus.Registerer) memo {
	entries := otter.Must(&otter.Options[memoKey, memoEntry]{
		MaximumWeight: uint64(max(maxBytes, 1)),
		Weigher:       func(_ memoKey, entry memoEntry) uint32 { return uint32(entry.size()) },
	})
	promauto.With(registry).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "metricache_reply_memory_bytes", Help: "Bytes of whole replies in this process.",
	}, func() float64 { return float64(entries.WeightedSize()) })
	return memo{entries: entries, maxEntry: maxBytes / 8}
}

func (m memoEntry) size() int {
	const bytesPerPart = 1100
	request := 3 * len(m.plan.body)    // itself, and its ids and filters parsed
	reply := cap(m.reply.Body) * 5 / 4 // itself, and compressed
	return request + reply + bytesPerPart*len(m.plan.parts)
}

// get returns the zero entry for a body that is not known.
func (m memo) get(tenant string, body []byte) memoEntry {
	entry, found := m.entries.GetIfPresent(memoKey{tenant, xxh3.Hash(body)})
	if !found || !bytes.Equal(entry.plan.body, body) {
		return memoEntry{}
	}
	return entry
}

func (m memo) set(plan *Plan, reply *Reply) {
	if entry := (memoEntry{plan, reply}); reply.repeatable && entry.size() <= m.maxEntry {
		m.entries.Set(memoKey{plan.request.Tenant, xxh3.Hash(plan.body)}, entry)
	}
}

// repeat returns the last reply to a plan, if it still holds.
func (e *Engine) repeat(ask Ask, basis basis) (Answer, bool) {
	last := e.memo.get(ask.Plan.request.Tenant, ask.Plan.body)
	if ask.Refresh || last.plan == nil || last.plan.routes != ask.Plan.routes || !last.reply.holds(ask.Plan, basis) {
		return Answer{}, false
	}
	e.counts.replyHits.Inc()
	return Answer{Reply: last.reply, Status: Hit}, true
}
