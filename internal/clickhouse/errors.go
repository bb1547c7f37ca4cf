package clickhouse

import (
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/ClickHouse/clickhouse-go/v2"
)

// ClickHouse's error codes.
const (
	illegalType          = 43
	unknownIdentifier    = 47
	unknownTable         = 60
	unknownDatabase      = 81
	tooManyRows          = 158
	timeoutExceeded      = 159
	readOnly             = 164
	unknownUser          = 192
	wrongPassword        = 193
	passwordRequired     = 194
	memoryExceeded       = 241
	tooManyBytes         = 307
	unsupported          = 344
	thrownOnPurpose      = 395
	tooManyRowsOrBytes   = 396
	settingConstrained   = 452
	accessDenied         = 497
	authenticationFailed = 516
)

// limitCodes are those of a statement that has passed one of the limits that a profile can set.
var limitCodes = []int32{
	tooManyRows, timeoutExceeded, 160, 161, 162, 165, 166, 167, 168, 191, 202, memoryExceeded, tooManyBytes, tooManyRowsOrBytes, 565,
}

var (
	// ErrTimeout says that a query ran past Options.QueryTimeout.
	ErrTimeout = errors.New("the query ran past its time limit")
	// ErrManyGroups says that a query passed its bound on groups, or could not be given it.
	ErrManyGroups = errors.New("the query has too many groups")
)

func hasCode(err error, codes ...int32) bool {
	exception, ok := errors.AsType[*clickhouse.Exception](err)
	return ok && slices.Contains(codes, exception.Code)
}

// ownError is in our own words, and quotes no data.
type ownError string

func (e ownError) Error() string { return string(e) }

// describe says what went wrong without ClickHouse's text, which can quote people's data.
func describe(err error) string {
	if own, ok := errors.AsType[ownError](err); ok {
		return own.Error()
	}
	if exception, ok := errors.AsType[*clickhouse.Exception](err); ok {
		return fmt.Sprintf("ClickHouse answers with error %d, whose text is in its query_log", exception.Code)
	}
	if stuck, ok := errors.AsType[*ProfileError](err); ok {
		return stuck.Text
	}
	return "ClickHouse gives no complete answer in time"
}

// isFromServer reports whether ClickHouse was reached, and has refused a statement or left its result out.
func isFromServer(err error) bool {
	_, isException := errors.AsType[*clickhouse.Exception](err)
	_, isProfiles := errors.AsType[*ProfileError](err)
	return isException || isProfiles || errors.Is(err, errCut)
}

// isDeadConnection reports whether a connection ended, or had ended, before a result did.
func isDeadConnection(err error) bool {
	ends := []error{io.EOF, io.ErrUnexpectedEOF, syscall.ECONNRESET, syscall.EPIPE, net.ErrClosed, clickhouse.ErrConnectionClosed, errCut}
	return slices.ContainsFunc(ends, func(end error) bool { return errors.Is(err, end) })
}

func isRefusedSetting(err error) bool { return hasCode(err, readOnly, settingConstrained) }

// IsMissing reports whether a table or its database does not exist.
func IsMissing(err error) bool { return hasCode(err, unknownTable, unknownDatabase) }

// IsMissingDatabase reports whether a database does not exist.
func IsMissingDatabase(err error) bool { return hasCode(err, unknownDatabase) }

// IsMissingColumn reports whether a table lacks the named column.
func IsMissingColumn(err error, column string) bool {
	return hasCode(err, unknownIdentifier) && strings.Contains(err.Error(), "`"+column+"`")
}

var unknownName = regexp.MustCompile("(?i)identifier [`']([\\w.]{1,100})[`']")

// MissingColumn returns the name of the column that a statement has not found, or an empty string.
func MissingColumn(err error) string {
	if match := unknownName.FindStringSubmatch(err.Error()); match != nil && hasCode(err, unknownIdentifier) {
		return match[1]
	}
	return ""
}

// IsBadArgument reports whether a function was given a type that it does not take.
func IsBadArgument(err error, function string) bool {
	return hasCode(err, illegalType) && strings.Contains(err.Error(), "function "+function)
}

// IsBadLogin reports whether the user or the password is wrong.
func IsBadLogin(err error) bool {
	return hasCode(err, unknownUser, wrongPassword, passwordRequired, authenticationFailed)
}

// IsDenied reports whether the user lacks a grant.
func IsDenied(err error) bool { return hasCode(err, accessDenied) }

// IsUnsupported reports whether ClickHouse cannot do a thing to a table in its present state.
func IsUnsupported(err error) bool { return hasCode(err, unsupported) }

// IsThrown reports whether a statement failed by its own throwIf.
func IsThrown(err error) bool { return hasCode(err, thrownOnPurpose) }

// IsOutOfMemory reports whether a query passed a memory limit: its own, its user's or the server's.
func IsOutOfMemory(err error) bool { return hasCode(err, memoryExceeded) }

// IsTooLarge reports whether a query passed a limit that it would pass again on the same data.
func IsTooLarge(err error) bool {
	if IsOutOfMemory(err) {
		text := err.Error()
		return strings.Contains(text, "Query memory limit") || strings.Contains(text, "(for query)")
	}
	return errors.Is(err, ErrManyGroups) || hasCode(err, tooManyRows, tooManyBytes, tooManyRowsOrBytes)
}
