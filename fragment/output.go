package fragment

import "bytes"

// output collects the parts of a reply, so that it is allocated and copied once.
type output struct{ parts [][]byte }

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

func (o *output) join() []byte { return bytes.Join(o.parts, nil) }
