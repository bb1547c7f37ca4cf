package insight

import "slices"

// The tables of observations.
const (
	CodeTable    = "code_observations"
	SupportTable = "support_observations"
	BuildTable   = "build_observations"
)

// The entity types.
const (
	personEntity = "person"
	tenantEntity = "tenant"
)

type computation string

const (
	sum           computation = "sum"
	ratio         computation = "ratio"
	median        computation = "median"
	percentile    computation = "percentile"
	distinctCount computation = "distinct_count"
)

// All ratios are percentages, and all percentiles are the 90th.
const (
	ratioScale      = 100
	percentileLevel = 0.9
)

// source is where some metrics' observations are.
type source struct {
	from       string // a table or a subquery
	entityType string
	origin     string
	dimensions []string
}

var (
	code    = &source{CodeTable, personEntity, "builtin", []string{"repository", "language"}}
	support = &source{SupportTable, personEntity, "builtin", []string{"channel"}}
	builds  = &source{BuildTable, tenantEntity, "builtin", []string{"repository"}}
	custom  = &source{"(SELECT * FROM " + CodeTable + " WHERE value >= 5)", personEntity, "custom", []string{"repository"}}
)

// definition is one metric.
type definition struct {
	key         string
	label       string
	source      *source
	computation computation
	measures    []string // a ratio has its numerator, then its denominator
}

var definitions = []definition{
	{"builds.runs", "Builds", builds, sum, []string{"runs"}},
	{"code.active_days", "Days with a commit", code, distinctCount, []string{"commits"}},
	{"code.commits", "Commits", code, sum, []string{"commits"}},
	{"code.lines_added", "Lines added", code, sum, []string{"lines_added"}},
	{"code.repositories", "Repositories worked in", code, distinctCount, []string{"repositories"}},
	{"code.review_hours", "Time to review", code, median, []string{"review_hours"}},
	{"code.review_rate", "Reviews done", code, ratio, []string{"reviews_done", "reviews_asked"}},
	{"custom.busy_commits", "Commits on busy days", custom, sum, []string{"commits"}},
	{"support.refunds", "Refunds granted", support, sum, []string{"refund_usd"}},
	{"support.reopen_rate", "Tickets reopened", support, ratio, []string{"tickets_reopened", "tickets_closed"}},
	{"support.slow_reply", "Slow first replies", support, percentile, []string{"reply_minutes"}},
	{"support.tickets", "Tickets closed", support, sum, []string{"tickets_closed"}},
}

func findDefinition(key string) (definition, bool) {
	at := slices.IndexFunc(definitions, func(d definition) bool { return d.key == key })
	if at < 0 {
		return definition{}, false
	}
	return definitions[at], true
}

// description is what both the listing and a result say of a metric.
type description struct {
	Key       string `json:"metric_key"`
	Label     string `json:"label"`
	Format    string `json:"format"`
	Direction string `json:"direction"`
}

func (d definition) describe() description {
	format := "decimal"
	if d.computation == ratio {
		format = "percent"
	}
	return description{Key: d.key, Label: d.label, Format: format, Direction: "neutral"}
}
