package fragment

import (
	"bytes"

	"github.com/metricache/metricache/internal/flow"
)

// output collects the parts of a reply, so that it is allocated and copied once.
type output struct {
	parts  [][]byte
	memory *flow.Account
}

var comma = []byte{','}

func (o *output) add(part []byte) { o.parts = append(o.parts, part) }

func (o *output) text(text string) { o.add([]byte(text)) }

// separate puts a comma before every item but the first.
func (o *output) separate(index int) {
	if index > 0 {
		o.add(comma)
	}
}

// array writes the items that are not empty.
func (o *output) array(items [][]byte) {
	o.text("[")
	written := 0
	for _, item := range items {
		if len(item) > 0 {
			o.separate(written)
			o.add(item)
			written++
		}
	}
	o.text("]")
}

// members adds those of a JSON object to the one that is open.
func (o *output) members(object []byte) {
	if len(object) > len("{}") {
		o.add(comma)
		o.add(object[1 : len(object)-1])
	}
}

// charge counts a copy of some parts.
func (o *output) charge(parts [][]byte) error {
	const sliceBytes = 24
	total := 0
	for _, part := range parts {
		total += sliceBytes + len(part)
	}
	return o.memory.Charge(flow.Replying, total)
}

func (o *output) join() ([]byte, error) {
	if err := o.charge(o.parts); err != nil {
		return nil, err
	}
	return bytes.Join(o.parts, nil), nil
}
