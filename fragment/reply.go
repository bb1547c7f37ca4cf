package fragment

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/metricache/metricache/cache"
	"github.com/metricache/metricache/epoch"
)

// Reply is the body of an answer.
type Reply struct {
	Body []byte

	// repeatable says that the reply holds for anyone who may see its entities, while the next four fields do.
	repeatable bool
	epochs     []epoch.Digest // of the plan's relations
	signals    *cache.Stamps
	refreshes  uint64
	expires    time.Time

	readOuts []*part      // that came from populations
	noted    atomic.Int64 // when their use was last noted, in Unix seconds

	mu      sync.Mutex
	encoded map[string][]byte
}

// Encoded returns the body in a content coding. It calls encode only the first time.
func (r *Reply) Encoded(coding string, encode func(body []byte) []byte) []byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.encoded[coding] == nil {
		if r.encoded == nil {
			r.encoded = map[string][]byte{}
		}
		r.encoded[coding] = encode(r.Body)
	}
	return r.encoded[coding]
}

func (e *Engine) newReply(s *sheet, body []byte) *Reply {
	reply := &Reply{
		Body: body, signals: s.basis.signals, refreshes: s.basis.refreshes, expires: time.Now().Add(e.cache.TTL()),
		repeatable: s.bypass == NoBypass && !s.private && !s.unconfirmed,
	}
	for i := range s.pieces {
		p := &s.pieces[i]
		reply.repeatable = reply.repeatable && p.version.cacheable()
		if p.readOut() {
			reply.readOuts = append(reply.readOuts, p.part)
		}
		for _, fragment := range p.fragments() {
			if expires := fragment.Expires(); !expires.IsZero() && expires.Before(reply.expires) {
				reply.expires = expires
			}
		}
	}
	// Fragments of a table that keeps changing could never be put together. But a whole reply agrees with itself.
	if e.options.MaxStaleness > 0 && !s.private && s.onlyRestless() {
		reply.repeatable = true
		if s.basis.staleAt.Before(reply.expires) {
			reply.expires = s.basis.staleAt
		}
	}
	if reply.repeatable {
		reply.epochs = wholeEpochs(s.plan, s.basis.pin.Epochs())
	}
	return reply
}

// onlyRestless reports whether the sheet reads a table that keeps changing, and nothing else keeps it from being cached.
func (s *sheet) onlyRestless() bool {
	if s.bypass != NoBypass && s.bypass != Uncacheable {
		return false
	}
	epochs := s.basis.pin.Epochs()
	var restless bool
	for _, read := range s.plan.reads {
		if epochs[read.Relation] == epoch.Restless {
			restless = true
		} else if _, hasEpoch := epochs.Content(read); !hasEpoch {
			return false
		}
	}
	return restless && !slices.ContainsFunc(s.pieces, func(p piece) bool { return p.Uncacheable != "" })
}

func wholeEpochs(plan *Plan, epochs epoch.Snapshot) []epoch.Digest {
	digests := make([]epoch.Digest, len(plan.relations))
	for i, relation := range plan.relations {
		if e := epochs[relation]; e != nil {
			digests[i] = e.Whole
		}
	}
	return digests
}

// holds reports whether the reply is still what the plan would give.
func (r *Reply) holds(plan *Plan, basis basis) bool {
	nothingDropped := r.signals == basis.signals && r.refreshes == basis.refreshes
	sameData := basis.noEpochs == nil && slices.Equal(r.epochs, wholeEpochs(plan, basis.pin.Epochs()))
	return nothingDropped && sameData && time.Now().Before(r.expires)
}
