package rig

import (
	"bytes"
	"fmt"

	"github.com/metricache/metricache/internal/metric"
)

// CompareTo returns a request with a second window added.
func CompareTo(request []byte, window metric.Span) []byte {
	return fmt.Appendf(nil, `%s,"compare_to":%s}`, bytes.TrimSuffix(request, []byte("}")), metric.Marshal(window))
}
