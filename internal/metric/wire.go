package metric

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Marshal encodes one of the project's own types, which cannot fail. Bytes
// that are not UTF-8 come out as U+FFFD.
func Marshal[T any](value T) []byte {
	encoded, err := json.Marshal(&value, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		panic(err)
	}
	return encoded
}

// OpenObject drops a JSON object's closing brace, so that members can follow.
func OpenObject(object []byte) []byte { return object[: len(object)-1 : len(object)-1] }

// Entity is the entity of a request or a selection as JSON spells it.
type Entity struct {
	Type EntityType `json:"type"`
	IDs  []string   `json:"ids,omitempty"`
}

// Entity spells the request's entity, narrowed to ids.
func (r *Request) Entity(ids []string) Entity {
	if r.EntityType == Tenant {
		ids = nil
	}
	return Entity{Type: r.EntityType, IDs: ids}
}

// Body is a request as JSON spells it.
type Body struct {
	Entity  Entity           `json:"entity"`
	Period  Span             `json:"period"`
	Metrics []jsontext.Value `json:"metrics"`
}

// Ask spells views of one metric as an item of Body.Metrics.
func Ask(views ...*View) jsontext.Value {
	type groupLimit struct {
		Count     int    `json:"count"`
		RankBy    string `json:"rank_by_metric"`
		Remainder bool   `json:"include_remainder"`
	}
	type view struct {
		Kind       Kind        `json:"view"`
		Bucket     Bucket      `json:"bucket,omitzero"`
		Dimensions []string    `json:"dimensions,omitempty"`
		Limit      *groupLimit `json:"group_limit,omitzero"`
	}
	spelled := make([]view, len(views))
	for i, v := range views {
		spelled[i] = view{Kind: v.Kind, Bucket: v.Bucket, Dimensions: v.Dimensions}
		if v.Limit != nil {
			spelled[i].Limit = &groupLimit{v.Limit.Count, v.Limit.RankBy.Key, v.Limit.Remainder}
		}
	}
	return Marshal(struct {
		Key     string   `json:"metric_key"`
		Filters []Filter `json:"filters,omitempty"`
		Views   []view   `json:"views"`
	}{views[0].Metric.Key, views[0].Filters, spelled})
}
