package inject

import (
	"slices"

	"go.yaml.in/yaml/v3"
)

// node is a place in a document. The zero value is one that does not exist, and may be read like an empty one.
type node struct{ *yaml.Node }

func scalar(text string) node { return encode(text) }

func encode(value any) node {
	n := node{&yaml.Node{}}
	_ = n.Encode(value) // it is one of our own values
	return n
}

func (n node) exists() bool { return n.Node != nil && n.Tag != "!!null" }

// get follows the keys of mappings.
func (n node) get(path ...string) node {
	if len(path) == 0 {
		return n
	}
	if at := n.indexOf(path[0]); at >= 0 {
		return node{n.Content[at]}.get(path[1:]...)
	}
	return node{}
}

// indexOf returns where a mapping has the value of a key, or -1.
func (n node) indexOf(key string) int {
	for i := 0; n.exists() && n.Kind == yaml.MappingNode && i < len(n.Content); i += 2 {
		if n.Content[i].Value == key {
			return i + 1
		}
	}
	return -1
}

func (n node) text(path ...string) string {
	if found := n.get(path...); found.exists() {
		return found.Value
	}
	return ""
}

// texts returns a mapping of scalars.
func (n node) texts() map[string]string {
	texts := map[string]string{}
	for i := 0; n.exists() && n.Kind == yaml.MappingNode && i < len(n.Content); i += 2 {
		texts[n.Content[i].Value] = n.Content[i+1].Value
	}
	return texts
}

func (n node) set(key string, value node) {
	if at := n.indexOf(key); at >= 0 {
		n.Content[at] = value.Node
	} else {
		n.Content = append(n.Content, scalar(key).Node, value.Node)
	}
}

func (n node) items() []node {
	var items []node
	for i := 0; n.exists() && n.Kind == yaml.SequenceNode && i < len(n.Content); i++ {
		items = append(items, node{n.Content[i]})
	}
	return items
}

// named returns the item of a list that has a name.
func (n node) named(name string) node {
	for _, item := range n.items() {
		if item.text("name") == name {
			return item
		}
	}
	return node{}
}

// put adds an item to a list, in place of any that has its name.
func (n node) put(item node) {
	if old := n.named(item.text("name")); old.exists() {
		*old.Node = *item.Node
	} else {
		n.Content = append(n.Content, item.Node)
	}
}

func (n node) prepend(item node) { n.Content = slices.Insert(n.Content, 0, item.Node) }

func (n node) dropComments() {
	n.HeadComment = ""
	for _, child := range n.Content {
		node{child}.dropComments()
	}
}
