package metric

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// decoder takes members out of objects, so that what is left is unknown. It keeps the first error.
type decoder struct {
	objects []object
	err     error
}

type object struct {
	*decoder
	path    string
	members map[string]jsontext.Value
}

func (d *decoder) object(path string, raw jsontext.Value) object {
	o := object{decoder: d, path: path}
	if raw.Kind() != '{' || json.Unmarshal(raw, &o.members) != nil {
		o.fail("*", "must be an object that names each member once")
	}
	d.objects = append(d.objects, o)
	return o
}

func (o object) fail(name, problem string) {
	if o.err == nil {
		o.err = fmt.Errorf("%w: %s%.64s %s", ErrShape, o.path, name, problem)
	}
}

// optional takes a member that may be absent or null.
func optional[T any](o object, name, want string) *T {
	raw, ok := o.members[name]
	delete(o.members, name)
	var value *T
	if ok && json.Unmarshal(raw, &value) != nil {
		o.fail(name, "must be "+want)
	}
	return value
}

func required[T any](o object, name, want string) (value T) {
	if found := optional[T](o, name, want); found != nil {
		return *found
	}
	o.fail(name, "is required and must be "+want)
	return value
}

// list takes an array. It keeps one item more than limit, which is enough for
// validation to refuse it and spares the work of decoding the rest.
func (o object) list(name string, isRequired bool, limit int) []jsontext.Value {
	raw, present := o.members[name]
	delete(o.members, name)
	if !present && !isRequired {
		return nil
	}
	if raw.Kind() != '[' {
		o.fail(name, "must be an array")
		return nil
	}
	var items []jsontext.Value
	tokens := jsontext.NewDecoder(bytes.NewBuffer(raw))
	_, err := tokens.ReadToken()
	for err == nil && tokens.PeekKind() != ']' && len(items) <= limit {
		var item jsontext.Value
		item, err = tokens.ReadValue()
		items = append(items, slices.Clone(item))
	}
	if err != nil {
		o.fail(name, "must be an array")
	}
	return items
}

func (o object) strings(name string, isRequired bool) []string {
	items := o.list(name, isRequired, maxEntities)
	texts := make([]string, len(items))
	for i, item := range items {
		text, err := jsontext.AppendUnquote(nil, item)
		if err != nil {
			o.fail(name, "must hold strings")
		}
		texts[i] = string(text)
	}
	return texts
}
