package clickhouse

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"
)

// pool is the connections to one address.
type pool struct {
	options Options
	dialing *clickhouse.Options
	conn    atomic.Pointer[driver.Conn]

	open    context.Context
	stop    context.CancelFunc
	running sync.RWMutex // read-locked by each statement

	profile        atomic.Pointer[profile]
	readingProfile chan struct{} // holds a token while that is read
}

var errBadURL = errors.New("not a ClickHouse URL; write clickhouse://, http:// or " +
	"https://[user:password@]host:port/database, with special characters in the password percent-encoded")

func openPool(o Options) (*pool, error) {
	dialing, err := parseURL(o.URL)
	if err != nil {
		return nil, err
	}
	o.User = cmp.Or(o.User, dialing.Auth.Username, "default")
	o.Password = cmp.Or(o.Password, dialing.Auth.Password)
	o.Database = cmp.Or(o.Database, dialing.Auth.Database, "default")
	dialing.Auth = clickhouse.Auth{Database: o.Database, Username: o.User, Password: o.Password}
	dialing.MaxOpenConns = o.Connections
	dialing.MaxIdleConns = o.Connections
	// Dialling a frozen server ignores the context, so only this ends it.
	dialing.DialTimeout = cmp.Or(dialing.DialTimeout, 2*time.Second)
	return newPool(o, dialing)
}

// parseURL keeps the parsers' errors to itself, since they can quote the password.
func parseURL(text string) (*clickhouse.Options, error) {
	u, err := url.Parse(text)
	if err != nil || !slices.Contains([]string{"clickhouse", "tcp", "http", "https"}, u.Scheme) {
		return nil, errBadURL
	}
	if u.Scheme == "https" {
		query := u.Query()
		query.Set("secure", "true")
		u.RawQuery = query.Encode()
	}
	options, err := clickhouse.ParseDSN(u.String())
	if err != nil {
		return nil, errBadURL
	}
	return options, nil
}

func newPool(o Options, dialing *clickhouse.Options) (*pool, error) {
	settings := clickhouse.Settings{}
	maps.Copy(settings, dialing.Settings)
	maps.Copy(settings, unshaped)
	dialing.Settings = settings
	conn, err := clickhouse.Open(dialing)
	if err != nil {
		return nil, err
	}
	p := &pool{options: o, dialing: dialing, readingProfile: make(chan struct{}, 1)}
	p.conn.Store(&conn)
	p.open, p.stop = context.WithCancel(context.Background())
	return p, nil
}

func (p *pool) overHTTP() bool { return p.dialing.Protocol == clickhouse.HTTP }

func (p *pool) close() error {
	p.stop()
	p.running.Lock()
	defer p.running.Unlock()
	return (*p.conn.Load()).Close()
}

// bounded calls work with a context that ends with ctx, after the timeout, or when the pool is closed.
func (p *pool) bounded(ctx context.Context, work func(context.Context) error) error {
	ctx, stop := context.WithTimeoutCause(ctx, p.options.QueryTimeout, ErrTimeout)
	defer stop()
	// The driver turns a deadline into a setting, which a readonly=1 user may not send. So it sees only the cancellation.
	withoutDeadline, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()
	defer context.AfterFunc(p.open, cancel)()
	p.running.RLock()
	defer p.running.RUnlock()

	err := work(withoutDeadline)
	switch {
	case err != nil && ctx.Err() != nil:
		return context.Cause(ctx)
	case hasCode(err, timeoutExceeded):
		return errors.Join(ErrTimeout, err)
	default:
		return err
	}
}

// attempt runs a statement. A reading whose connection turns out to be dead is made once more, on a new one.
func (p *pool) attempt(ctx context.Context, access access, s statement) error {
	conn := p.conn.Load()
	err := s(ctx, *conn)
	if !isDeadConnection(err) || ctx.Err() != nil {
		return err
	}
	p.replace(conn)
	if access == writing || errors.Is(err, errPartlyRead) {
		return err
	}
	return s(ctx, *p.conn.Load())
}

// replace drops all idle connections, since what has ended one has usually ended the others. Those in use finish their work.
func (p *pool) replace(old *driver.Conn) {
	fresh, err := clickhouse.Open(p.dialing)
	if err != nil {
		return
	}
	unused := old
	if !p.conn.CompareAndSwap(old, &fresh) {
		unused = &fresh
	}
	_ = (*unused).Close()
}
