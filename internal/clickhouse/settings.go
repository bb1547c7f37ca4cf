package clickhouse

import (
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"

	"github.com/ClickHouse/clickhouse-go/v2"
)

// harmfulSettings are known to change the results of our SQL unless they have their default. Every reading pins
// them, and none is made if one cannot be. A changed setting that is not listed here is put back where it can be.
var harmfulSettings = []string{
	// These cut a result short, or add rows to it.
	"limit", "offset", "extremes", "additional_result_filter", "additional_table_filters", "partial_result_on_first_cancel",
	"read_overflow_mode", "read_overflow_mode_leaf", "group_by_overflow_mode", "sort_overflow_mode", "set_overflow_mode",
	"join_overflow_mode", "distinct_overflow_mode", "transfer_overflow_mode", "result_overflow_mode",
	"timeout_overflow_mode", "timeout_overflow_mode_leaf",
	// These change what a statement means.
	"dialect", "enable_analyzer", "prefer_column_name_to_alias", "enable_global_with_statement", "transform_null_in",
	"group_by_use_nulls", "force_grouping_standard_compatibility", "aggregate_functions_null_for_empty", "session_timezone",
	"empty_result_for_aggregation_by_empty_set",
	// These change which rows it reads.
	"use_query_cache", "apply_deleted_mask", "apply_patch_parts", "do_not_merge_across_partitions_select_final",
	"skip_unavailable_shards", "distributed_group_by_no_merge", "optimize_skip_unused_shards",
	"enable_parallel_replicas", "parallel_replicas_count",
}

// ourSettings are the others that Client.settings may send.
var ourSettings = []string{
	"log_comment", "log_queries", "max_execution_time", "max_memory_usage", "max_threads", "max_rows_to_group_by",
	"final", "use_query_condition_cache", "async_insert", "readonly", "cancel_http_readonly_queries_on_client_close",
}

var (
	limitName = regexp.MustCompile(`^(max|min)_`)
	// parserLimits guard no resource, and our statements are sized for their defaults.
	parserLimits = regexp.MustCompile(`^max_(query_size|(expanded_)?ast_.*|parser_.*|subquery_depth)$`)
	// operatorsName matches what says how a statement is run, logged or permitted, and not what it returns.
	operatorsName = regexp.MustCompile(`^(max|min|allow|log|send|http|network|os|memory|cloud|s3|remote|database|default|load)_|` +
		`timeout|cache|insert|profil|priority|workload|_sync$|_ddl_|_out_of_order_|requires_alias$|` +
		`^(join_algorithm|distributed_product_mode|union_default_mode|select_sequential_consistency|apply_mutations_on_fly)$`)
)

// isOperators reports whether a changed setting is left as it is.
func isOperators(name string) bool {
	return slices.Contains(ourSettings, name) || operatorsName.MatchString(name) && !parserLimits.MatchString(name)
}

// access says whether a statement changes anything.
type access int

const (
	reading access = iota
	writing
)

// settings returns those of one statement. Beside the pins, each is left out or clamped if the profile demands it.
func (c *Client) settings(p *profile, purpose string, access access) (clickhouse.Settings, error) {
	if p.problem != nil {
		return nil, p.problem
	}
	settings := maps.Clone(p.pins)
	set := func(name, value string) {
		if s, known := p.settings[name]; known && s.allows(value) {
			settings[name] = value
		}
	}
	setNumber := func(name string, value int) { set(name, strconv.Itoa(p.settings[name].clamp(value))) }

	set("log_comment", "metricache "+purpose)
	setNumber("max_execution_time", int(math.Ceil(c.pool.options.QueryTimeout.Seconds())))
	setNumber("max_memory_usage", c.pool.options.QueryMemory)
	set("use_query_condition_cache", "0") // it has had wrong results, whose fixes did not reach every release
	if c.oneThread {
		setNumber("max_threads", 1)
	}
	if c.unlogged {
		set("log_queries", "0")
	}
	if c.final {
		set("final", "1")
	}
	if c.maxGroups > 0 {
		setNumber("max_rows_to_group_by", c.maxGroups)
		if settings["max_rows_to_group_by"] == nil {
			return nil, ErrManyGroups
		}
	}
	if access == writing {
		set("async_insert", "0")
		return settings, nil
	}
	// Over HTTP, only these two together make a closed connection end the query.
	set("readonly", "2")
	set("cancel_http_readonly_queries_on_client_close", "1")
	return settings, nil
}
