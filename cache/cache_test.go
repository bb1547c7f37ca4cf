package cache

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/metricache/metricache/internal/flow"
)

func newCache(t *testing.T, redis *miniredis.Miniredis, change func(*Options)) *Cache {
	log, registry := slog.New(slog.DiscardHandler), prometheus.NewRegistry()
	o := Options{
		URL: "redis://" + redis.Addr(), Prefix: "p:", TTL: time.Hour, Timeout: 5 * time.Second, ChunkKeys: 256, ReadBytes: 16 << 20,
		EntryBytes: 256 << 10, PipelineBytes: 256 << 10, Writers: 8, Budget: 64 << 20, Log: log, Breakers: flow.NewBreakers(log, registry), Registry: registry,
	}
	change(&o)
	c, err := New(o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close(t.Context()) })
	return c
}

// fill stores so many values of a size, waits for the write, and returns their keys.
func fill(c *Cache, count, size int) (keys []Key) {
	var entries []Entry
	for i := range count {
		keys = append(keys, Key{Name: fmt.Sprint("k", i), Large: size > smallBytes})
		entries = append(entries, Entry{Key: keys[i].Name, Value: bytes.Repeat([]byte{byte(i)}, size)})
	}
	written := make(chan struct{})
	c.Store(entries, func() { close(written) })
	<-written
	return keys
}

func found(values [][]byte) int {
	return len(slices.DeleteFunc(values, func(value []byte) bool { return value == nil }))
}

func before(redis *miniredis.Miniredis, command string, hook func(arguments []string)) {
	redis.Server().SetPreHook(func(_ *server.Peer, name string, arguments ...string) bool {
		if name == command {
			hook(arguments)
		}
		return false
	})
}

func TestSlowChunkLosesOnlyItself(t *testing.T) {
	redis := miniredis.RunT(t)
	keys := fill(newCache(t, redis, func(*Options) {}), 1000, 10)
	c, unblock := newCache(t, redis, func(o *Options) { o.Timeout = 2 * time.Second }), make(chan struct{})
	defer close(unblock)
	before(redis, "MGET", func(names []string) {
		if len(names) > 256 {
			t.Errorf("an MGET of %d keys", len(names))
		}
		if slices.Contains(names, "p:k300") {
			<-unblock
		}
	})
	if got := found(c.Fetch(t.Context(), keys)); got != 1000-256 {
		t.Errorf("%d hits, want all but one chunk's", got)
	}
}

func TestLargeEntriesAreCompressedAndReadWithinABudget(t *testing.T) {
	redis := miniredis.RunT(t)
	c := newCache(t, redis, func(o *Options) { o.ReadBytes = 2 << 20 })
	keys := fill(c, 40, 256<<10)
	if stored, _ := redis.Get("p:k1"); len(stored) == 0 || len(stored) > 1000 {
		t.Errorf("a repetitive entry takes %d bytes", len(stored))
	}
	values := c.Fetch(t.Context(), keys)
	if !bytes.Equal(values[1], bytes.Repeat([]byte{1}, 256<<10)) {
		t.Error("an entry came back changed")
	}
	if got := found(values); got < 8 || got > 16 {
		t.Errorf("%d entries of 256 KiB were read on a budget of 2 MiB", got)
	}
	redis.FlushAll()
	if fill(c, 1, 256<<10+1); redis.Exists("p:k0") {
		t.Error("an entry above the cap was stored")
	}
}

func TestWritesPastTheLastWriterAreDroppedWithoutWaiting(t *testing.T) {
	redis := miniredis.RunT(t)
	c, unblock := newCache(t, redis, func(*Options) {}), make(chan struct{})
	before(redis, "SET", func([]string) { <-unblock })
	var done sync.WaitGroup
	for i := range 11 {
		done.Add(1)
		c.Store([]Entry{{Key: fmt.Sprint("k", i), Value: []byte("v")}}, done.Done)
	}
	close(unblock)
	done.Wait()
	if dropped := testutil.ToFloat64(c.counts.dropped.WithLabelValues("busy")); dropped != 3 || !redis.Exists("p:k7") || redis.Exists("p:k8") {
		t.Errorf("%v were dropped, and Redis has %v", dropped, redis.Keys())
	}
}

func TestBudgetIsSharedAndFreedByExpiry(t *testing.T) {
	redis := miniredis.RunT(t)
	tight := func(o *Options) { o.Budget = 20_000 }
	a, b := newCache(t, redis, tight), newCache(t, redis, tight)
	dropped := func() float64 { return testutil.ToFloat64(b.counts.dropped.WithLabelValues("budget")) }
	for range 10 { // the same keys again cost nothing
		fill(b, 50, 10)
	}
	if fill(a, 80, 10); dropped() != 0 {
		t.Fatalf("rewriting dropped %v", dropped())
	}
	if fill(b, 100, 10); dropped() != 100 {
		t.Fatalf("the second replica dropped %v", dropped())
	}
	redis.Del("p:" + ledgerKey)
	redis.HSet("p:"+ledgerKey, fmt.Sprint(time.Now().Unix()-5), "20000")
	if fill(b, 100, 10); dropped() != 100 {
		t.Error("bytes that have expired still count")
	}
}

