package test

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/metricache/metricache/internal/dev/child"
	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/dev/sample"
	"github.com/metricache/metricache/internal/metric"
)

// redisOnly leaves no memory tier, so that a hit proves Redis.
const redisOnly = "--memory=0"

// load sends a request from several clients, and checks each reply, until stop.
func (s *server) load(clients int, request []byte) (stop func()) {
	want := s.truth(request).Body
	var stopped atomic.Bool
	var running sync.WaitGroup
	for range clients {
		running.Go(func() {
			for deadline := time.Now().Add(2 * time.Minute); !stopped.Load() && time.Now().Before(deadline); {
				if reply := s.try(request); !bytes.Equal(reply.Body, want) {
					s.Errorf("status %d, %s: %.200s", reply.Status, reply.Cache(), reply.Body)
					return
				}
			}
		})
	}
	return func() { stopped.Store(true); running.Wait() }
}

func TestFaultRedisOutagesFailNoRequest(t *testing.T) {
	w := newWorld(t)
	w.need("redis-server")
	address := child.FreeAddress()
	link := w.link(address)
	s, request := w.serve("--redis-url=redis://"+link.address, redisOnly, defaultRedisTimeout), commits(1, 5, rig.Period, weekly)
	s.ask(miss, request) // Redis is down at start
	server := w.redisAt("redis-server", address, "--save", "")
	s.awaitHit(request)
	defer s.load(2, request)()
	for _, fault := range []struct {
		name       string
		begin, end func()
	}{
		{"frozen", func() { server.Signal(syscall.SIGSTOP) }, func() { server.Signal(syscall.SIGCONT) }},
		{"killed", func() { server.Kill() }, func() { server = w.redisAt("redis-server", address, "--save", "") }},
		{"slow", func() { link.delay.Store(int64(400 * time.Millisecond)) }, func() { link.delay.Store(0) }},
		{"flapping", func() {
			for i := range 21 {
				link.cut.Store(i%2 == 0)
				s.correct(request)
			}
		}, func() { link.cut.Store(false) }},
	} {
		fault.begin()
		w.eventually("the breaker opens", func() bool { return s.count("metricache_breaker_open", `"redis"`) == 1 })
		// With the breaker open, most requests must not touch Redis at all.
		const requests = 31
		var waits []string
		tries := s.count("metricache_redis_duration_seconds_count")
		for range requests {
			_, timing, _ := strings.Cut(s.correct(request).Header.Get("Server-Timing"), "cache;dur=")
			waits = append(waits, fmt.Sprintf("%9s", strings.Split(timing, ",")[0]))
		}
		if tries = s.count("metricache_redis_duration_seconds_count") - tries; tries > requests/2 {
			t.Errorf("%s: %d of %d requests tried Redis", fault.name, tries, requests)
		}
		fault.end()
		back := time.Now()
		s.awaitHit(request)
		slices.Sort(waits)
		t.Logf("%s: median wait for the cache %s ms; hits resumed after %s", fault.name, strings.TrimSpace(waits[requests/2]), time.Since(back).Round(time.Millisecond))
	}
}

