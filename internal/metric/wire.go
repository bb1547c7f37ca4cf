package metric

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"slices"
)

// Marshal encodes one of the project's own types, which cannot fail. Bytes
// that are not UTF-8 come out as U+FFFD.
func Marshal[T any](value T) []byte {
	encoded, err := json.Marshal(&value, jsontext.AllowInvalidUTF8(true), json.Deterministic(true))
	if err != nil {
		panic(err)
	}
	return encoded
}

// OpenObject drops a JSON object's closing brace, so that members can follow.
func OpenObject(object []byte) []byte { return slices.Clip(object[:len(object)-1]) }

// Entity is the entity of a request or a selection as JSON spells it.
type Entity struct {
	Type EntityType `json:"type"`
	IDs  []string   `json:"ids,omitempty"`
	All  bool       `json:"all,omitzero"`
}

// Entity spells the request's entity.
func (r *Request) Entity() Entity {
	if r.EntityType == Tenant {
		return Entity{Type: Tenant}
	}
	return Entity{Type: r.EntityType, IDs: r.IDs, All: r.ForEveryone()}
}

// RequestFor returns the request for some views. They must have the same tenant and windows,
// and those of one metric the same filters and different kinds.
func RequestFor(ids []string, views ...*View) *Request {
	first := views[0]
	r := &Request{
		Tenant: first.Tenant, EntityType: first.EntityType(), IDs: ids,
		Period: first.Period, CompareTo: first.Relay.CompareTo,
	}
	for _, view := range views {
		at := slices.IndexFunc(r.Metrics, func(s Selection) bool { return s.Metric.Key == view.Metric.Key })
		if at < 0 {
			at = len(r.Metrics)
			r.Metrics = append(r.Metrics, Selection{Metric: view.Metric, Filters: view.Filters})
		}
		r.Metrics[at].Views = append(r.Metrics[at].Views, view)
	}
	return r
}

// Body spells the request for an upstream. It leaves out what only our own SQL has.
func (r *Request) Body() []byte {
	metrics := make([]jsontext.Value, len(r.Metrics))
	for i, selection := range r.Metrics {
		metrics[i] = selection.spell()
	}
	return Marshal(struct {
		Entity    Entity           `json:"entity"`
		Period    Span             `json:"period"`
		CompareTo Span             `json:"compare_to,omitzero"`
		Metrics   []jsontext.Value `json:"metrics"`
	}{r.Entity(), r.Period.Span(), r.CompareTo, metrics})
}

func (s Selection) spell() jsontext.Value {
	if s.Foreign() {
		return s.Views[0].Relay.Raw
	}
	views := make([]jsontext.Value, len(s.Views))
	for i, view := range s.Views {
		views[i] = view.spell()
	}
	return Marshal(struct {
		Key     string           `json:"metric_key"`
		Filters []Filter         `json:"filters,omitempty"`
		Views   []jsontext.Value `json:"views"`
	}{s.Metric.Key, s.Filters, views})
}

func (v *View) spell() jsontext.Value {
	if v.Kind == UnknownView {
		return v.Relay.Raw
	}
	type groupLimit struct {
		Count     int    `json:"count"`
		RankBy    string `json:"rank_by_metric"`
		Remainder bool   `json:"include_remainder"`
	}
	var limit *groupLimit
	if v.Limit != nil {
		limit = &groupLimit{v.Limit.Count, v.Limit.RankBy.Key, v.Limit.Remainder}
	}
	return Marshal(struct {
		Kind       Kind        `json:"view"`
		CohortKey  *string     `json:"cohort_key,omitzero"`
		Bucket     Bucket      `json:"bucket,omitzero"`
		Dimensions []string    `json:"dimensions,omitempty"`
		Limit      *groupLimit `json:"group_limit,omitzero"`
	}{v.Kind, v.Relay.CohortKey, v.Bucket, v.Dimensions, limit})
}
