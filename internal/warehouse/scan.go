package warehouse

import (
	"context"
	"database/sql"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/clickhouse"
	"github.com/metricache/metricache/internal/metric"
	"github.com/metricache/metricache/internal/query"
)

// statementRunner runs a statement and hands each row to the targets that it belongs to.
type statementRunner func(ctx context.Context, batch fragment.Batch, statement *query.Statement, targets []*target) error

func (o *Origin) runOnClickHouse(ctx context.Context, batch fragment.Batch, statement *query.Statement, targets []*target) error {
	if err := o.options.Queries.Acquire(ctx, batch.Caller.Tenant); err != nil {
		return err
	}
	defer o.options.Queries.Release(batch.Caller.Tenant)
	client := o.options.Client.Final().WithMaxGroups(statement.MaxGroups)
	if batch.Purpose == fragment.ForLater {
		client = client.OneThread()
	}
	r := row{columns: make([]sql.NullFloat64, statement.Columns)}
	q := clickhouse.Query{Purpose: statement.Relation, SQL: statement.SQL, Params: paramsOf(statement)}
	return recognize(client.Read(ctx, q, r.fields(statement), func() error { return r.distribute(statement, targets) }))
}

func paramsOf(statement *query.Statement) []clickhouse.Param {
	params := make([]clickhouse.Param, len(statement.Params))
	for i, param := range statement.Params {
		params[i] = clickhouse.Param{Name: param.Name, Value: param.Values}
		if !param.List {
			params[i].Value = param.Values[0]
		}
	}
	return params
}

// untimedError says that a view needs observed_at and that a metric's rows have none.
// With no metric, the table has no such column.
type untimedError struct{ metric string }

func (e *untimedError) Error() string { return "no observed_at in " + e.metric }

func (e *untimedError) concerns(view *metric.View) bool {
	return e.metric == "" || slices.ContainsFunc(view.Metrics(), func(m *metric.Metric) bool { return m.Key == e.metric })
}

var untimedMetric = regexp.MustCompile(regexp.QuoteMeta(query.Untimed) + `\[(.*?)\]`)

// recognize names the failures that our statements bring about on purpose.
func recognize(err error) error {
	if clickhouse.IsMissingColumn(err, "observed_at") {
		return &untimedError{}
	}
	if clickhouse.IsBadArgument(err, query.DateCheck) {
		return &metric.LimitError{Limit: "the table's metric_date must be a date or a time, and so must the time of a mapped table"}
	}
	if !clickhouse.IsThrown(err) {
		return err
	}
	if strings.Contains(err.Error(), query.Moved+":") {
		return epoch.ErrMoved
	}
	if match := untimedMetric.FindStringSubmatch(err.Error()); match != nil {
		return &untimedError{match[1]}
	}
	return err
}

// row is one row of a query.Statement.
type row struct {
	entity       string
	grouping     uint64
	bucket, rank int64
	group        []string
	columns      []sql.NullFloat64
}

// fields returns where to scan a statement's row to.
func (r *row) fields(statement *query.Statement) clickhouse.Row {
	fields := clickhouse.Row{&r.entity}
	if statement.Grouped {
		fields = append(fields, &r.grouping, &r.bucket, &r.rank, &r.group)
	}
	for i := range r.columns {
		fields = append(fields, &r.columns[i])
	}
	return fields
}

func (r *row) distribute(statement *query.Statement, targets []*target) error {
	for _, output := range statement.Outputs {
		t := targets[output.Want]
		if !r.belongsTo(t.View, output) {
			continue
		}
		if err := r.addTo(t, output); err != nil {
			return err
		}
	}
	return nil
}

func (r *row) belongsTo(view *metric.View, output query.Output) bool {
	otherGrouping := r.grouping != output.Totals && r.grouping != output.Points
	unwantedRemainder := view.Limit != nil && r.rank == 0 && !view.Limit.Remainder
	switch {
	case otherGrouping || unwantedRemainder:
		return false
	case output.Rows >= 0: // a group belongs to a metric if it has a row of it
		return r.columns[output.Rows].Float64 != 0
	default: // without dimensions, no value is as good as no series
		hasValue := func(column int) bool { return r.columns[column].Valid }
		return len(output.Values) == 0 || hasValue(output.Values[0]) || view.WithParts && slices.ContainsFunc(output.Values, hasValue)
	}
}

func (r *row) addTo(t *target, output query.Output) error {
	values := t.builder.Series(r.entity, int(r.rank), r.group)
	if values == nil {
		return t.builder.Starved() // its request cannot be answered, so reading on would be a waste
	}
	if r.grouping != output.Totals {
		point := 1 + t.View.Period.BucketIndex(t.View.Bucket, time.Unix(r.bucket, 0).UTC())
		if point < 1 || point*len(output.Values) >= len(values) {
			return fmt.Errorf("metric %s: a bucket at Unix time %d lies outside the period", t.View.Metric.Key, r.bucket)
		}
		values = values[point*len(output.Values):]
	}
	for i, column := range output.Values {
		if r.columns[column].Valid {
			values[i] = r.columns[column].Float64
		}
	}
	return nil
}
