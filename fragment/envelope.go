package fragment

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"

	"github.com/metricache/metricache/internal/metric"
)

// Envelope holds the members that an upstream sent around a fragment. Each value is a JSON object.
type Envelope struct {
	// Computation names the metric's computation and its arguments.
	Computation jsontext.Value `json:"computation,omitempty"`
	// Labels is set if the result's labels were not those of the listing. Listed is then the listing's LabelsDigest.
	Labels jsontext.Value `json:"labels,omitempty"`
	Listed string         `json:"listed,omitempty"`
	// NoAbsences says of an AbsenceView that the reply had no such member.
	NoAbsences bool `json:"no_absences,omitzero"`

	Unknown Unknown `json:"unknown,omitzero"`
	// Source is set along with Unknown, unless that is known to hold for any entities.
	Source Source `json:"source,omitzero"`
}

// Unknown holds the members that we do not know, as one JSON object for each level of the reply.
type Unknown struct {
	Reply     jsontext.Value `json:"reply,omitempty"`
	Metric    jsontext.Value `json:"metric,omitempty"`
	Selection jsontext.Value `json:"selection,omitempty"`
	View      jsontext.Value `json:"view,omitempty"`
}

// IsZero reports whether there are none.
func (u Unknown) IsZero() bool { return len(u.Reply)+len(u.Metric)+len(u.Selection)+len(u.View) == 0 }

// Source describes the request that unknown members came with.
type Source struct {
	Entities string `json:"entities"` // an EntitiesDigest
	Count    int    `json:"count"`
	// Named says that the members spell one of its ids.
	Named bool `json:"named,omitzero"`
}

// LabelsDigest identifies a metric's labels.
func LabelsDigest(m *metric.Metric) string { return EntitiesDigest([]string{string(m.Head())}) }

// Independent reports whether equal members from two requests show that they do not depend on who is asked for.
func (s Source) Independent(other Source) bool {
	return !s.Named && !other.Named && s.Count != other.Count
}

// Equal reports whether two envelopes hold the same members.
func (e *Envelope) Equal(other *Envelope) bool {
	sameView := bytes.Equal(e.Unknown.View, other.Unknown.View) && e.NoAbsences == other.NoAbsences
	return sameView && e.sameMetric(other) && bytes.Equal(e.Unknown.Reply, other.Unknown.Reply)
}

func (e *Envelope) sameMetric(other *Envelope) bool {
	return bytes.Equal(e.Computation, other.Computation) &&
		bytes.Equal(e.Labels, other.Labels) &&
		bytes.Equal(e.Unknown.Metric, other.Unknown.Metric) &&
		bytes.Equal(e.Unknown.Selection, other.Unknown.Selection)
}

// noEnvelope is that of a fragment around which there was nothing that we could not write ourselves.
var noEnvelope = &Envelope{}

// openEnvelopes gives each piece its envelope. It reports false if they cannot stand in one reply.
func (s *sheet) openEnvelopes() bool {
	for i := range s.pieces {
		p := &s.pieces[i]
		if !s.openEnvelope(p) {
			return false
		}
		// A part for the second window stands apart from its metric's. But it is our own SQL's, and has no envelope to compare.
		firstOfMetric := &s.pieces[i-p.position.View]
		sameReply := bytes.Equal(p.envelope.Unknown.Reply, s.pieces[0].envelope.Unknown.Reply)
		if !sameReply || !p.envelope.sameMetric(firstOfMetric.envelope) {
			return false
		}
	}
	return true
}

// openEnvelope does that for one piece, whose fragments may come from many requests.
//
// We cannot know what an unknown member means. It might count, or even name, the other people
// of the request that it came with. So it is used only for the same entities, or where
// requests for different numbers of entities brought the same one.
func (s *sheet) openEnvelope(p *piece) bool {
	var last []byte
	var holdsHere bool
	p.envelope = nil
	for _, fragment := range p.fragments() {
		raw := fragment.open().Envelope
		if p.envelope != nil && bytes.Equal(raw, last) {
			continue
		}
		last = raw
		envelope, err := decodeEnvelope(raw)
		if err != nil {
			return false
		}
		if p.envelope == nil {
			p.envelope = envelope
		}
		outdatedLabels := envelope.Listed != "" && envelope.Listed != LabelsDigest(p.View.Metric)
		if outdatedLabels || !envelope.Equal(p.envelope) {
			return false
		}
		source := envelope.Source
		forAnyone := source == Source{} || source.Independent(p.envelope.Source)
		holdsHere = holdsHere || forAnyone || source.Entities == s.plan.entities
	}
	return holdsHere
}

func decodeEnvelope(raw []byte) (*Envelope, error) {
	if len(raw) == 0 {
		return noEnvelope, nil
	}
	envelope := &Envelope{}
	return envelope, json.Unmarshal(raw, envelope)
}

// Encode returns the envelope as a Wrapping takes it.
func (e *Envelope) Encode() []byte {
	if e.Equal(noEnvelope) {
		return nil
	}
	return metric.Marshal(e)
}
