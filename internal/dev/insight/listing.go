package insight

import (
	"context"
	"fmt"
	"net/http"
)

// observedDates says from when to when one tenant has rows of one metric.
type observedDates struct {
	Tenant string `json:"tenant_id"`
	Metric string `json:"metric"`
	First  string `json:"first"`
	Last   string `json:"last"`
}

type listedMetric struct {
	Description   description `json:",embed"`
	EntityType    string      `json:"entity_type"`
	Dimensions    []string    `json:"dimensions"`
	Tags          []string    `json:"tags"`
	Enabled       bool        `json:"is_enabled"`
	Origin        string      `json:"origin"`
	SchemaStatus  string      `json:"schema_status"`
	FirstObserved string      `json:"first_observed_date,omitzero"`
	LastObserved  string      `json:"last_observed_date,omitzero"`
}

const observedSQL = `
SELECT tenant_id, %s AS metric, min(metric_date) AS first, max(metric_date) AS last
FROM %s
WHERE measure_key IN %s
GROUP BY tenant_id`

// Revalidate brings the listing's dates up to date with the tables. Insight does that every few minutes.
func (s *Server) Revalidate(ctx context.Context) error {
	var observed []observedDates
	for _, d := range definitions {
		sql := fmt.Sprintf(observedSQL, quote(d.key), d.source.from, quoteList(d.measures))
		rows, err := selectRows[observedDates](ctx, s.options, sql)
		if err != nil {
			return err
		}
		observed = append(observed, rows...)
	}
	s.observed.Store(&observed)
	return nil
}

func (s *Server) serveListing(w http.ResponseWriter, r *http.Request) {
	caller, refused := s.authenticate(r)
	if refused != nil {
		refused.write(w)
		return
	}
	var metrics []listedMetric
	for _, d := range definitions {
		listed := listedMetric{
			Description:  d.describe(),
			EntityType:   d.source.entityType,
			Dimensions:   d.source.dimensions,
			Enabled:      true,
			Origin:       d.source.origin,
			SchemaStatus: "ok",
		}
		for _, dates := range *s.observed.Load() {
			if dates.Tenant == caller.Tenant && dates.Metric == d.key {
				listed.FirstObserved = dates.First
				listed.LastObserved = dates.Last
			}
		}
		metrics = append(metrics, listed)
	}
	writeJSON(w, map[string][]listedMetric{"metrics": metrics})
}
