// Package clickhouse talks to ClickHouse: it runs bounded statements, names their errors, and fingerprints relations.
package clickhouse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"
	"go.opentelemetry.io/otel"
)

// Options says how to reach ClickHouse. User, Password and Database override the URL's.
type Options struct {
	URL, User, Password, Database string
	Connections                   int
	QueryTimeout                  time.Duration
	QueryMemory                   int
	Log                           *slog.Logger
}

// Param is a server-side parameter, and Row the current row of a result.
type (
	Param = driver.NamedValue
	Row   = driver.Rows
)

// Client runs bounded statements over the native or the HTTP protocol.
type Client struct {
	pool      *pool
	oneThread bool
	unlogged  bool
	maxGroups int
}

// pool is what the clients of one Open share.
type pool struct {
	options Options
	conn    driver.Conn
	// fixedSettings is set once the user turns out not to be allowed to change any.
	fixedSettings atomic.Bool
	open          context.Context
	close         context.CancelFunc
	running       sync.RWMutex // read-locked by each statement
}

var errBadURL = errors.New("not a ClickHouse URL; write clickhouse://, http:// or " +
	"https://[user:password@]host:port/database, with special characters in the password percent-encoded")

// Open returns a Client without waiting for ClickHouse.
func Open(o Options) (*Client, error) {
	options, err := parseURL(o.URL)
	if err != nil {
		return nil, err
	}
	o.User = cmp.Or(o.User, options.Auth.Username, "default")
	o.Password = cmp.Or(o.Password, options.Auth.Password)
	o.Database = cmp.Or(o.Database, options.Auth.Database, "default")
	options.Auth = clickhouse.Auth{Database: o.Database, Username: o.User, Password: o.Password}
	options.MaxOpenConns = o.Connections
	options.MaxIdleConns = o.Connections
	// Dialling a frozen server ignores the context, so only this ends it.
	options.DialTimeout = cmp.Or(options.DialTimeout, 2*time.Second)
	conn, err := clickhouse.Open(options)
	if err != nil {
		return nil, err
	}
	p := &pool{options: o, conn: conn}
	p.open, p.close = context.WithCancel(context.Background())
	return &Client{pool: p}, nil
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

// User is the one in force.
func (c *Client) User() string { return c.pool.options.User }

// Database is the one in force.
func (c *Client) Database() string { return c.pool.options.Database }

// OneThread returns a Client on the same connections whose queries take one
// thread each. That is quicker for tiny ones, and gentler for background work.
func (c Client) OneThread() *Client {
	c.oneThread = true
	return &c
}

// Unlogged returns a Client whose queries stay out of the query log. It is for those that every request brings about.
func (c Client) Unlogged() *Client {
	c.unlogged = true
	return &c
}

// WithMaxGroups returns a Client whose queries end in ErrManyGroups past so many GROUP BY keys. Zero sets no bound.
func (c Client) WithMaxGroups(groups int) *Client {
	c.maxGroups = groups
	return &c
}

// Close cancels the statements that still run, so that none outlives us, and ends the connections.
func (c *Client) Close() error {
	c.pool.close()
	c.pool.running.Lock()
	defer c.pool.running.Unlock()
	return c.pool.conn.Close()
}

// Query runs sql and calls each for every row. purpose goes into the query's log_comment.
func (c *Client) Query(ctx context.Context, purpose, sql string, params []Param, each func(Row) error) error {
	args := make([]any, len(params))
	for i, param := range params {
		args[i] = param
	}
	return c.run(ctx, purpose, reading, func(ctx context.Context) error {
		rows, err := c.pool.conn.Query(ctx, sql, args...)
		if err != nil {
			return err
		}
		for err == nil && rows.Next() {
			err = each(rows)
		}
		return cmp.Or(err, rows.Err(), rows.Close())
	})
}

// Texts runs a query of one String column and returns its values.
func (c *Client) Texts(ctx context.Context, purpose, sql string, params ...Param) ([]string, error) {
	var texts []string
	err := c.Query(ctx, purpose, sql, params, func(row Row) error {
		var text string
		err := row.Scan(&text)
		texts = append(texts, text)
		return err
	})
	return texts, err
}

// Exec runs a statement that changes something.
func (c *Client) Exec(ctx context.Context, purpose, sql string) error {
	return c.run(ctx, purpose, writing, func(ctx context.Context) error { return c.pool.conn.Exec(ctx, sql) })
}

// Insert adds one row to a table, and returns once every reader sees it.
func (c *Client) Insert(ctx context.Context, purpose, table string, row ...any) error {
	return c.run(ctx, purpose, writing, func(ctx context.Context) error {
		batch, err := c.pool.conn.PrepareBatch(ctx, "INSERT INTO "+table)
		if err != nil {
			return err
		}
		defer batch.Close()
		if err := batch.Append(row...); err != nil {
			return err
		}
		return batch.Send()
	})
}

var tracer = otel.Tracer("metricache/clickhouse")

// run bounds a statement by the timeout and by Close.
func (c *Client) run(ctx context.Context, purpose string, access access, statement func(context.Context) error) error {
	ctx, span := tracer.Start(ctx, "clickhouse "+purpose)
	defer span.End()
	ctx, stop := context.WithTimeoutCause(ctx, c.pool.options.QueryTimeout, ErrTimeout)
	defer stop()
	// The driver turns a deadline into a setting, which a readonly=1 user may not send. So it sees only the cancellation.
	withoutDeadline, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()
	defer context.AfterFunc(c.pool.open, cancel)()
	c.pool.running.RLock()
	defer c.pool.running.RUnlock()

	err := c.runWithSettings(withoutDeadline, purpose, access, statement)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case hasCode(err, timeoutExceeded):
		return ErrTimeout
	case c.maxGroups > 0 && hasCode(err, tooManyRows):
		return ErrManyGroups
	}
	span.RecordError(err)
	return fmt.Errorf("query %s: %w", purpose, err)
}
