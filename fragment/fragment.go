// Package fragment answers a request from fragments: it splits the request,
// keys each part by its SQL and its tables' epochs, looks the parts up, has an
// Origin compute the rest, and assembles the reply.
package fragment

import (
	"encoding/binary"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/metricache/metricache/internal/metric"
)

// Fragment is a result in the form in which it is stored and sent: a kind, the
// length of the extras, the extras, and the body. A nil Fragment is a miss.
// A change to this form, or to a population's, takes a new keyVersion.
type Fragment []byte

const (
	resultKind       = 'r'
	violationKind    = 'v'
	noPopulationKind = 'b'
)

var (
	// NoPopulation stands for a population that cannot be had, as when it would take too much memory.
	NoPopulation = pack(noPopulationKind, nil, nil)
	// NoPopulationYet stands for one that a later try may get. It is never stored.
	NoPopulationYet = pack(noPopulationKind, nil, []byte("yet"))
)

// Result holds a row or a view as JSON, or a population. An empty body says
// that the entity has no row. extras may be nil.
func Result(body []byte, extras *Extras) Fragment {
	if extras == nil {
		return pack(resultKind, nil, body)
	}
	return pack(resultKind, metric.Marshal(extras), body)
}

// Refusal holds the reason that a view has no result for this data.
func Refusal(violation *metric.Violation) Fragment {
	return pack(violationKind, nil, metric.Marshal(violation))
}

func pack(kind byte, extras, body []byte) Fragment {
	f := append(make([]byte, 0, 3+len(extras)+len(body)), kind)
	return append(append(binary.AppendUvarint(f, uint64(len(extras))), extras...), body...)
}

// split returns kind 0 for bytes that are no fragment.
func (f Fragment) split() (kind byte, extras, body []byte) {
	if len(f) < 2 || f[0] != resultKind && f[0] != violationKind && f[0] != noPopulationKind {
		return 0, nil, nil
	}
	length, n := binary.Uvarint(f[1:])
	if n <= 0 || length > uint64(len(f)-1-n) {
		return 0, nil, nil
	}
	return f[0], f[1+n:][:length], f[1+n:][length:]
}

func (f Fragment) kind() byte {
	kind, _, _ := f.split()
	return kind
}

// body returns the result, or the *metric.Violation that stands in its place.
func (f Fragment) body() ([]byte, error) {
	kind, _, body := f.split()
	if kind != violationKind {
		return body, nil
	}
	violation := &metric.Violation{}
	if err := json.Unmarshal(body, violation); err != nil {
		return nil, err
	}
	return nil, violation
}

// Extras holds the members that an upstream sent around a fragment and that we
// do not know, as one JSON object for each level.
type Extras struct {
	// Asked identifies the entities of the request that they came with.
	Asked     string         `json:"asked"`
	Reply     jsontext.Value `json:"reply,omitempty"`
	Metric    jsontext.Value `json:"metric,omitempty"`
	Selection jsontext.Value `json:"selection,omitempty"`
	View      jsontext.Value `json:"view,omitempty"`
}
