package metric

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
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
		if err := entry.check(sources); err != nil {
			return nil, err
		}
		sources[entry.Source.Key] = entry
	}
	catalog := &Catalog{Metrics: map[string]*Metric{}}
	for _, entry := range all.Metrics {
		metric, err := entry.build(sources)
		if err != nil {
			return nil, err
		}
		if catalog.Metrics[metric.Key] != nil {
			return nil, entry.at.errorf("metric_key", "metric %q is defined twice", metric.Key)
		}
		catalog.Metrics[metric.Key] = metric
	}
	if len(catalog.Metrics) == 0 {
		names := make([]string, len(files))
		for i, file := range files {
			names[i] = file.Name
		}
		return nil, fmt.Errorf("%s: line 1: the catalog defines no metrics", strings.Join(names, ", "))
	}
	return catalog, nil
}

type document struct {
	Sources []*sourceEntry       `yaml:"sources"`
	Metrics []*metricEntry       `yaml:"metrics"`
	Others  map[string]yaml.Node `yaml:",inline"`
}

var goTypeInMessage = regexp.MustCompile(`field (\S+) not found in type .*`)

// read appends the entries of every YAML document in file. It decodes each
// twice, because the decoder gives either unknown keys or positions, not both.
func (d *document) read(file File) error {
	strict, loose := yaml.NewDecoder(bytes.NewReader(file.Content)), yaml.NewDecoder(bytes.NewReader(file.Content))
	strict.KnownFields(true)
	for {
		var next document
		var nodes struct{ Sources, Metrics []yaml.Node }
		err := strict.Decode(&next)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = loose.Decode(&nodes)
		}
		if err != nil {
			message := strings.TrimPrefix(strings.TrimPrefix(err.Error(), "yaml: "), "unmarshal errors:\n  ")
			return errors.New(goTypeInMessage.ReplaceAllString(message, `unknown key "$1"`))
		}
		for key, node := range next.Others {
			if node.Anchor == "" && !strings.HasPrefix(key, "x-") {
				return fmt.Errorf("line %d: unknown key %q; a catalog has sources and metrics", node.Line, key)
			}
		}
		for i, entry := range next.Sources {
			if entry != nil {
				entry.at = position{file.Name, &nodes.Sources[i]}
				d.Sources = append(d.Sources, entry)
			}
		}
		for i, entry := range next.Metrics {
			if entry != nil {
				entry.at = position{file.Name, &nodes.Metrics[i]}
				d.Metrics = append(d.Metrics, entry)
			}
		}
	}
}

// position is where an entry stands.
type position struct {
	file string
	node *yaml.Node
}

// errorf reports a fault at the dotted path of keys, or as near to it as the entry goes.
func (p position) errorf(path, format string, args ...any) error {
	node, line := p.node, p.node.Line
	for key := range strings.SplitSeq(path, ".") {
		for i := 0; i+1 < len(node.Content); i += 2 {
			if node.Content[i].Value == key {
				node, line = node.Content[i+1], node.Content[i].Line
				break
			}
		}
	}
	return fmt.Errorf("%s: line %d: %s", p.file, line, fmt.Sprintf(format, args...))
}