func TestFaultClusterSpreadsKeysAndLosesOnlyADeadShard(t *testing.T) {
	w := newWorld(t)
	var nodes []*realRedis
	for i := range 3 {
		bus := child.Port(child.FreeAddress())
		node := w.redis("--cluster-enabled", "yes", "--cluster-port", bus, "--cluster-require-full-coverage", "no")
		w.must(node.client.ClusterAddSlotsRange(t.Context(), i*16384/3, (i+1)*16384/3-1).Err())
		for _, other := range nodes {
			w.must(other.client.Do(t.Context(), "cluster", "meet", "127.0.0.1", child.Port(node.address), bus).Err())
		}
		nodes = append(nodes, node)
	}
	for _, node := range nodes {
		w.eventually("the cluster forms", func() bool {
			info := node.client.ClusterInfo(t.Context()).Val()
			return strings.Contains(info, "cluster_state:ok") && strings.Contains(info, "cluster_slots_ok:16384")
		})
	}
	flag := "--redis-url=redis+cluster://" + nodes[0].address + "?addr=" + nodes[1].address
	s, request := w.serve(flag, redisOnly), commits(1, 600, rig.Period)
	hits := func() int { return s.count("metricache_fragments_total", `"redis"`, `"hit"`) }
	s.ask(miss, request)
	s.awaitWrites(3)
	before := hits()
	if s.ask(hit, request); hits()-before != 600 {
		t.Errorf("%d hits, want 600", hits()-before)
	}
	for _, node := range nodes {
		if keys := len(node.client.Keys(t.Context(), "*5a3b1e00*").Val()); keys < 120 {
			t.Errorf("a shard has only %d of one tenant's 600 keys", keys)
		}
	}
	output, _ := w.run("purge", flag)
	w.contains(output, "Deleted 60")
	s.awaitHit(request)

	lost := len(nodes[2].client.Keys(t.Context(), "*5a3b1e00*").Val())
	nodes[2].Kill()
	for range 8 { // past the opening of that shard's breaker
		before = hits()
		if s.ask(partial, request); hits()-before != 600-lost {
			t.Fatalf("%d hits, want the live shards' %d", hits()-before, 600-lost)
		}
	}
}

func TestFaultSentinelFailover(t *testing.T) {
	w := newWorld(t)
	master := w.redis("--repl-diskless-sync-delay", "0")
	replica := w.redis("--replicaof", "127.0.0.1", child.Port(master.address))
	w.eventually("the replica follows", func() bool { return strings.Contains(replica.client.Info(t.Context()).Val(), "master_link_status:up") })
	sentinel := w.redisAt("redis-server", child.FreeAddress(), "--sentinel")
	w.must(sentinel.client.Do(t.Context(), "sentinel", "monitor", "main", "127.0.0.1", child.Port(master.address), 1).Err())
	w.must(sentinel.client.Do(t.Context(), "sentinel", "set", "main", "down-after-milliseconds", 1200, "failover-timeout", 3000).Err())
	flag := "--redis-url=redis+sentinel://" + sentinel.address + "?master_name=main"
	s, old, fresh := w.serve(flag, redisOnly), commits(1, 20, rig.Period), commits(21, 30, rig.Period)
	s.ask(miss, old)
	w.eventually("the entries reach the replica", func() bool { return len(replica.client.Keys(t.Context(), "*5a3b1e00*").Val()) == 20 })
	s.ask(hit, old)
	w.eventually("Sentinel knows the replica", func() bool { return strings.Contains(sentinel.Output(), "+slave") })
	defer s.load(1, old)()
	master.Kill()
	w.eventually("Sentinel fails over", func() bool { return strings.Contains(sentinel.Output(), "+switch-master") })
	s.awaitHit(old)
	s.awaitHit(fresh)
	second := w.serve(flag, redisOnly)
	second.ask(hit, commits(1, 30, rig.Period))
	if hits := second.count("metricache_fragments_total", `"redis"`, `"hit"`); hits != 30 {
		t.Errorf("%d hits on the new master, want 30", hits)
	}
}

