package upstream

import (
	"context"
	"crypto/rand"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Signals carries word between replicas. A stamp is the time of raising, in Unix nanoseconds.
type Signals interface {
	Raise(ctx context.Context, name string) error
	Lower(ctx context.Context, name string) error
	Signals(ctx context.Context) (stamps map[string]string, err error)
}

const (
	writing  = "writing:" // and an id, for as long as that write lasts
	written  = "written"
	distrust = "distrust:" // and the scope and a metric's key
	// longestWrite is the gateway's limit. A write that has not ended by then died with its replica.
	longestWrite = time.Minute
)

// news is what this replica knows of writes to definitions and of wrong metrics, its own and others'.
type news struct {
	mu                sync.Mutex
	running, finished int
	othersWriting     bool
	othersWrote       string
	distrusted        []string // metric keys; it only grows
}

// writeStamp changes whenever a write has ended.
func (n *news) writeStamp() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return strconv.Itoa(n.finished) + "/" + n.othersWrote
}

func (n *news) writeUnderWay() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.running > 0 || n.othersWriting
}

func (n *news) distrustedKeys() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clip(n.distrusted)
}

// Writing says that a write to the definitions is about to pass through, and
// done that it has. The write must run on the context returned: if it ended with
// its caller, nobody would know when it took effect. Without Redis, other
// replicas learn of it when their listings expire.
func (u *Upstream) Writing(ctx context.Context) (_ context.Context, done func()) {
	ctx, n, name := context.WithoutCancel(ctx), &u.news, writing+rand.Text()
	n.mu.Lock()
	n.running++
	n.mu.Unlock()
	_ = u.Signals.Raise(ctx, name)
	write, cancel := context.WithTimeout(ctx, longestWrite)
	time.AfterFunc(longestWrite, cancel) // not in done, which comes before the reply's body
	return write, func() {
		n.mu.Lock()
		n.running, n.finished = n.running-1, n.finished+1
		n.mu.Unlock()
		_ = u.Signals.Raise(ctx, written)
		_ = u.Signals.Lower(ctx, name)
	}
}

// Distrust has every replica forward a metric from now on, because the upstream
// gave a tenant other results. It does not if a custom metric may explain that.
func (u *Upstream) Distrust(ctx context.Context, tenant string, header http.Header, key, why string) (done bool) {
	if u.listings.Invalidate(tenant); !u.builtIn(ctx, tenant, header, key) {
		return false
	}
	u.Log.Error("a metric disagrees with the upstream and is forwarded from now on", "metric", key, "difference", why)
	u.news.mu.Lock()
	u.news.distrusted = append(u.news.distrusted, key)
	u.news.mu.Unlock()
	_ = u.Signals.Raise(ctx, distrust+u.Scope+":"+key)
	return true
}

// SawSignals takes note of what other replicas have said.
func (u *Upstream) SawSignals(stamps map[string]string) {
	n := &u.news
	n.mu.Lock()
	defer n.mu.Unlock()
	n.othersWriting, n.othersWrote = false, stamps[written]
	for name, stamp := range stamps {
		if raised, _ := strconv.ParseInt(stamp, 10, 64); strings.HasPrefix(name, writing) && time.Since(time.Unix(0, raised)) < longestWrite {
			n.othersWriting = true
		}
		if key, ok := strings.CutPrefix(name, distrust+u.Scope+":"); ok && !slices.Contains(n.distrusted, key) {
			n.distrusted = append(n.distrusted, key)
		}
	}
}

func (u *Upstream) readSignals(ctx context.Context) {
	if stamps, err := u.Signals.Signals(ctx); err == nil {
		u.SawSignals(stamps)
	}
}

// builtIn reports whether no custom metric can have taken the place of any of keys just now.
func (u *Upstream) builtIn(ctx context.Context, tenant string, header http.Header, keys ...string) bool {
	// In this order: a write that is over by the first line has changed the stamp that the second reads.
	if u.readSignals(ctx); u.news.writeUnderWay() {
		return false
	}
	catalog, err := u.Catalog(ctx, tenant, header)
	return err == nil && !slices.ContainsFunc(keys, func(key string) bool { return catalog.Metrics[key] == nil })
}
