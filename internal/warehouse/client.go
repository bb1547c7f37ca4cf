package warehouse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"
	"go.opentelemetry.io/otel"

	"github.com/metricache/metricache/internal/metric"
)

// ClickHouse's error codes.
const (
	unknownIdentifier  = 47
	unknownTable       = 60
	unknownDatabase    = 81
	tooManyRows        = 158
	timeoutExceeded    = 159
	readOnly           = 164
	memoryExceeded     = 241
	unsupported        = 344
	thrownOnPurpose    = 395
	settingConstrained = 452
)

// ClientOptions says how to reach ClickHouse. User, Password and Database override the URL's.
type ClientOptions struct {
	URL, User, Password, Database string
	Connections                   int
	QueryTimeout                  time.Duration
	QueryMemory                   int
	Log                           *slog.Logger
}

// Client runs bounded queries over the native or the HTTP protocol.
type Client struct {
	ClientOptions
	*pool
	oneThread bool
	maxGroups int
}

// errManyGroups says that a query passed its bound on groups, or could not be given it.
var errManyGroups = errors.New("a query has too many groups")

type pool struct {
	conn driver.Conn
	// fixedSettings is set once the user turns out not to be allowed to change any.
	fixedSettings atomic.Bool
	open          context.Context
	close         context.CancelFunc
	running       sync.RWMutex // read-locked by each query
}

// OneThread returns a Client on the same connections whose queries take one
// thread each. That is quicker for tiny ones, and gentler for background work.
func (c Client) OneThread() *Client {
	c.oneThread = true
	return &c
}

var errBadURL = errors.New("not a ClickHouse URL; write clickhouse://, http:// or https://[user:password@]host:port/database, " +
	"with special characters in the password percent-encoded")

// Open returns a Client without waiting for ClickHouse. Its User and Database are the ones in force.
func Open(o ClientOptions) (*Client, error) {
	u, err := url.Parse(o.URL)
	if err != nil || u.Scheme != "clickhouse" && u.Scheme != "tcp" && u.Scheme != "http" && u.Scheme != "https" {
		return nil, errBadURL
	}
	if query := u.Query(); u.Scheme == "https" {
		query.Set("secure", "true")
		u.RawQuery = query.Encode()
	}
	options, err := clickhouse.ParseDSN(u.String())
	if err != nil {
		return nil, errBadURL
	}
	o.User, o.Database = cmp.Or(o.User, options.Auth.Username, "default"), cmp.Or(o.Database, options.Auth.Database, "default")
	options.Auth = clickhouse.Auth{Database: o.Database, Username: o.User, Password: cmp.Or(o.Password, options.Auth.Password)}
	options.MaxOpenConns, options.MaxIdleConns = o.Connections, o.Connections
	// Dialling a frozen server ignores the context, so only this ends it.
	options.DialTimeout = cmp.Or(options.DialTimeout, 2*time.Second)
	conn, err := clickhouse.Open(options)
	if err != nil {
		return nil, err
	}
	p := &pool{conn: conn}
	p.open, p.close = context.WithCancel(context.Background())
	return &Client{ClientOptions: o, pool: p}, nil
}

// Close cancels the queries that still run, so that none outlives us, and ends the connections.
func (c *Client) Close() error {
	c.close()
	c.running.Lock()
	defer c.running.Unlock()
	return c.conn.Close()
}

// withMaxGroups returns a client whose queries end in errManyGroups past so many GROUP BY keys. Zero sets no bound.
func (c Client) withMaxGroups(n int) *Client {
	c.maxGroups = n
	return &c
}

// Query runs sql with server-side parameters and calls row for each row.
// purpose goes into the query's log_comment.
func (c *Client) Query(ctx context.Context, purpose, sql string, params []driver.NamedValue, row func(driver.Rows) error) error {
	return c.run(ctx, purpose, true, params, func(ctx context.Context, args []any) error {
		rows, err := c.conn.Query(ctx, sql, args...)
		if err != nil {
			return err
		}
		for err == nil && rows.Next() {
			err = row(rows)
		}
		return cmp.Or(err, rows.Err(), rows.Close())
	})
}

// Texts runs a query of one String column and returns its values.
func (c *Client) Texts(ctx context.Context, purpose, sql string, params ...driver.NamedValue) (texts []string, err error) {
	err = c.Query(ctx, purpose, sql, params, func(row driver.Rows) error {
		texts = append(texts, "")
		return row.Scan(&texts[len(texts)-1])
	})
	return texts, err
}

