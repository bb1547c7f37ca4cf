package insight

import (
	"context"
	"fmt"

	"github.com/metricache/metricache/internal/metric"
)

// absence says which windows a person's leave overlaps.
type absence struct {
	Person    string `json:"person_id"`
	Period    bool   `json:"period_overlap"`
	CompareTo *bool  `json:"compare_to_overlap"`
}

const absenceSQL = `
SELECT toString(people.person_id) AS person_id, %s AS period_overlap, %s AS compare_to_overlap
FROM class_person_absences AS leaves FINAL
JOIN person_map AS people ON people.email = leaves.email
WHERE leaves.tenant_id = %s AND person_id IN %s AND %s
GROUP BY person_id
HAVING period_overlap OR ifNull(compare_to_overlap, false)
ORDER BY person_id`

// absences returns the reply's absence_context. As in Insight, a failure looks like nobody being away.
func (j *job) absences(ctx context.Context) []absence {
	if j.request.Entity.Type == tenantEntity {
		return nil
	}
	compared := "NULL"
	if j.request.CompareTo != nil {
		compared = anyOverlap(*j.request.CompareTo)
	}
	sabotage := "true"
	if j.knobs.AbsencesFail {
		sabotage = "throwIf(true) = 0"
	}
	sql := fmt.Sprintf(absenceSQL,
		anyOverlap(j.request.Period), compared, quote(j.caller.Tenant), quoteList(j.entities()), sabotage)
	rows, err := selectRows[absence](ctx, j.options, sql, j.logComment("absence-context"))
	if err != nil {
		return nil
	}
	return rows
}

func anyOverlap(window metric.Span) string {
	return fmt.Sprintf("toBool(max(first_day <= %s AND last_day >= %s))", quote(window.To), quote(window.From))
}
