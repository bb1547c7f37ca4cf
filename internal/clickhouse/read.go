package clickhouse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"
)

// Param is a server-side parameter.
type Param = driver.NamedValue

// Row has a pointer for each column of a result.
type Row []any

// Query is a SELECT. Its rows come in no order. It may become a subquery, where columns of one name are one column.
type Query struct {
	// Purpose goes into the log_comment.
	Purpose string
	SQL     string
	Params  []Param
	// callerCounts says that the caller knows how many rows there must be, and so needs no proof that they are all.
	callerCounts bool
}

var (
	errCut        = errors.New("the result is not whole")
	errPartlyRead = errors.New("some rows had been read")
)

// The native protocol marks the end of a result. Over HTTP, a proxy can make a cut one look whole.
// So there each row says how many there are, and one more comes last that says zero.
const countedSQL = `SELECT *, toInt64(count() OVER ()) AS _rows FROM (
%s
) ORDER BY _rows DESC WITH FILL FROM 0 TO -1 STEP -1`

// Read scans each row of a query into row, and calls each, which must copy what it keeps. It fails unless that was all of them.
func (c *Client) Read(ctx context.Context, q Query, row Row, each func() error) error {
	if !c.pool.overHTTP() || q.callerCounts {
		return c.run(ctx, q.Purpose, reading, func(ctx context.Context, conn driver.Conn) error { return scan(ctx, conn, q, row, each) })
	}
	q.SQL = fmt.Sprintf(countedSQL, q.SQL)
	return c.run(ctx, q.Purpose, reading, func(ctx context.Context, conn driver.Conn) error {
		var announced, total, seen int64
		ended := false
		err := scan(ctx, conn, q, append(slices.Clip(row), &announced), func() error {
			ended = announced == 0
			if ended {
				return nil
			}
			total = announced
			seen++
			return each()
		})
		switch {
		case err != nil || ended && seen == total:
			return err
		case seen > 0:
			return errors.Join(errCut, errPartlyRead)
		default:
			return errCut
		}
	})
}

func scan(ctx context.Context, conn driver.Conn, q Query, row Row, each func() error) error {
	args := make([]any, len(q.Params))
	for i, param := range q.Params {
		args[i] = param
	}
	rows, err := conn.Query(ctx, q.SQL, args...)
	if err != nil {
		return err
	}
	anyRow := false
	for err == nil && rows.Next() {
		anyRow = true
		if err = rows.Scan(row...); err == nil {
			err = each()
		}
	}
	err = cmp.Or(err, rows.Err(), rows.Close())
	if anyRow && isDeadConnection(err) {
		return errors.Join(err, errPartlyRead)
	}
	return err
}

// collect returns the rows of a query. fields says where a row's columns go.
func collect[T any](ctx context.Context, c *Client, q Query, fields func(*T) Row) ([]T, error) {
	var all []T
	var current T
	err := c.Read(ctx, q, fields(&current), func() error {
		all = append(all, current)
		return nil
	})
	return all, err
}

// Texts runs a query of one String column and returns its values.
func (c *Client) Texts(ctx context.Context, purpose, sql string) ([]string, error) {
	return collect(ctx, c, Query{Purpose: purpose, SQL: sql}, func(text *string) Row { return Row{text} })
}

// readBlock is Read for a statement of any kind whose few rows, at least one, come in one block and so all or none.
func readBlock(q Query, row Row, each func() error) statement {
	return func(ctx context.Context, conn driver.Conn) error {
		anyRow := false
		err := scan(ctx, conn, q, row, func() error {
			anyRow = true
			return each()
		})
		if err == nil && !anyRow {
			return errCut
		}
		return err
	}
}

// Explain returns the text of an EXPLAIN statement.
func (c *Client) Explain(ctx context.Context, purpose, sql string) (string, error) {
	var text strings.Builder
	var line string
	err := c.run(ctx, purpose, reading, readBlock(Query{SQL: sql}, Row{&line}, func() error {
		text.WriteString(line + "\n")
		return nil
	}))
	return text.String(), err
}
