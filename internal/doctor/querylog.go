package doctor

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/internal/clickhouse"
)

const logDenied = "the user may not read it, so nothing is cached"

// checkQueryLog checks that the upstream's queries can be found in the log, and that what they read has epochs.
func (d *doctor) checkQueryLog(ctx context.Context) {
	queryLog := d.stack.NewQueryLog()
	reading, err := queryLog.Read(ctx, time.Hour)
	hasCatalog := len(d.stack.Catalog.Current().Metrics) > 0
	switch {
	case clickhouse.IsDenied(err) && hasCatalog:
		d.warn("query log", "the user may not read it, so tables that the catalog lacks go unnoticed", queryLog.Grant())
	case clickhouse.IsDenied(err):
		d.failWith(slowButRight, "query log", logDenied, nil, queryLog.Grant())
	case len(reading.Queries) > 0 && err == nil:
		d.checkLoggedReads(ctx, reading.Queries)
	case hasCatalog:
		d.ok("query log", "it shows no query of the upstream, so the catalog says what is read")
	case err != nil:
		d.failWith(slowButRight, "query log", "it cannot be read, so nothing is cached", err, "turn ClickHouse's query_log on")
	default:
		d.warn("query log", "in the last hour no query's log_comment started with "+d.config.UpstreamLogComment,
			"open a dashboard and try again, or correct --upstream-log-comment; the upstream must use the same ClickHouse server")
	}
}

func (d *doctor) checkLoggedReads(ctx context.Context, logged []clickhouse.LoggedQueries) {
	var relations []epoch.Relation
	for _, queries := range logged {
		if queries.Problem != "" {
			d.warn(queries.Comment, "it is not cached: "+queries.Problem, "")
		}
		for _, relation := range queries.Relations {
			if !slices.Contains(relations, relation) {
				relations = append(relations, relation)
			}
		}
	}
	d.ok("query log", fmt.Sprintf("in the last hour the upstream read %d relations", len(relations)))
	epochs, err := d.stack.Epochs.Read(ctx, relations)
	if !d.passes("epochs", err, "") {
		return
	}
	for _, relation := range relations {
		if !slices.Contains(d.stack.Relations(), relation) {
			d.checkEpoch(relation, epochs[relation])
		}
	}
}
