package metric

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// File is a catalog file's name, for messages, and its content.
type File struct {
	Name    string
	Content []byte
}

// ParseCatalog merges files into one catalog. A metric may use a source from
// any of them. The error names the file, the line and the cause.
func ParseCatalog(files ...File) (*Catalog, error) {
	var all document
	for _, file := range files {
		if err := all.read(file); err != nil {
			return nil, fmt.Errorf("%s: %w", file.Name, err)
		}
	}
	sources := map[string]*sourceEntry{}
	for _, entry := range all.Sources {
		if err := entry.build(sources); err != nil {
			return nil, err
		}
		sources[entry.Source.Key] = entry
	}
	cohorts := map[string]*Source{}
	for _, entry := range all.Cohorts {
		built, err := entry.build(cohorts)
		if err != nil {
			return nil, err
		}
		cohorts[entry.Key] = built
	}
	catalog := &Catalog{Metrics: map[string]*Metric{}}
	for _, entry := range all.Metrics {
		metric, err := entry.build(sources, cohorts)
		if err != nil {
			return nil, err
		}
		if catalog.Metrics[metric.Key] != nil {
			return nil, entry.at.errorf("metric_key", "metric %q is defined twice", metric.Key)
		}
		catalog.Metrics[metric.Key] = metric
	}
	if len(catalog.Metrics) == 0 {
		return nil, fmt.Errorf("%s: line 1: the catalog defines no metrics", fileNames(files))
	}
	return catalog, nil
}

func fileNames(files []File) string {
	names := make([]string, len(files))
	for i, file := range files {
		names[i] = file.Name
	}
	return strings.Join(names, ", ")
}

// document is one YAML document of a catalog, or several merged.
type document struct {
	Sources []*sourceEntry       `yaml:"sources"`
	Cohorts []*cohortsEntry      `yaml:"cohorts"`
	Metrics []*metricEntry       `yaml:"metrics"`
	Others  map[string]yaml.Node `yaml:",inline"`
}

// documentNodes holds the YAML nodes of a document's entries, which know their lines.
type documentNodes struct{ Sources, Cohorts, Metrics []yaml.Node }

// read appends the entries of every YAML document in file. It decodes each
// twice, because the decoder gives either unknown keys or positions, not both.
func (d *document) read(file File) error {
	strict := yaml.NewDecoder(bytes.NewReader(file.Content))
	strict.KnownFields(true)
	loose := yaml.NewDecoder(bytes.NewReader(file.Content))
	for {
		var next document
		err := strict.Decode(&next)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return plainYAMLError(err)
		}
		var nodes documentNodes
		if err := loose.Decode(&nodes); err != nil {
			return plainYAMLError(err)
		}
		if err := next.checkOtherKeys(); err != nil {
			return err
		}
		d.merge(file.Name, next, nodes)
	}
}

// checkOtherKeys allows a further top-level key only if it holds an anchor or starts with x-.
func (d *document) checkOtherKeys() error {
	for key, node := range d.Others {
		if !holdsAnchor(&node) && !strings.HasPrefix(key, "x-") {
			return fmt.Errorf("line %d: unknown key %q; a catalog has sources, cohorts and metrics", node.Line, key)
		}
	}
	return nil
}

// holdsAnchor reports whether a node, or one of its own items, has one.
func holdsAnchor(node *yaml.Node) bool {
	return node.Anchor != "" || slices.ContainsFunc(node.Content, func(item *yaml.Node) bool { return item.Anchor != "" })
}

// merge appends the entries of next that are not null, each with its position.
func (d *document) merge(fileName string, next document, nodes documentNodes) {
	for i, entry := range next.Sources {
		if entry != nil {
			entry.at = position{file: fileName, node: &nodes.Sources[i]}
			d.Sources = append(d.Sources, entry)
		}
	}
	for i, entry := range next.Cohorts {
		if entry != nil {
			entry.at = position{file: fileName, node: &nodes.Cohorts[i]}
			d.Cohorts = append(d.Cohorts, entry)
		}
	}
	for i, entry := range next.Metrics {
		if entry != nil {
			entry.at = position{file: fileName, node: &nodes.Metrics[i]}
			d.Metrics = append(d.Metrics, entry)
		}
	}
}

var goTypeInMessage = regexp.MustCompile(`field (\S+) not found in type .*`)

// plainYAMLError rewords an error of the YAML library for someone who knows only the file.
func plainYAMLError(err error) error {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	message = strings.TrimPrefix(message, "unmarshal errors:\n  ")
	if place, found := strings.CutSuffix(message, "found character that cannot start any token"); found {
		// The library leaves the line out if it is the first.
		message = cmp.Or(place, "line 1: ") + "YAML allows no tab in an indentation, no Markdown fence, and no unquoted value that starts with `, @ or %"
	}
	return errors.New(goTypeInMessage.ReplaceAllString(message, `unknown key "$1"`))
}

// position is where an entry stands.
type position struct {
	file string
	node *yaml.Node
}

// errorf reports a fault at the dotted path of keys, or as near to it as the entry goes.
func (p position) errorf(path, format string, args ...any) error {
	node := p.node
	line := node.Line
	for key := range strings.SplitSeq(path, ".") {
		// The content of a mapping alternates between keys and values.
		for i := 0; i+1 < len(node.Content); i += 2 {
			if node.Content[i].Value == key {
				line = node.Content[i].Line
				node = node.Content[i+1]
				break
			}
		}
	}
	return fmt.Errorf("%s: line %d: %s", p.file, line, fmt.Sprintf(format, args...))
}
