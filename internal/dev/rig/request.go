package rig

import (
	"fmt"
	"strings"

	"github.com/metricache/metricache/internal/metric"
)

// Views that need no arguments.
const (
	Period    = `{"view":"period"}`
	Peer      = `{"view":"peer"}`
	Histogram = `{"view":"histogram"}`
)

// Metric spells one metric of a request from its views' JSON.
func Metric(key string, views ...string) string {
	return fmt.Sprintf(`{"metric_key":%q,"views":[%s]}`, key, strings.Join(views, ","))
}

// Request spells a request for people, or for the tenant if ids is nil.
func Request(ids []string, period metric.Span, metrics ...string) []byte {
	entity := metric.Entity{Type: metric.Person, IDs: ids}
	if ids == nil {
		entity.Type = metric.Tenant
	}
	return fmt.Appendf(nil, `{"entity":%s,"period":%s,"metrics":[%s]}`, metric.Marshal(entity), metric.Marshal(period), strings.Join(metrics, ","))
}
