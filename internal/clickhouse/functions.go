package clickhouse

import (
	"context"
	"regexp"
	"slices"
	"strings"
)

// changingName matches the built-in functions whose result can change while no table does: by the clock, by
// chance, by a dictionary, or by the server, session or block. Releases before 26.5 do not say which those are.
var changingName = regexp.MustCompile(`(?i)^(` + strings.Join([]string{
	`now(64|InBlock.*)?|today|yesterday|curdate|current.+|localtime.*|UTC_?timestamp|uptime|(initial_?)?query_?(id|start_?time)`,
	`rand.*|fuzz.+|generate(UUID|ULID|Snowflake|Serial|Random).*|dateTimeToUUIDv7|groupArraySample|obfuscateQuery`,
	`array(Partial)?Shuffle|arrayPartial(Reverse)?Sort|arrayRandomSample|financialNetPresentValueExtended`,
	`dict[A-Z].*|joinGet.*|region(Hierarchy|In|To.+)|file|filesystem.+|catboostEvaluate|naiveBayes.+`,
	`ai(Classify|Embed|Extract|Generate|Translate)|timeSeries.*(Tag|Group|Duplicate).*|hasColumnInTable`,
	`database|schema|user|session_user|auth(enticated)?User|(default|enabled)(Profiles|Roles)|connection_?id`,
	`get(Setting.*|Macro|ClientHTTPHeader|MergeTreeSetting|OSKernelVersion|Server.+)|(server)?timezone|transaction.+`,
	`fqdn|(full)?hostname|displayName|serverUUID|tcpPort|shard(Count|Num)|version|revision|buildId|zookeeper.+|chdb`,
	`block(Number|Size|SerializedSize)|rowNumberIn.+|running(Accumulate|Difference.*)|neighbor`,
	`isConstant|lowCardinality(Indices|Keys)|dumpColumnStructure|toColumnTypeName`,
}, "|") + `)$`)

// plannersFilters are what ClickHouse adds to a query to skip rows early. They are flagged, but change no result.
var plannersFilters = []string{"__applyFilter", "__topKFilter"}

const (
	hasFlagSQL = `SELECT name FROM system.columns WHERE database = 'system' AND table = 'functions' AND name = 'deterministic'`
	// arrayJoin is flagged because it changes the number of rows, not because its result varies.
	flaggedFunctionsSQL = `SELECT name FROM system.functions
WHERE NOT is_aggregate AND NOT ifNull(deterministic, 0) AND 'arrayJoin' NOT IN (name, alias_to)`
	usersFunctionsSQL = `SELECT name FROM system.functions WHERE toString(origin) != 'System'`
)

// ChangingFunction returns one of functions whose result can change while no table does, or an empty string.
func (c *Client) ChangingFunction(ctx context.Context, functions []string) (string, error) {
	if len(functions) == 0 {
		return "", nil
	}
	flagged, err := c.flaggedFunctions(ctx)
	return changingAmong(functions, flagged), err
}

func changingAmong(functions []string, flagged map[string]bool) string {
	for _, name := range slices.Sorted(slices.Values(functions)) {
		if ChangesByName(name) || flagged[strings.ToLower(name)] && !slices.Contains(plannersFilters, name) {
			return name
		}
	}
	return ""
}

// ChangesByName reports whether a built-in function is known to be one whose result can change while no table does.
func ChangesByName(function string) bool { return changingName.MatchString(function) }

// flaggedFunctions returns the names, in lower case, that the server does not vouch for as deterministic.
// An older release vouches for none, which leaves the functions that its users have defined.
func (c *Client) flaggedFunctions(ctx context.Context) (map[string]bool, error) {
	flags, err := c.Texts(ctx, "views", hasFlagSQL)
	if err != nil {
		return nil, err
	}
	sql := flaggedFunctionsSQL
	if len(flags) == 0 {
		sql = usersFunctionsSQL
	}
	names, err := c.Texts(ctx, "views", sql)
	flagged := make(map[string]bool, len(names))
	for _, name := range names {
		flagged[strings.ToLower(name)] = true
	}
	return flagged, err
}
