package metric

import (
	"errors"
	"fmt"
)

// Violation is a request that breaks a rule of the contract.
type Violation struct {
	Field       string `json:"field"`
	Description string `json:"description"`
	Reason      string `json:"reason"`
}

func (v *Violation) Error() string { return v.Field + ": " + v.Description }

// At returns a copy of v that blames one view of the caller's request.
func (v Violation) At(position Position) *Violation {
	v.Field = fmt.Sprintf("metrics[%d].views[%d]", position.Metric, position.View)
	return &v
}

// Invalid is the Violation for a value that the contract does not allow.
func Invalid(field, format string, args ...any) *Violation {
	return &Violation{Field: field, Description: fmt.Sprintf(format, args...), Reason: "INVALID"}
}

// TooLarge is the Violation of a view with more than MaxRows rows.
var TooLarge = &Violation{
	Description: fmt.Sprintf("the view has more than %d rows, or one entity has more than a page; "+
		"ask for fewer entities, buckets or dimensions", MaxRows),
	Reason: "metric_result_too_large",
}

// Errors of a request that was refused before its values were looked at.
var (
	ErrMalformed        = errors.New("the body is not valid JSON")
	ErrShape            = errors.New("the body is not a metric-results request")
	ErrTenantMetricsOff = errors.New("tenant metrics are turned off")
)

// MissingRelationError says that a metric's table does not exist.
type MissingRelationError struct{ Metric string }

func (e *MissingRelationError) Error() string {
	return "a table behind metric " + e.Metric + " does not exist"
}

// LimitError says which limit stopped the work. Its text is for the caller.
type LimitError struct{ Limit string }

func (e *LimitError) Error() string { return e.Limit }

// QueryError says that ClickHouse did not answer a query on a table. Only Err can quote data.
type QueryError struct {
	Table string
	// MissingColumn is set if that is the cause.
	MissingColumn string
	Err           error
}

func (e *QueryError) Error() string { return e.Table + ": " + e.Err.Error() }

// Summary says what went wrong, and quotes no data.
func (e *QueryError) Summary() string {
	if e.MissingColumn != "" {
		return e.Table + " has no column " + e.MissingColumn
	}
	return "ClickHouse did not answer a query on " + e.Table + "; the server's log says why"
}

func (e *QueryError) Unwrap() error { return e.Err }
