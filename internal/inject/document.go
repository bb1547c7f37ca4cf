package inject

import (
	"fmt"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/metricache/metricache/internal/metric"
)

// document is one of a YAML stream, with its text as it came.
type document struct {
	separator string // the line before it, if there is one
	text      string
	root      node
}

// A line that starts with three dashes ends a document wherever it stands, since the lines of a block of text are indented.
var separatorLine = regexp.MustCompile(`(?m)^---[ \t]*(#.*)?\r?(\n|\z)`)

func split(manifests []byte) ([]*document, error) {
	decoded, err := metric.Text(manifests)
	if err != nil {
		return nil, err
	}
	stream := string(decoded)
	separators := append([]string{""}, separatorLine.FindAllString(stream, -1)...)
	var documents []*document
	for i, text := range separatorLine.Split(stream, -1) {
		root, err := parse(text)
		if err != nil {
			return nil, fmt.Errorf("document %d of the input: %w", i+1, err)
		}
		documents = append(documents, &document{separator: separators[i], text: text, root: root})
	}
	return documents, nil
}

func parse(text string) (node, error) {
	var parsed yaml.Node
	if err := yaml.Unmarshal([]byte(text), &parsed); err != nil || len(parsed.Content) == 0 {
		return node{}, err
	}
	return node{parsed.Content[0]}, nil
}

// rewrite replaces the text by that of the root.
func (d *document) rewrite() {
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	_ = encoder.Encode(d.root.Node) // it was YAML before
	d.text = text.String()
}

func join(documents []*document) []byte {
	var stream []byte
	for _, d := range documents {
		if len(stream) > 0 && stream[len(stream)-1] != '\n' {
			stream = append(stream, '\n')
		}
		stream = append(stream, d.separator+d.text...)
	}
	return stream
}