func TestMemoryStaysWithinItsSize(t *testing.T) {
	c := newCache(t, miniredis.RunT(t), func(o *Options) { o.URL, o.Memory, o.MemoryEntryBytes = MemoryOnly, 1<<20, 1<<16 })
	fill(c, 200, 50_000)
	if c.memory.CleanUp(); c.memory.WeightedSize() > 1<<20 || c.memory.EstimatedSize() < 10 {
		t.Errorf("%d entries of %d bytes", c.memory.EstimatedSize(), c.memory.WeightedSize())
	}
}

func FuzzEnvelope(f *testing.F) {
	f.Add([]byte("short"), uint(3))
	f.Add(bytes.Repeat([]byte("long"), 1000), uint(99))
	f.Fuzz(func(t *testing.T, value []byte, bit uint) {
		sealed := seal(record{key: "key", value: value})
		if !bytes.Equal(unseal("key", sealed).value, value) || unseal("other key", sealed).value != nil {
			t.Fatal("a value did not come back under its own key alone")
		}
		if sealed[bit/8%uint(len(sealed))] ^= 1 << (bit % 8); unseal("key", sealed).value != nil {
			t.Fatal("a flipped bit went unnoticed")
		}
	})
}

func TestSplittableValueGoesToRedisInPartsAndComesBackWholeOrNotAtAll(t *testing.T) {
	redis := miniredis.RunT(t)
	c := newCache(t, redis, func(o *Options) { o.EntryBytes = 100 })
	value := []byte(fmt.Sprint(rand.New(rand.NewPCG(1, 1)).Perm(200)))
	written := make(chan struct{})
	c.Store([]Entry{{Key: "split", Value: value, Splittable: true}, {Key: "whole", Value: value}}, func() { close(written) })
	<-written
	keys := []Key{{Name: "split"}, {Name: "whole"}}
	if got := c.Fetch(t.Context(), keys); !bytes.Equal(got[0], value) || got[1] != nil {
		t.Fatalf("got %q", got)
	}
	parts := slices.DeleteFunc(redis.Keys(), func(key string) bool { return !strings.HasPrefix(key, "p:split:") })
	if len(parts) != len(value)/100+1 {
		t.Fatalf("%d bytes went into %v", len(value), parts)
	}
	redis.Del(parts[2])
	if got := c.Fetch(t.Context(), keys); got[0] != nil {
		t.Errorf("without one of its parts it is %q", got[0])
	}
}

func TestSignalsHoldAtOnceAndReachOtherReplicasAfterAnOutage(t *testing.T) {
	redis := miniredis.RunT(t)
	ours := newCache(t, redis, func(*Options) {}).Signals()
	theirs := newCache(t, redis, func(*Options) {}).Signals()
	redis.SetError("down")
	if err := ours.Raise(t.Context(), "drop:a"); err == nil || ours.Latest().Of("drop:a") == 0 {
		t.Fatalf("raising it gave %v and the stamp %d", err, ours.Latest().Of("drop:a"))
	}
	redis.SetError("")
	if err := errors.Join(ours.Sync(t.Context()), theirs.Sync(t.Context())); err != nil {
		t.Fatal(err)
	}
	seen := theirs.Latest()
	if seen.Of("drop:a") != ours.Latest().Of("drop:a") {
		t.Error("the replicas disagree")
	}
	redis.FlushAll()
	if err := theirs.Sync(t.Context()); err != nil || theirs.Latest().Of("drop:a") != seen.Of("drop:a") {
		t.Errorf("a signal that Redis lost was forgotten (%v)", err)
	}
}

func TestSweepKeepsThePresentThoughThePastWasWrittenLater(t *testing.T) {
	redis := miniredis.RunT(t)
	c := newCache(t, redis, func(*Options) {})
	for _, entry := range []Entry{{Key: "old"}, {Key: "live"}, {Key: "held", Past: true}} {
		written := make(chan struct{})
		c.Store([]Entry{entry}, func() { close(written) })
		<-written
		redis.FastForward(time.Minute)
	}
	_, err := c.sweep(t.Context(), func(key string) (Edition, bool) { return Edition{Series: "one", Version: key}, true })
	if err != nil || !redis.Exists("p:live") || redis.Exists("p:old") {
		t.Errorf("Redis has %v, after %v", redis.Keys(), err)
	}
}

func TestSweepOfARedisThatOthersHaveFilledIsInVain(t *testing.T) {
	c := newCache(t, miniredis.RunT(t), func(*Options) {})
	c.room.pressure.Store(new(redisFull))
	inVain, err := c.sweep(t.Context(), func(string) (Edition, bool) { return Edition{}, true })
	if !inVain || err != nil {
		t.Errorf("got %t, %v", inVain, err)
	}
}

func TestOnlyLastingSlownessCountsAgainstRedis(t *testing.T) {
	const limit = time.Minute
	var s shard
	longAgo := time.Now().Add(-time.Hour)
	if s.keepsBeingSlow(longAgo, limit) {
		t.Error("one slow answer counts")
	}
	s.slowSince.Store(&longAgo)
	if !s.keepsBeingSlow(longAgo, limit) {
		t.Error("an hour of slow answers does not count")
	}
	if s.keepsBeingSlow(time.Now(), limit) || s.keepsBeingSlow(longAgo, limit) {
		t.Error("a quick answer has not ended it")
	}
}
