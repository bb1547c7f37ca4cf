package auth

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/metricache/metricache/internal/metric"
)

// Visibility says whom a caller may see.
type Visibility interface {
	// Check returns nil only if the caller may see every id.
	Check(ctx context.Context, question Question) error
}

// Question asks whether the sender of a request may see some people.
type Question struct {
	Header http.Header // the sender's credentials
	IDs    []string    // none stands for everyone
	// Arrived is when the request did. Only a check that began later may answer it.
	Arrived time.Time
}

// Everyone lets a tenant's users all see each other.
type Everyone struct{}

// Check implements Visibility.
func (Everyone) Check(context.Context, Question) error { return nil }

// checkKept is how long a finished check is kept for requests that arrived before it and are still on their way to it.
const checkKept = 2 * time.Second

// Identity asks the identity service, which takes only so many requests a second.
//
// Requests with the same credentials share one check of all their people. No request is ever answered
// by a check that began before it arrived, so a revoked grant bites on the next request.
type Identity struct {
	client identityClient
	pace   pace

	mu      sync.Mutex
	callers map[credentials]*checks
	swept   time.Time
}

// credentials is all of a request that the service's answer can depend on.
type credentials struct{ authorization, tenant string }

// checks is one caller's: the latest that has begun, and those that are still gathering people.
type checks struct {
	latest   *check
	waiting  []*check
	requests int // that the waiting checks answer
	running  bool
}

type check struct {
	header http.Header
	ids    map[string]bool
	began  time.Time

	done    chan struct{}
	visible map[string]bool
	err     error
}

// NewIdentity returns an Identity for the service at url. client must bound the time of a request.
func NewIdentity(client *http.Client, url string) *Identity {
	return &Identity{client: identityClient{client, IdentityEndpoint(url)}, callers: map[credentials]*checks{}}
}

// Check implements Visibility.
func (i *Identity) Check(ctx context.Context, question Question) error {
	if len(question.IDs) == 0 { // the service can vouch only for people who are named
		return fmt.Errorf("%w: only a service may ask for everyone", ErrNotVisible)
	}
	c := i.join(question)
	select {
	case <-c.done:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if c.err != nil {
		return c.err
	}
	if !containsAll(c.visible, question.IDs) {
		return ErrNotVisible
	}
	return nil
}

func containsAll(set map[string]bool, ids []string) bool {
	return !slices.ContainsFunc(ids, func(id string) bool { return !set[id] })
}

// join returns the check that answers a question.
func (i *Identity) join(question Question) *check {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.sweep()
	key := credentials{question.Header.Get("Authorization"), question.Header.Get(TenantHeader)}
	caller := i.callers[key]
	if caller == nil {
		caller = &checks{}
		i.callers[key] = caller
	}
	if c := caller.latest; c != nil && c.began.After(question.Arrived) && containsAll(c.ids, question.IDs) {
		return c
	}
	at := slices.IndexFunc(caller.waiting, func(c *check) bool { return c.hasRoomFor(question.IDs) })
	if at < 0 {
		at = len(caller.waiting)
		caller.waiting = append(caller.waiting, &check{header: question.Header, ids: map[string]bool{}, done: make(chan struct{})})
	}
	c := caller.waiting[at]
	for _, id := range question.IDs {
		c.ids[id] = true
	}
	caller.requests++
	if !caller.running {
		caller.running = true
		go i.run(caller)
	}
	return c
}

func (c *check) hasRoomFor(ids []string) bool {
	size := len(c.ids)
	for _, id := range ids {
		if !c.ids[id] {
			size++
		}
	}
	return size <= metric.MaxEntities
}

// sweep forgets the callers who have been idle for a while. The caller holds mu.
func (i *Identity) sweep() {
	if time.Since(i.swept) < checkKept {
		return
	}
	i.swept = time.Now()
	maps.DeleteFunc(i.callers, func(_ credentials, caller *checks) bool {
		return !caller.running && time.Since(caller.latest.began) > checkKept
	})
}

// run makes a caller's checks until none is waiting.
func (i *Identity) run(caller *checks) {
	for {
		i.mu.Lock()
		requests := caller.requests
		i.mu.Unlock()
		time.Sleep(i.pace.gatherTime(time.Now(), requests))

		i.mu.Lock()
		caller.requests = 0
		beginning := caller.waiting
		caller.waiting = nil
		for _, c := range beginning {
			c.began = time.Now()
			caller.latest = c
		}
		i.mu.Unlock()

		var asking sync.WaitGroup
		for _, c := range beginning {
			asking.Go(func() { i.ask(c) })
		}
		asking.Wait()

		i.mu.Lock()
		more := len(caller.waiting) > 0
		caller.running = more
		i.mu.Unlock()
		if !more {
			return
		}
	}
}

// retryPauses are the waits after each 429, which comes with no usable Retry-After.
var retryPauses = []time.Duration{25 * time.Millisecond, 75 * time.Millisecond, 200 * time.Millisecond, 400 * time.Millisecond}

func (i *Identity) ask(c *check) {
	defer close(c.done)
	ids := slices.Collect(maps.Keys(c.ids))
	for attempt := 0; ; attempt++ {
		c.visible, c.err = i.client.visible(context.Background(), c.header, ids)
		throttled := errors.Is(c.err, ErrThrottled)
		i.pace.note(time.Now(), throttled)
		if !throttled || attempt == len(retryPauses) {
			return
		}
		time.Sleep(retryPauses[attempt]/2 + rand.N(retryPauses[attempt])) // so that the retries do not come together
	}
}
