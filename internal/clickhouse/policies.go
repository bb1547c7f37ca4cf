package clickhouse

import (
	"context"
	"regexp"
	"slices"
	"time"

	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/internal/clickhouse/quote"
)

// PoliciesGrant is the statement that lets our user read the row policies.
func (c *Client) PoliciesGrant() string {
	return "GRANT SHOW ROW POLICIES ON *.* TO " + quote.Name(c.User()) + ";"
}

// SeesPolicies reports whether our user may read the row policies.
func (c *Client) SeesPolicies(ctx context.Context) bool {
	_, err := c.Texts(ctx, "doctor", "SELECT '' FROM system.row_policies WHERE 0")
	return !IsDenied(err)
}

// readsMore matches a filter that has a subquery, or a table after IN.
var readsMore = regexp.MustCompile("(?i)\\bSELECT\\b|\\bIN \\(?[a-z_`]")

// judgeFilters notes a row policy that can hide other rows while no table of ours changes.
func (f *Fingerprinter) judgeFilters(ctx context.Context, d *definition, filters []string) {
	const subject = "it has a row policy that"
	for _, filter := range filters {
		if readsMore.MatchString(filter) {
			d.problem = subject + " may read another table"
			return
		}
		// The user is part of every epoch.
		functions := slices.DeleteFunc(captures(functionCall, filter), func(name string) bool { return name == "currentUser" })
		changing, err := f.client.ChangingFunction(ctx, functions)
		d.judge(subject, changing, err)
	}
}

// A user who may not read the row policies can still tell from a plan whether one applies.
// That costs more than a reading of epochs, so it is done every filterCheckLasts, or less often where it is slow.
// Before rows are stored, each table is looked at anew.
const (
	filterCheckLasts = time.Second
	filterCheckShare = 100
)

type filterCheck struct {
	filtered bool
	due      time.Time
}

func (f *Fingerprinter) lookForFilters(ctx context.Context, here tables, purpose epoch.Purpose) {
	ctx, cancel := context.WithTimeout(ctx, analysisTime)
	defer cancel()
	for relation, t := range here {
		check := f.filterChecks[relation]
		began := time.Now()
		due := began.After(check.due) || purpose == epoch.ToStore && hasParts(t.engine)
		if !due || t.engine == "" || f.definitions[place{table: relation}].problem != "" {
			continue
		}
		plan, err := f.client.Plan(ctx, relation)
		if err != nil && !IsDenied(err) { // a user who may not read a table has no policy on it
			f.filterChecks[relation] = filterCheck{filtered: true}
			continue
		}
		check.filtered = policyStep.MatchString(plan) || hasParts(t.engine) && HasFilter(plan)
		check.due = time.Now().Add(max(filterCheckLasts, min(filterCheckShare*time.Since(began), analysisRetry)))
		f.filterChecks[relation] = check
	}
}

var (
	policyStep = regexp.MustCompile(`(?i)row.level`)
	filterStep = regexp.MustCompile(`(?im)^\W*(prewhere |row.level )?filter\b`)
)

// Plan returns the steps by which ClickHouse would read all of a relation.
func (c *Client) Plan(ctx context.Context, relation epoch.Relation) (string, error) {
	return c.Explain(ctx, "views", "EXPLAIN actions = 1 SELECT 1 FROM "+quote.Table(relation.Database, relation.Name))
}

// HasFilter reports whether the Plan of a table leaves some rows out. Only a row policy has it do so.
func HasFilter(plan string) bool { return filterStep.MatchString(plan) }
