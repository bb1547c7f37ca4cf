package test

import (
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/metricache/metricache/internal/dev/embedded"
	"github.com/metricache/metricache/internal/dev/rig"
)

// profile is a user's settings as XML.
type profile struct {
	settings string
	// refusedFor names the setting that our error must name. If it is empty, every reply must be right.
	refusedFor string
}

func setTo(name, value string) string { return fmt.Sprintf("<%[1]s>%[2]s</%[1]s>", name, value) }

func constrained(name, constraint string) string {
	return setTo("constraints", setTo(name, constraint))
}

// awkwardProfiles has one for each user, by name.
var awkwardProfiles = map[string]profile{
	"limit":           {settings: setTo("limit", "3")},
	"offset":          {settings: setTo("offset", "2")},
	"extremes":        {settings: setTo("extremes", "1")},
	"result_filter":   {settings: setTo("additional_result_filter", "0")},
	"table_filters":   {settings: setTo("additional_table_filters", "{'system.parts':'rows > 500', 'code_observations':'value > 3', 'git_metric_observations':'value > 3'}")},
	"use_nulls":       {settings: setTo("group_by_use_nulls", "1") + setTo("join_use_nulls", "1") + setTo("cast_keep_nullable", "1")},
	"null_for_empty":  {settings: setTo("aggregate_functions_null_for_empty", "1") + setTo("empty_result_for_aggregation_by_empty_set", "1")},
	"old_grouping":    {settings: setTo("force_grouping_standard_compatibility", "0")},
	"compatibility":   {settings: setTo("compatibility", "22.3")},
	"old_analyzer":    {settings: setTo("enable_analyzer", "0")},
	"columns_first":   {settings: setTo("prefer_column_name_to_alias", "1") + setTo("enable_global_with_statement", "0")},
	"null_in":         {settings: setTo("transform_null_in", "1") + setTo("short_circuit_function_evaluation", "disable")},
	"time_zone":       {settings: setTo("session_timezone", "Pacific/Auckland") + setTo("enable_extended_results_for_datetime_functions", "1")},
	"query_cache":     {settings: setTo("use_query_cache", "1")},
	"small_parser":    {settings: setTo("max_query_size", "2500") + setTo("max_expanded_ast_elements", "500")},
	"forced_keys":     {settings: setTo("force_primary_key", "1") + setTo("force_index_by_date", "1")},
	"odd_formats":     {settings: setTo("output_format_native_encode_types_in_binary_format", "0") + setTo("low_cardinality_allow_in_native_format", "0")},
	"memory_ceiling":  {settings: setTo("limit", "3") + setTo("max_memory_usage", "900000000") + constrained("max_memory_usage", setTo("max", "1000000000"))},
	"time_ceiling":    {settings: setTo("extremes", "1") + setTo("max_execution_time", "20") + constrained("max_execution_time", setTo("max", "20"))},
	"fixed_threads":   {settings: setTo("group_by_use_nulls", "1") + setTo("max_threads", "2") + constrained("max_threads", "<readonly/>")},
	"read_only":       {settings: setTo("readonly", "1") + setTo("optimize_move_to_prewhere", "0")},
	"read_only_2":     {settings: setTo("readonly", "2") + setTo("limit", "3")},
	"fixed_limit":     {setTo("readonly", "1") + setTo("limit", "3"), "limit"},
	"fixed_offset":    {setTo("offset", "1") + constrained("offset", "<readonly/>"), "offset"},
	"fixed_use_nulls": {setTo("group_by_use_nulls", "1") + constrained("group_by_use_nulls", "<readonly/>"), "group_by_use_nulls"},
	"fixed_break":     {setTo("readonly", "1") + setTo("max_rows_to_group_by", "5") + setTo("group_by_overflow_mode", "any"), "group_by_overflow_mode"},
	"few_leaf_rows":   {setTo("max_rows_to_read_leaf", "2500") + setTo("read_overflow_mode_leaf", "break"), "max_rows_to_read_leaf"},
	"few_result_rows": {setTo("max_result_rows", "9") + setTo("result_overflow_mode", "break"), "max_result_rows"},
}

// usersWithProfiles returns a users.xml with the default user and one for each awkward profile.
func usersWithProfiles() string {
	profiles := "<default/>"
	users := setTo("default", "<password/><profile>default</profile>")
	for name, p := range awkwardProfiles {
		profiles += setTo(name, p.settings)
		users += setTo(name, "<password/>"+setTo("profile", name))
	}
	return setTo("clickhouse", setTo("profiles", profiles)+setTo("users", users))
}

func TestNoProfileChangesAResult(t *testing.T) {
	w := worldsOn(t, 30, startClickHouse(t, embedded.Setup{Users: usersWithProfiles()}))[0]
	want := w.serve().repliesTo(everyView())
	urls := []string{"clickhouse://" + w.own.Native, "http://" + w.own.HTTP}
	for i, name := range slices.Sorted(maps.Keys(awkwardProfiles)) {
		t.Run(name, func(t *testing.T) {
			s := w.in(t).serve("--redis-url=memory", "--clickhouse-user="+name, "--clickhouse-url="+urls[i%2]+"/"+w.database)
			if setting := awkwardProfiles[name].refusedFor; setting != "" {
				s.expect(http.StatusInternalServerError, everyView()[0], setting)
			} else {
				s.answersEveryView(want)
			}
		})
	}

	t.Run("a limit does not hide a write from the upstream's cache", func(t *testing.T) {
		w := w.in(t)
		s, _ := w.sidecar("--clickhouse-user=limit")
		s.awaitHit(commits(1, 1, rig.Period))
		w.sql(insertCommits("code_observations", 1, "2026-09-10", 7))
		s.correct(commits(1, 1, rig.Period))
	})
	t.Run("a setting that we cannot override stops caching, and is named", func(t *testing.T) {
		w := w.in(t)
		s, _ := w.sidecar("--clickhouse-user=fixed_limit")
		w.neverCached(s, "code_observations", "fixes limit")
		if output, passed := w.doctor("--clickhouse-user=fixed_limit"); passed || !strings.Contains(output, "fixes limit") {
			t.Errorf("doctor said: %s", output)
		}
	})
	t.Run("only what is refused is clamped", func(t *testing.T) {
		sent := w.sql("SYSTEM FLUSH LOGS", "SELECT DISTINCT Settings['max_memory_usage'], Settings['max_execution_time'], "+
			"Settings['use_query_condition_cache'] FROM system.query_log WHERE user = 'memory_ceiling' AND log_comment = 'metricache code_observations'")
		if !regexp.MustCompile(`^1000000000\t30\t0$`).MatchString(sent) {
			t.Errorf("its statements had %q", sent)
		}
	})
}
