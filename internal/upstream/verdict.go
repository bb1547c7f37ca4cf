package upstream

import (
	"fmt"
	"net/http"
	"regexp"
	"strconv"

	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/metric"
)

var positionField = regexp.MustCompile(`metrics\[(\d+)\](?:\.views\[(\d+)\])?`)

// verdictOf turns a status other than 200 into the error for the caller.
// The positions that it names in the narrowed request are counted in the caller's.
func verdictOf(response Response, narrowed, original *metric.Request) error {
	if response.Status < http.StatusBadRequest {
		return fmt.Errorf("%w: its status is %d", fragment.ErrOddReply, response.Status)
	}
	verdict := &fragment.Verdict{Status: response.Status, Header: http.Header{}}
	for _, name := range [...]string{"Content-Type", "Retry-After", "Www-Authenticate", "X-Request-Id", "X-Correlation-Id"} {
		verdict.Header[name] = response.Header[name]
	}
	verdict.Body = positionField.ReplaceAllFunc(response.Body, func(field []byte) []byte {
		return recount(field, narrowed, original)
	})
	return verdict
}

func recount(field []byte, narrowed, original *metric.Request) []byte {
	match := positionField.FindSubmatch(field)
	i, err := strconv.Atoi(string(match[1]))
	if err != nil || i >= len(narrowed.Metrics) {
		return field
	}
	selection := narrowed.Metrics[i]
	position := original.PositionOf(selection.Views[0])
	j, err := strconv.Atoi(string(match[2]))
	switch {
	case err != nil:
		return fmt.Appendf(nil, "metrics[%d]", position.Metric)
	case selection.Foreign() || j >= len(selection.Views): // its views went as the caller wrote them
		position.View = j
	default:
		position = original.PositionOf(selection.Views[j])
	}
	return fmt.Appendf(nil, "metrics[%d].views[%d]", position.Metric, position.View)
}
