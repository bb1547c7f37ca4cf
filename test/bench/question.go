package main

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"net/http"
	"slices"

	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/metric"
)

// question is a request without its people, and Insight's rows for everyone that it was asked for.
// It suits only views whose rows each belong to one person.
type question struct {
	rest    string // the request's text after its entity
	people  map[string]bool
	outline rowsReply // any one reply, for what surrounds the rows
	rows    map[rowKey][]jsontext.Value
}

// rowKey names one person's rows in one view, or with no metric their absences.
type rowKey struct {
	person, metric, view string
}

// rowsReply is a reply, as far as checkRows looks into it.
type rowsReply struct {
	Metrics  []rowsMetric     `json:"metrics"`
	Absences []jsontext.Value `json:"absence_context"`
}

type rowsMetric struct {
	Key         string     `json:"metric_key"`
	Computation string     `json:"computation"`
	Scale       *float64   `json:"scale"`
	Views       []rowsView `json:"views"`
}

type rowsView struct {
	Kind   string           `json:"view"`
	Bucket string           `json:"bucket,omitzero"`
	Values []jsontext.Value `json:"values,omitzero"`
	Series []jsontext.Value `json:"series,omitzero"`
}

// splitRequest takes apart what rig.Request spelled.
func splitRequest(request []byte) (ids []string, rest string) {
	_, after, _ := bytes.Cut(request, []byte(`"ids":`))
	list, after, _ := bytes.Cut(after, []byte("}"))
	check(json.Unmarshal(list, &ids))
	return ids, string(after)
}

// fetchRows asks Insight, as a service. If that many people are too much for it, it asks for each half.
func (s *site) fetchRows(q *question, ids []string) {
	request := fmt.Appendf(nil, `{"entity":{"type":"person","ids":%s}%s`, metric.Marshal(ids), q.rest)
	bearer := must(s.credential.Bearer(s.ctx, s.tenant))
	reply := must(rig.Do(s.ctx, http.MethodPost, s.url+resultsPath, request, "Authorization", bearer))
	switch {
	case reply.Status == http.StatusOK && !hasFailedView(reply.Body):
		q.addRows(reply.Body)
	case len(ids) > 1:
		s.fetchRows(q, ids[:len(ids)/2])
		s.fetchRows(q, ids[len(ids)/2:])
	default:
		check(fmt.Errorf("the upstream answered %d: %.300s, to %.600s", reply.Status, reply.Body, request))
	}
}

func (q *question) addRows(body []byte) {
	var reply rowsReply
	check(json.Unmarshal(body, &reply))
	q.outline = reply
	for _, row := range reply.Absences {
		q.addRow(rowKey{}, row)
	}
	for _, m := range reply.Metrics {
		for _, view := range m.Views {
			for _, row := range slices.Concat(view.Values, view.Series) {
				q.addRow(rowKey{metric: m.Key, view: view.Kind}, row)
			}
		}
	}
}

func (q *question) addRow(key rowKey, row jsontext.Value) {
	var owner struct {
		Entity string `json:"entity_id"`
		Person string `json:"person_id"`
	}
	check(json.Unmarshal(row, &owner))
	key.person = cmp.Or(owner.Entity, owner.Person)
	q.rows[key] = append(q.rows[key], row)
}

// replyFor puts together Insight's reply for some people, whose ids are sorted as the dashboard sorts them.
func (q *question) replyFor(ids []string) []byte {
	reply := rowsReply{Absences: q.rowsOf(ids, rowKey{})}
	for _, m := range q.outline.Metrics {
		m.Views = slices.Clone(m.Views)
		for i, view := range m.Views {
			rows := q.rowsOf(ids, rowKey{metric: m.Key, view: view.Kind})
			if view.Kind == "timeseries" {
				m.Views[i].Series = rows
			} else {
				m.Views[i].Values = rows
			}
		}
		reply.Metrics = append(reply.Metrics, m)
	}
	return metric.Marshal(reply)
}

func (q *question) rowsOf(ids []string, key rowKey) []jsontext.Value {
	rows := []jsontext.Value{} // not nil, which would be left out
	for _, id := range ids {
		key.person = id
		rows = append(rows, q.rows[key]...)
	}
	return rows
}
