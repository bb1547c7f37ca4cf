package insight

import (
	"fmt"
	"strings"

	"github.com/metricache/metricache/internal/metric"
)

// batch is the views of one kind and one source in a request. One query computes them all.
type batch []*view

func (j *job) batchOf(member *view) batch {
	var b batch
	for _, v := range j.request.views() {
		if v.Kind == member.Kind && v.metric.definition.source == member.metric.definition.source {
			b = append(b, v)
		}
	}
	return b
}

func (b batch) source() *source { return b[0].metric.definition.source }

// comment is the end of the batch's log_comment, such as "peer-batch:code.commits,code.review_rate".
func (b batch) comment() string {
	var keys []string
	for _, v := range b {
		keys = append(keys, v.metric.Key)
	}
	return b[0].Kind + "-batch:" + strings.Join(keys, ",")
}

func (b batch) fail(outcomes map[*view]outcome, err error) {
	for _, v := range b {
		outcomes[v] = outcome{err: err}
	}
}

// aggregates is an array of each metric's value over a window.
//
// As in Insight, a distinct count depends on its company. It is null for a person who has no subject anywhere in the
// query, but 0 if they have one for another distinct count of the batch, or in the query's other window.
func (j *job) aggregates(b batch, window metric.Span) string {
	var counted []string
	for _, v := range b {
		if v.metric.definition.computation == distinctCount {
			counted = append(counted, "("+j.belongsTo(v.metric)+")")
		}
	}
	var expressions []string
	for _, v := range b {
		expression := j.aggregate(v.metric, window)
		if v.metric.definition.computation == distinctCount {
			expression = fmt.Sprintf("if(countIf(subject_key, %s) > 0, %s, NULL)", strings.Join(counted, " OR "), expression)
		}
		expressions = append(expressions, expression)
	}
	return array(expressions)
}

// nth returns one of a row's results. An entity without observations has none.
func nth(results []*float64, n int) *float64 {
	if n >= len(results) {
		return nil
	}
	return results[n]
}

func byEntity(rows []row) map[string]row {
	indexed := map[string]row{}
	for _, r := range rows {
		indexed[r.Entity] = r
	}
	return indexed
}
