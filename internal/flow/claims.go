package flow

import (
	"context"
	"sync"
)

// Sharing says whether a caller relies on others' work.
type Sharing int

const (
	// Share leaves a key that is already claimed with the batch that has it.
	Share Sharing = iota
	// Alone puts every key into the caller's own batch.
	Alone
)

// Claims keeps concurrent callers from working on the same key twice. Its zero value is ready to use.
type Claims[Result any] struct {
	mu      sync.Mutex
	byKey   map[string]*Batch[Result]
	running sync.RWMutex // read-locked by each batch
}

// Batch is the work on some keys. It belongs to no caller: it runs until it is finished or nobody waits for it.
type Batch[Result any] struct {
	claims *Claims[Result]
	ctx    context.Context
	cancel context.CancelFunc
	keys   []string

	// These two are guarded by claims.mu.
	waiters   int
	published bool

	result      Result
	ready, done chan struct{}
}

// Claim says which batch works on one of a caller's keys.
type Claim[Result any] struct {
	Batch *Batch[Result]
	// Late says that the batch had its result before the caller came.
	Late bool
}

// Membership is one caller's part in the batches that it waits for.
type Membership[Result any] struct {
	// Claims has an item for each key, in order.
	Claims []Claim[Result]
	// Own is the batch of the keys that nobody else has, or nil. The caller must Publish and Finish it.
	Own *Batch[Result]

	claims  *Claims[Result]
	batches map[*Batch[Result]]bool
}

// Join finds a batch for each key. An empty key is never shared. The caller must Leave.
//
// To rule out a deadlock, a caller must start its own batch before it waits for another.
func (c *Claims[Result]) Join(ctx context.Context, keys []string, sharing Sharing) *Membership[Result] {
	m := &Membership[Result]{Claims: make([]Claim[Result], len(keys)), claims: c, batches: map[*Batch[Result]]bool{}}
	c.mu.Lock()
	for i, key := range keys {
		batch := c.byKey[key]
		if batch == nil || sharing == Alone {
			if m.Own == nil {
				m.Own = c.newBatch(ctx)
			}
			batch = m.Own
			c.list(key, batch)
		}
		m.Claims[i] = Claim[Result]{Batch: batch, Late: batch.published}
		m.batches[batch] = true
	}
	for batch := range m.batches {
		batch.waiters++
	}
	c.mu.Unlock()
	if m.Own != nil {
		c.running.RLock()
	}
	return m
}

func (c *Claims[Result]) newBatch(ctx context.Context) *Batch[Result] {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	return &Batch[Result]{claims: c, ctx: ctx, cancel: cancel, ready: make(chan struct{}), done: make(chan struct{})}
}

func (c *Claims[Result]) list(key string, batch *Batch[Result]) {
	if key == "" || c.byKey[key] != nil {
		return
	}
	if c.byKey == nil {
		c.byKey = map[string]*Batch[Result]{}
	}
	c.byKey[key] = batch
	batch.keys = append(batch.keys, key)
}

func (c *Claims[Result]) unlist(batch *Batch[Result]) {
	for _, key := range batch.keys {
		delete(c.byKey, key)
	}
	batch.keys = nil
}

// Has reports whether some batch works on key.
func (c *Claims[Result]) Has(key string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.byKey[key] != nil
}

// Drain waits until no batch runs, or ctx ends.
func (c *Claims[Result]) Drain(ctx context.Context) error {
	drained := make(chan struct{})
	go func() {
		c.running.Lock()
		defer c.running.Unlock()
		close(drained)
	}()
	return Wait(ctx, drained)
}

// OnlyOwn reports whether the caller relies on no batch but its own.
func (m *Membership[Result]) OnlyOwn() bool { return m.Own != nil && len(m.batches) == 1 }

// Leave cancels each batch that has neither a result nor another caller who waits for it.
func (m *Membership[Result]) Leave() {
	m.claims.mu.Lock()
	defer m.claims.mu.Unlock()
	for batch := range m.batches {
		batch.waiters--
		if batch.waiters == 0 && !batch.published {
			m.claims.unlist(batch) // under the same lock, so that nobody joins a cancelled batch
			batch.cancel()
		}
	}
}

// Context is the one to do the batch's work in.
func (b *Batch[Result]) Context() context.Context { return b.ctx }

// Publish hands out the result. From here on the batch is not cancelled.
func (b *Batch[Result]) Publish(result Result) {
	b.claims.mu.Lock()
	defer b.claims.mu.Unlock()
	b.result = result
	b.published = true
	close(b.ready)
}

// Finish frees the batch's keys. It must follow Publish.
func (b *Batch[Result]) Finish() {
	b.claims.mu.Lock()
	b.claims.unlist(b)
	b.claims.mu.Unlock()
	b.cancel()
	close(b.done)
	b.claims.running.RUnlock()
}

// WaitPublished returns the result as soon as there is one.
func (b *Batch[Result]) WaitPublished(ctx context.Context) (Result, error) {
	return b.wait(ctx, b.ready)
}

// WaitFinished returns the result once the batch is finished.
func (b *Batch[Result]) WaitFinished(ctx context.Context) (Result, error) { return b.wait(ctx, b.done) }

func (b *Batch[Result]) wait(ctx context.Context, event <-chan struct{}) (Result, error) {
	if err := Wait(ctx, event); err != nil {
		var none Result
		return none, err
	}
	return b.result, nil
}