func TestFaultTLSAndAnACLUserOnRedisAndValkey(t *testing.T) {
	for _, program := range []string{"redis-server", "valkey-server"} {
		t.Run(program, func(t *testing.T) {
			w := newWorld(t)
			gateway, secure := w.gateway(), child.FreeAddress() // its certificate is good for 127.0.0.1
			key, err := x509.MarshalPKCS8PrivateKey(gateway.Issuer.TLS.Certificates[0].PrivateKey)
			w.must(err)
			server := w.redisAt(program, child.FreeAddress(), "--save", "", "--tls-port", child.Port(secure), "--tls-auth-clients", "no", "--tls-cert-file", gateway.CAFile,
				"--tls-key-file", w.write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))))
			// This user can touch no key outside the prefix, and at first may not run INFO.
			w.must(server.client.Do(t.Context(), "acl", "setuser", "cache", "on", ">p@ss", "~metricache:*", "+@read", "+@write", "+@connection", "-@dangerous").Err())
			s := w.serve("--redis-url=rediss://cache:p%40ss@"+secure+"/2", "--redis-ca-file="+gateway.CAFile, redisOnly)
			s.ask(miss, commits(1, 5, rig.Period, rig.Peer))
			w.eventually("it declines to write blindly", func() bool { return s.count("metricache_dropped_writes_total", "no_info") == 10 })
			w.must(server.client.Do(t.Context(), "acl", "setuser", "cache", "+info").Err())
			s.awaitHit(commits(1, 5, rig.Period, rig.Peer))
			if log := fmt.Sprint(server.client.Do(t.Context(), "acl", "log").Val()); strings.Contains(log, "reason:key") {
				t.Errorf("a key outside the prefix was touched: %s", log)
			}
		})
	}
}

func TestFaultFullRedisLosesNoLogin(t *testing.T) {
	const maxMemory, logins = 6 << 20, 2000
	w := newWorld(t)
	for name, arguments := range map[string][]string{
		"noeviction":   {"--maxmemory", fmt.Sprint(maxMemory), "--maxmemory-policy", "noeviction"},
		"allkeys-lru":  {"--maxmemory", fmt.Sprint(maxMemory), "--maxmemory-policy", "allkeys-lru"},
		"no maxmemory": nil,
	} {
		t.Run(name, func(t *testing.T) {
			w := w.in(t)
			shared := w.redis(arguments...)
			login := func(pipeline redis.Cmdable, n int) error {
				return pipeline.Set(t.Context(), fmt.Sprint("session:", n), strings.Repeat("x", 300), time.Hour).Err()
			}
			for n := range logins {
				w.must(login(shared.client, n))
			}
			replicas := [2]*server{w.serve(shared.flag, redisOnly, "--redis-budget=3MiB"), w.serve(shared.flag, redisOnly, "--redis-budget=3MiB")}
			// A fragment takes over 200 bytes of Redis, so these are more than three times maxmemory.
			const requests = 3 * maxMemory / 200 / 2000
			var running sync.WaitGroup
			for client := range 4 {
				running.Go(func() {
					for i := client; i <= requests; i += 4 {
						period := metric.Days(lastDay.AddDate(0, 0, -i), lastDay).Span()
						reply := replicas[client%2].try(rig.Request(sample.People(1, 1000), period, rig.Metric("code.commits", rig.Period), rig.Metric("code.reviews", rig.Period)))
						if err := login(shared.client, logins+i); err != nil || reply.Status != http.StatusOK {
							t.Errorf("a login got %v, and a request %d", err, reply.Status)
						}
					}
				})
			}
			running.Wait()
			reason := map[bool]string{true: `"budget"`, false: `"redis_full"`}[arguments == nil]
			if dropped := replicas[0].count("metricache_dropped_writes_total", reason); dropped == 0 || replicas[0].Stop()+replicas[1].Stop() != 0 {
				t.Errorf("%d writes were dropped as %s", dropped, reason)
			}
			if left := len(shared.client.Keys(t.Context(), "session:*").Val()); left != logins+requests+1 {
				t.Errorf("%d logins are left of %d", left, logins+requests+1)
			}
			ours, held := shared.client.Keys(t.Context(), "metricache:*").Val(), int64(0)
			for _, key := range ours {
				held += shared.client.MemoryUsage(t.Context(), key).Val()
			}
			if len(ours) < 2000 || held/int64(len(ours)) < 200 || arguments == nil && held > 3<<20 {
				t.Errorf("both replicas hold %d keys of %d bytes", len(ours), held)
			}
		})
	}
}
