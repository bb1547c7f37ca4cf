package warehouse

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"runtime/debug"
	"strings"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"
	"golang.org/x/sync/errgroup"

	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/metric"
	"github.com/metricache/metricache/internal/query"
	"github.com/metricache/metricache/internal/table"
)

func (o *Origin) scanAll(ctx context.Context, compiler query.Compiler, call fragment.Call, wants []query.Want, builders []*table.Builder) error {
	compiler.Expect = map[query.Relation]map[query.Relation]string{}
	for relation, e := range call.Epochs {
		uuids := map[query.Relation]string{}
		for table, uuid := range e.Tables {
			uuids[query.Relation(table)] = uuid
		}
		compiler.Expect[query.Relation(relation)] = uuids
	}
	if call.Hold != nil {
		compiler.Expect, compiler.Instead = nil, call.Hold.Clones
	}
	client := o.Client
	if call.Background {
		client = client.OneThread()
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, statement := range compiler.Compile(wants) {
		group.Go(func() (err error) {
			if err := o.Queries.Acquire(ctx, call.Request.Tenant); err != nil {
				return err
			}
			defer o.Queries.Release(call.Request.Tenant)
			defer func() {
				if cause := recover(); cause != nil {
					err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
				}
			}()
			switch err := scan(ctx, client, statement, wants, builders); {
			case code(err) == thrownOnPurpose && strings.Contains(err.Error(), query.Swapped+":"):
				return fragment.ErrMoved
			case asUntimed(err) != nil:
				for _, out := range statement.Outputs {
					builders[out.Want].Fail(asUntimed(err))
				}
				return nil
			case IsMissing(err) && call.Hold != nil:
				return fragment.ErrHoldMoved
			case IsMissing(err):
				return errors.Join(&metric.MissingRelationError{Metric: wants[statement.Outputs[0].Want].View.Metric.Key}, err)
			default:
				return err
			}
		})
	}
	return group.Wait()
}

// untimedError says that a view needs observed_at, and that rows of a metric have none, or with no key, that the table has no such column.
type untimedError struct{ key string }

func (e *untimedError) Error() string { return "no observed_at in " + e.key }

var untimedMetric = regexp.MustCompile(regexp.QuoteMeta(query.Untimed) + `\[(.*?)\]`)

// asUntimed returns nil for any other error.
func asUntimed(err error) *untimedError {
	if code(err) == unknownIdentifier && strings.Contains(err.Error(), "`observed_at`") {
		return &untimedError{}
	}
	if code(err) == thrownOnPurpose {
		if match := untimedMetric.FindStringSubmatch(err.Error()); match != nil {
			return &untimedError{match[1]}
		}
	}
	return nil
}

// row is one row of a query.Statement.
type row struct {
	entity       string
	grouping     uint64
	bucket, rank int64
	group        []string
	columns      []sql.NullFloat64
}

// scan runs a statement and hands each row to the builders of the wants that it belongs to.
func scan(ctx context.Context, client *Client, statement *query.Statement, wants []query.Want, builders []*table.Builder) error {
	r := row{columns: make([]sql.NullFloat64, statement.Columns)}
	targets := []any{&r.entity}
	if statement.Grouped {
		targets = append(targets, &r.grouping, &r.bucket, &r.rank, &r.group)
	}
	for i := range r.columns {
		targets = append(targets, &r.columns[i])
	}
	return client.withMaxGroups(statement.MaxGroups).Query(ctx, statement.Relation, statement.SQL, params(statement), func(rows driver.Rows) error {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		for _, out := range statement.Outputs {
			if r.grouping != out.Totals && r.grouping != out.Points {
				continue
			}
			if err := r.addTo(builders[out.Want], wants[out.Want], out); err != nil {
				return err
			}
		}
		return nil
	})
}

func (r *row) addTo(builder *table.Builder, want query.Want, out query.Output) error {
	view := want.View
	// A group belongs to a metric if it has a row of it. Without dimensions, no value is as good as no series.
	if out.Rows >= 0 && r.columns[out.Rows].Float64 == 0 || out.Rows < 0 && len(out.Values) > 0 && !r.columns[out.Values[0]].Valid {
		return nil
	}
	if view.Limit != nil && r.rank == 0 && !view.Limit.Remainder {
		return nil
	}
	values := builder.Series(r.entity, int(r.rank), r.group)
	if values == nil {
		return nil
	}
	if r.grouping != out.Totals {
		point := 1 + view.Period.BucketIndex(view.Bucket, time.Unix(r.bucket, 0).UTC())
		if point < 1 || point >= len(values) {
			return fmt.Errorf("metric %s: a bucket at Unix time %d lies outside the period", view.Metric.Key, r.bucket)
		}
		values = values[point:]
	}
	for i, column := range out.Values {
		if r.columns[column].Valid {
			values[i] = r.columns[column].Float64
		}
	}
	return nil
}

func params(statement *query.Statement) []driver.NamedValue {
	named := make([]driver.NamedValue, len(statement.Params))
	for i, param := range statement.Params {
		if named[i] = (driver.NamedValue{Name: param.Name, Value: param.Values}); !param.List {
			named[i].Value = param.Values[0]
		}
	}
	return named
}

// Sample returns some entities that have rows of a metric, and the last date of their rows.
func (o *Origin) Sample(ctx context.Context, tenant string, m *metric.Metric, count int) (ids []string, last time.Time, err error) {
	statement := o.Compiler.Sample(tenant, m, count)
	err = o.Client.Query(ctx, "sample", statement.SQL, params(statement), func(rows driver.Rows) error {
		var text string
		var date time.Time
		err := rows.Scan(&text, &date)
		if id, ok := metric.ParseID(text); ok {
			if ids = append(ids, id); date.After(last) {
				last = date
			}
		}
		return err
	})
	return ids, last, err
}
