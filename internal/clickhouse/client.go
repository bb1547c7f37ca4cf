// Package clickhouse talks to ClickHouse: it runs bounded statements, names their errors, and fingerprints relations.
package clickhouse

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"
	"go.opentelemetry.io/otel"
)

// Options says how to reach ClickHouse. User, Password and Database override the URL's.
type Options struct {
	URL, User, Password, Database string
	// Cluster names the servers that the URL may reach, where ClickHouse does not tell.
	Cluster      string
	Connections  int
	QueryTimeout time.Duration
	QueryMemory  int
	Log          *slog.Logger
}

// Client runs bounded statements over the native or the HTTP protocol.
type Client struct {
	pool      *pool
	clusters  *clusters
	oneThread bool
	unlogged  bool
	final     bool
	maxGroups int
}

// Open returns a Client without waiting for ClickHouse.
func Open(o Options) (*Client, error) {
	p, err := openPool(o)
	if err != nil {
		return nil, err
	}
	c := &Client{pool: p}
	c.clusters = newClusters(c.OneThread().Unlogged())
	return c, nil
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

// Final returns a Client whose queries read every table as if its parts were merged, under views and on shards too.
// For a user who may not ask for that, see NeedFinal.
func (c Client) Final() *Client {
	c.final = true
	return &c
}

// WithMaxGroups returns a Client whose queries end in ErrManyGroups past so many GROUP BY keys. Zero sets no bound.
func (c Client) WithMaxGroups(groups int) *Client {
	c.maxGroups = groups
	return &c
}

// Close cancels the statements that still run, so that none outlives us, and ends the connections.
func (c *Client) Close() error {
	c.clusters.close()
	return c.pool.close()
}

// Exec runs a statement that changes something.
func (c *Client) Exec(ctx context.Context, purpose, sql string) error {
	return c.run(ctx, purpose, writing, func(ctx context.Context, conn driver.Conn) error { return conn.Exec(ctx, sql) })
}

// Insert adds one row to a table, and returns once every reader sees it.
func (c *Client) Insert(ctx context.Context, purpose, table string, row ...any) error {
	return c.run(ctx, purpose, writing, func(ctx context.Context, conn driver.Conn) error {
		batch, err := conn.PrepareBatch(ctx, "INSERT INTO "+table)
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

// statement does its work on one of conn's connections.
type statement func(ctx context.Context, conn driver.Conn) error

// run bounds a statement by the timeout and by Close, and names its error.
func (c *Client) run(ctx context.Context, purpose string, access access, s statement) error {
	ctx, span := tracer.Start(ctx, "clickhouse "+purpose)
	defer span.End()
	err := c.pool.bounded(ctx, func(ctx context.Context) error { return c.runWithSettings(ctx, purpose, access, s) })
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case c.maxGroups > 0 && hasCode(err, tooManyRows):
		return ErrManyGroups
	}
	span.RecordError(err)
	return fmt.Errorf("query %s: %w", purpose, err)
}

// runWithSettings runs a statement under our settings. If one is refused, the user's profile
// must have changed, so it reads that again and tries once more.
func (c *Client) runWithSettings(ctx context.Context, purpose string, access access, s statement) error {
	var notBefore time.Time
	if known := c.pool.profile.Load(); known != nil && known.problem != nil { // it may have been mended
		notBefore = time.Now().Add(-profileLasts)
	}
	for {
		p, err := c.pool.profileSince(ctx, notBefore)
		if err != nil {
			return err
		}
		settings, err := c.settings(p, purpose, access)
		if err != nil {
			return err
		}
		began := time.Now()
		err = c.pool.attempt(clickhouse.Context(ctx, clickhouse.WithSettings(settings)), access, s)
		if access == writing || !isRefusedSetting(err) || !notBefore.IsZero() {
			return p.blame(err)
		}
		notBefore = began
	}
}
