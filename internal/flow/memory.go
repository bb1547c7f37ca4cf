package flow

import (
	"context"
	"errors"
	"sync"
)

// The ways for a charge to be refused.
var (
	// ErrCrowded says that others have the memory for now.
	ErrCrowded = errors.New("other work has the memory")
	// ErrTooLarge says that there would not be enough even without them.
	ErrTooLarge = errors.New("the work needs more memory than there is")
)

// SmallBytes is the size up to which an account may draw on a part of the memory that larger ones must leave.
const SmallBytes = 256 << 10

// Use says what memory is wanted for.
type Use int

const (
	// Receiving is for a request, before it is known to be a hit or a miss.
	Receiving Use = iota
	// Loading is for what an origin sends.
	Loading
	// Replying is for a reply, until it is written.
	Replying
)

// share is how many eighths of the pool may be taken once a charge is made: by all, and by its tenant.
type share struct{ all, tenant int }

// The last eighth is for small hits alone.
var (
	largeShares = [...]share{Receiving: {6, 3}, Loading: {6, 3}, Replying: {7, 4}}
	smallShares = [...]share{Receiving: {8, 5}, Loading: {7, 4}, Replying: {8, 5}}
)

// Memory is what all work in flight may take. That is a pool, and an overdraft
// that one account has at a time, so that the largest work can still be done.
type Memory struct {
	pool, overdraft int

	mu        sync.Mutex
	pooled    int
	byTenant  map[string]int
	overdrawn *Account
	waiting   int
	freed     chan struct{} // closed, and replaced, when memory comes back while some wait
}

// NewMemory returns a Memory of so many bytes.
func NewMemory(pool, overdraft int) *Memory {
	return &Memory{pool: pool, overdraft: overdraft, byTenant: map[string]int{}, freed: make(chan struct{})}
}

// Used returns the bytes that all accounts have.
func (m *Memory) Used() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.overdrawn == nil {
		return m.pooled
	}
	return m.pooled + max(0, m.overdrawn.used-m.overdrawn.pooled)
}

// Account is the memory of one request or build. A nil Account counts nothing and refuses nothing.
type Account struct {
	memory *Memory
	tenant string

	// These are guarded by memory.mu. pooled may be above used, and is below it only in the overdraft.
	used, pooled int
	peak         int // that it has had or asked for
	holders      int
}

// Open returns an empty account. The caller must Release it.
func (m *Memory) Open(tenant string) *Account { return &Account{memory: m, tenant: tenant, holders: 1} }

// Charge counts so many more bytes, or fails at once.
func (a *Account) Charge(use Use, bytes int) error {
	if a == nil {
		return nil
	}
	a.memory.mu.Lock()
	defer a.memory.mu.Unlock()
	return a.charge(use, bytes, a.memory.waiting == 0) // those who wait for the overdraft come first
}

func (a *Account) charge(use Use, bytes int, mayOverdraw bool) error {
	m := a.memory
	total := a.used + bytes
	a.peak = max(a.peak, total)
	lacking := total - a.pooled
	small := total <= SmallBytes
	allowed := largeShares[use]
	if small {
		allowed = smallShares[use]
	}
	switch {
	case lacking <= 0:
	case a.fits(allowed, lacking):
		a.pool(lacking)
	case total > m.pool/8*largeShares[Loading].tenant+m.overdraft, m.overdrawn == a && lacking > m.overdraft:
		return ErrTooLarge
	case m.overdrawn == a, m.overdrawn == nil && mayOverdraw && !small && lacking <= m.overdraft:
		m.overdrawn = a
	default:
		return ErrCrowded
	}
	a.used = total
	return nil
}

// fits reports whether so many more bytes of the pool are within a share.
func (a *Account) fits(allowed share, bytes int) bool {
	m := a.memory
	return m.pooled+bytes <= m.pool/8*allowed.all && m.byTenant[a.tenant]+bytes <= m.pool/8*allowed.tenant
}

// pool takes bytes out of the pool, or puts them back if they are negative.
func (a *Account) pool(bytes int) {
	m := a.memory
	a.pooled += bytes
	m.pooled += bytes
	m.byTenant[a.tenant] += bytes
	if m.byTenant[a.tenant] == 0 {
		delete(m.byTenant, a.tenant)
	}
}

// Await is Charge, but waits for as long as it is crowded and ctx lasts.
func (a *Account) Await(ctx context.Context, use Use, bytes int) error {
	if a == nil {
		return nil
	}
	m := a.memory
	m.mu.Lock()
	defer m.mu.Unlock()
	for {
		err := a.charge(use, bytes, true)
		if !errors.Is(err, ErrCrowded) || ctx.Err() != nil {
			return err
		}
		freed := m.freed
		m.waiting++
		m.mu.Unlock()
		_ = Wait(ctx, freed)
		m.mu.Lock()
		m.waiting--
	}
}

// Refund takes bytes out of the count. The account may charge them again without asking anyone, until Keep.
func (a *Account) Refund(bytes int) {
	if a == nil {
		return
	}
	a.memory.mu.Lock()
	defer a.memory.mu.Unlock()
	a.used = max(0, a.used-bytes)
}

// Keep gives back all but so many bytes.
func (a *Account) Keep(bytes int) {
	if a == nil {
		return
	}
	a.memory.mu.Lock()
	defer a.memory.mu.Unlock()
	a.keep(bytes)
}

func (a *Account) keep(bytes int) {
	m := a.memory
	a.used = min(a.used, bytes)
	if a.used > a.pooled && !a.fits(largeShares[Replying], a.used-a.pooled) {
		return
	}
	a.pool(a.used - a.pooled)
	if m.overdrawn == a {
		m.overdrawn = nil
	}
	if m.waiting > 0 {
		close(m.freed)
		m.freed = make(chan struct{})
	}
}

// Outgrown returns how much to set aside for another try: a good deal more than the account has had or asked for.
func (a *Account) Outgrown() int {
	a.memory.mu.Lock()
	defer a.memory.mu.Unlock()
	return min(4*a.peak, a.memory.overdraft*7/8)
}

// Hold keeps the account open for work that may outlive its owner, until a further Release.
func (a *Account) Hold() {
	if a == nil {
		return
	}
	a.memory.mu.Lock()
	defer a.memory.mu.Unlock()
	a.holders++
}

// Release gives everything back once the last holder has called it.
func (a *Account) Release() {
	if a == nil {
		return
	}
	a.memory.mu.Lock()
	defer a.memory.mu.Unlock()
	a.holders--
	if a.holders == 0 {
		a.keep(0)
	}
}
