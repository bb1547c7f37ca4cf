package cache

import (
	"context"
	"iter"
	"maps"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/metricache/metricache/internal/flow"
)

const (
	// signalsKey is a hash that all replicas share: when each signal was last raised, in Unix nanoseconds.
	signalsKey = "{signals}"
	// Passing ends the name of a signal that is over once it is lowered. Only AnyUp sees such a signal.
	Passing = "~"
	// SignalPoll is how often Watch looks.
	SignalPoll = time.Second
)

// Signals carries word between replicas. A signal is a name with a stamp, the time at which it was last raised.
//
// A signal that is raised here holds here at once, and reaches Redis as soon as that answers.
// One that Redis loses still holds where it was seen. Each lapses long after the entries that it could concern.
type Signals struct {
	redis    *remote
	lifetime time.Duration
	changed  func(name string) // called before a new stamp shows
	rounds   *flow.Rounds[struct{}, struct{}]

	mu     sync.Mutex
	unsent map[string]int64 // stamps for Redis; lowered stands for a deletion
	stamps atomic.Pointer[Stamps]
	synced atomic.Bool
}

const lowered = 0

// Stamps is the signals at one moment. It never changes, and it is the same value for as long as they do not.
type Stamps struct {
	known   map[string]int64
	current map[string]int64 // without those that have left Redis
}

// Of returns a signal's stamp, or zero if it was not raised.
func (s *Stamps) Of(name string) int64 { return s.known[name] }

// Under yields the signals whose name starts with prefix: the rest of each name, and when it was raised.
func (s *Stamps) Under(prefix string) iter.Seq2[string, time.Time] {
	return func(yield func(string, time.Time) bool) {
		for name, stamp := range s.known {
			if rest, matches := strings.CutPrefix(name, prefix); matches && !yield(rest, time.Unix(0, stamp)) {
				return
			}
		}
	}
}

// AnyUp reports whether a signal whose name starts with prefix was raised within maxAge and not lowered since.
func (s *Stamps) AnyUp(prefix string, maxAge time.Duration) bool {
	for name, stamp := range s.current {
		if strings.HasPrefix(name, prefix) && time.Since(time.Unix(0, stamp)) < maxAge {
			return true
		}
	}
	return false
}

func newSignals(redis *remote, ttl time.Duration, changed func(name string)) *Signals {
	s := &Signals{redis: redis, lifetime: max(2*ttl, 24*time.Hour), changed: changed, unsent: map[string]int64{}}
	s.rounds = flow.NewRounds(func([]struct{}) (struct{}, error) { return struct{}{}, s.exchange() })
	s.stamps.Store(&Stamps{known: map[string]int64{}, current: map[string]int64{}})
	return s
}

// Latest returns the signals as they were last seen.
func (s *Signals) Latest() *Stamps { return s.stamps.Load() }

// Known is Latest, but asks Redis first if that has never answered.
func (s *Signals) Known(ctx context.Context) *Stamps {
	if !s.synced.Load() {
		_ = s.Sync(ctx)
	}
	return s.Latest()
}

// Sync sends what was raised here and reads what others raised, in an exchange that begins after the call.
func (s *Signals) Sync(ctx context.Context) error {
	if s.redis.absent() {
		return nil
	}
	_, err := s.rounds.Ask(struct{}{}).Wait(ctx)
	return err
}

// Raise gives a signal a new stamp. Its error says only that other replicas have not been told yet.
func (s *Signals) Raise(ctx context.Context, name string) error {
	return s.send(ctx, name, max(time.Now().UnixNano(), s.Latest().Of(name)+1))
}

// Lower takes a signal back.
func (s *Signals) Lower(ctx context.Context, name string) error { return s.send(ctx, name, lowered) }

func (s *Signals) send(ctx context.Context, name string, stamp int64) error {
	s.mu.Lock()
	s.unsent[name] = stamp
	s.publish(maps.Clone(s.Latest().current))
	if s.redis.absent() {
		clear(s.unsent)
	}
	s.mu.Unlock()
	return s.Sync(ctx)
}

// Watch syncs until ctx ends. That also finds out when Redis is back, so that no request has to.
func (s *Signals) Watch(ctx context.Context) {
	for ctx.Err() == nil {
		_ = s.Sync(ctx)
		flow.Sleep(ctx, SignalPoll)
	}
}

func (s *Signals) exchange() error {
	s.mu.Lock()
	sending := maps.Clone(s.unsent)
	s.mu.Unlock()
	var fields map[string]string
	err := s.redis.doKey(context.Background(), signalsKey, "signal", func(ctx context.Context, key string) error {
		pipeline := s.redis.client.Pipeline()
		for name, stamp := range sending {
			if stamp == lowered {
				pipeline.HDel(ctx, key, name)
			} else {
				pipeline.HSet(ctx, key, name, stamp)
				pipeline.Expire(ctx, key, s.lifetime)
			}
		}
		all := pipeline.HGetAll(ctx, key)
		_, err := pipeline.Exec(ctx)
		fields = all.Val()
		if redis.IsOOMError(err) { // the writes are sent again next time, and what Redis holds still counts
			clear(sending)
			return all.Err()
		}
		return err
	})
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.unsent, func(name string, stamp int64) bool {
		sent, wasSent := sending[name]
		return wasSent && sent == stamp
	})
	current := make(map[string]int64, len(fields))
	for name, text := range fields {
		current[name], _ = strconv.ParseInt(text, 10, 64)
		if _, pending := s.unsent[name]; !pending && s.lapsed(name, current[name]) {
			s.unsent[name] = lowered
		}
	}
	s.publish(current)
	s.synced.Store(true)
	return nil
}

func (s *Signals) lapsed(_ string, stamp int64) bool {
	return time.Since(time.Unix(0, stamp)) > s.lifetime
}

// publish lays the unsent stamps over those of Redis, and makes the result the latest. The caller holds mu.
func (s *Signals) publish(current map[string]int64) {
	old := s.Latest()
	known := maps.Clone(old.known)
	maps.Copy(current, s.unsent)
	maps.Copy(known, current)
	maps.DeleteFunc(current, s.lapsed)
	maps.DeleteFunc(known, func(name string, stamp int64) bool { return s.lapsed(name, stamp) || strings.HasSuffix(name, Passing) })
	if maps.Equal(current, old.current) && maps.Equal(known, old.known) {
		return
	}
	for name, stamp := range known {
		if stamp != old.known[name] {
			s.changed(name)
		}
	}
	s.stamps.Store(&Stamps{known: known, current: current})
}
