package metric

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"regexp"
	"slices"
)

// decoder takes members out of objects, so that what is left is unknown. It keeps the first error.
type decoder struct {
	objects []*object
	err     error
}

// object is a JSON object of a request, with the members that are not yet taken.
type object struct {
	*decoder
	path    string // for messages; it is empty or ends in a dot
	kind    string // for messages too, as in "a period view"; it may be empty
	members map[string]jsontext.Value
	known   []string // the names that were looked for
}

func (d *decoder) object(path string, raw jsontext.Value) *object {
	const problem = "must be an object that names each member once"
	o := &object{decoder: d, path: path}
	if raw.Kind() != '{' {
		o.fail("*", problem)
	} else if err := json.Unmarshal(raw, &o.members); err != nil {
		o.fail("*", problem)
	}
	d.objects = append(d.objects, o)
	return o
}

// fail notes a problem with a member, unless there was one before.
func (o *object) fail(name, problem string) {
	if o.err == nil {
		o.err = fmt.Errorf("%w: %s%.64s %s", ErrShape, o.path, name, problem)
	}
}

// take removes a member and returns it.
func (o *object) take(name string) (jsontext.Value, bool) {
	o.known = append(o.known, name)
	raw, present := o.members[name]
	delete(o.members, name)
	return raw, present
}

// optional takes a member that may be absent or null. Want describes its type for the error.
func optional[T any](o *object, name, want string) *T {
	raw, present := o.take(name)
	if !present {
		return nil
	}
	var value *T
	if err := json.Unmarshal(raw, &value); err != nil {
		o.fail(name, "must be "+want)
	}
	return value
}

// required takes a member that must be present and not null.
func required[T any](o *object, name, want string) T {
	value := optional[T](o, name, want)
	if value == nil {
		o.fail(name, "is required and must be "+want)
		var zero T
		return zero
	}
	return *value
}

// list takes an array. It keeps one item more than limit, which is enough for
// validation to refuse it and spares the work of decoding the rest.
func (o *object) list(name string, isRequired bool, limit int) []jsontext.Value {
	raw, present := o.take(name)
	if !present && !isRequired {
		return nil
	}
	if raw.Kind() != '[' {
		o.fail(name, "must be an array")
		return nil
	}
	items, err := firstItems(raw, limit+1)
	if err != nil {
		o.fail(name, "must be an array")
	}
	return items
}

// firstItems returns up to count items of an array.
func firstItems(array jsontext.Value, count int) ([]jsontext.Value, error) {
	tokens := jsontext.NewDecoder(bytes.NewBuffer(array))
	if _, err := tokens.ReadToken(); err != nil { // the opening bracket
		return nil, err
	}
	var items []jsontext.Value
	for len(items) < count && tokens.PeekKind() != ']' {
		item, err := tokens.ReadValue()
		if err != nil {
			return nil, err
		}
		items = append(items, slices.Clone(item))
	}
	return items, nil
}

// strings takes an array of strings. No such array in a request may be longer than that of the ids.
func (o *object) strings(name string, isRequired bool) []string {
	return o.unquote(name, o.list(name, isRequired, MaxEntities))
}

var wholeNumber = regexp.MustCompile(`^-?\d+$`)

// ids is strings, but takes whole numbers too.
func (o *object) ids(name string, isRequired bool) []string {
	items := o.list(name, isRequired, MaxEntities)
	for i, item := range items {
		if item.Kind() != '0' {
			continue
		}
		if !wholeNumber.Match(item) {
			o.fail(name, "must hold strings or whole numbers")
		}
		items[i] = jsontext.Value(`"` + string(item) + `"`)
	}
	return o.unquote(name, items)
}

func (o *object) unquote(name string, items []jsontext.Value) []string {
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