// Exec runs a statement that changes something.
func (c *Client) Exec(ctx context.Context, purpose, sql string) error {
	return c.run(ctx, purpose, false, nil, func(ctx context.Context, _ []any) error { return c.conn.Exec(ctx, sql) })
}

// Insert adds one row to a table, and returns once every reader sees it.
func (c *Client) Insert(ctx context.Context, purpose, table string, row ...any) error {
	return c.run(ctx, purpose, false, nil, func(ctx context.Context, _ []any) error {
		batch, err := c.conn.PrepareBatch(ctx, "INSERT INTO "+table)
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

var tracer = otel.Tracer("metricache/warehouse")

func (c *Client) run(parent context.Context, purpose string, reads bool, params []driver.NamedValue, statement func(context.Context, []any) error) error {
	parent, span := tracer.Start(parent, "clickhouse "+purpose)
	defer span.End()
	tooSlow := &metric.LimitError{Limit: fmt.Sprintf("a query ran past the limit of %s (--query-timeout)", c.QueryTimeout)}
	parent, stop := context.WithTimeoutCause(parent, c.QueryTimeout, tooSlow)
	defer stop()
	// The driver turns a deadline into a setting, which a readonly=1 user may not send. So it sees only the cancellation.
	ctx, cancel := context.WithCancel(context.WithoutCancel(parent))
	defer cancel()
	defer context.AfterFunc(parent, cancel)()
	defer context.AfterFunc(c.open, cancel)()
	c.running.RLock()
	defer c.running.RUnlock()

	args := make([]any, len(params))
	for i, param := range params {
		args[i] = param
	}
	plain := c.fixedSettings.Load()
	var err error
	if !plain {
		err = statement(clickhouse.Context(ctx, clickhouse.WithSettings(c.settings(purpose, reads))), args)
		plain = reads && (code(err) == readOnly || code(err) == settingConstrained)
	}
	if c.maxGroups > 0 && (plain || code(err) == tooManyRows) {
		return errManyGroups
	}
	if plain {
		if err = statement(ctx, args); err == nil && !c.fixedSettings.Swap(true) {
			c.Log.Warn("the ClickHouse user may not change settings, so queries carry no log_comment and no memory limit")
		}
	}
	switch {
	case err == nil:
		return nil
	case parent.Err() != nil:
		return context.Cause(parent)
	case code(err) == timeoutExceeded:
		return tooSlow
	case code(err) == memoryExceeded:
		return errors.Join(&metric.LimitError{Limit: "a query ran past its memory limit (--query-memory)"}, err)
	}
	span.RecordError(err)
	return fmt.Errorf("query %s: %w", purpose, err)
}

func (c *Client) settings(purpose string, reads bool) clickhouse.Settings {
	settings := clickhouse.Settings{
		"log_comment":        "metricache " + purpose,
		"max_execution_time": int(math.Ceil(c.QueryTimeout.Seconds())),
		"max_memory_usage":   c.QueryMemory,
		"use_query_cache":    0,

		// A user's profile may have its limits cut a result short, which would pass for a whole one.
		"read_overflow_mode":     "throw",
		"group_by_overflow_mode": "throw",
		"sort_overflow_mode":     "throw",
		"set_overflow_mode":      "throw",
		"result_overflow_mode":   "throw",
		"timeout_overflow_mode":  "throw",
	}
	if c.oneThread {
		settings["max_threads"] = 1
	}
	if c.maxGroups > 0 {
		settings["max_rows_to_group_by"] = c.maxGroups
	}
	if reads { // over HTTP, only these two make a closed connection end the query
		settings["readonly"], settings["cancel_http_readonly_queries_on_client_close"] = 2, 1
	} else {
		settings["async_insert"] = 0
	}
	return settings
}

// code returns ClickHouse's code for err, or 0.
func code(err error) int32 {
	if exception, ok := errors.AsType[*clickhouse.Exception](err); ok {
		return exception.Code
	}
	return 0
}

// IsMissing reports whether err says that a table or its database does not exist.
func IsMissing(err error) bool { return code(err) == unknownTable || code(err) == unknownDatabase }

// IsUnsupported reports whether ClickHouse cannot do a thing to a table in its present state.
func IsUnsupported(err error) bool { return code(err) == unsupported }
