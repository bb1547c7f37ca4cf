package clickhouse

import (
	"context"
	"math"

	"github.com/ClickHouse/clickhouse-go/v2"
)

// access says whether a statement changes anything.
type access int

const (
	reading access = iota
	writing
)

// runWithSettings runs a statement with our settings, or without them for a user who may change none.
func (c *Client) runWithSettings(
	ctx context.Context, purpose string, access access, statement func(context.Context) error,
) error {
	if !c.pool.fixedSettings.Load() {
		err := statement(clickhouse.Context(ctx, clickhouse.WithSettings(c.settings(purpose, access))))
		settingsRefused := access == reading && hasCode(err, readOnly, settingConstrained)
		if !settingsRefused {
			return err
		}
	}
	if c.maxGroups > 0 {
		return ErrManyGroups
	}
	if err := statement(ctx); err != nil {
		return err
	}
	knownBefore := c.pool.fixedSettings.Swap(true)
	if !knownBefore {
		c.pool.options.Log.Warn("the ClickHouse user may not change settings, so queries carry no log_comment and no memory limit")
	}
	return nil
}

func (c *Client) settings(purpose string, access access) clickhouse.Settings {
	settings := clickhouse.Settings{
		"log_comment":        "metricache " + purpose,
		"max_execution_time": int(math.Ceil(c.pool.options.QueryTimeout.Seconds())),
		"max_memory_usage":   c.pool.options.QueryMemory,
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
	if c.unlogged {
		settings["log_queries"] = 0
	}
	if c.maxGroups > 0 {
		settings["max_rows_to_group_by"] = c.maxGroups
	}
	if access == writing {
		settings["async_insert"] = 0
		return settings
	}
	// Over HTTP, only these two together make a closed connection end the query.
	settings["readonly"] = 2
	settings["cancel_http_readonly_queries_on_client_close"] = 1
	return settings
}
