package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/alecthomas/kong"
	"go.yaml.in/yaml/v3"
)

const envPrefix = "METRICACHE_"

// Options makes a kong parser read a grammar that embeds Config from flags, the
// environment and the --config file.
func Options() []kong.Option {
	return []kong.Option{
		kong.DefaultEnvars(strings.TrimSuffix(envPrefix, "_")),
		kong.Resolvers(&file{}),
		kong.TypeMapper(reflect.TypeFor[Bytes](), kong.MapperFunc(decodeSize)),
	}
}

func decodeSize(ctx *kong.DecodeContext, target reflect.Value) error {
	token, err := ctx.Scan.PopValue("size")
	if err != nil {
		return err
	}
	size := target.Addr().Interface().(*Bytes)
	return size.UnmarshalText([]byte(token.String()))
}

// file resolves the flags that neither the command line nor the environment sets.
type file struct {
	loaded bool
	err    error // from loading
	name   string
	values map[string]yaml.Node // by flag name
}

const yamlNull = "!!null"

// Resolve implements kong.Resolver. A nil value leaves the flag to the environment or to its default.
func (f *file) Resolve(ctx *kong.Context, _ *kong.Path, flag *kong.Flag) (any, error) {
	if !f.loaded {
		f.loaded = true
		f.err = f.load(ctx)
	}
	text, inEnvironment := lookupFlagEnv(flag)
	switch {
	case !inEnvironment:
		return f.value(flag)
	case flag.IsSlice():
		// A variable cannot be repeated, so commas split it even if the flag's own value may hold them.
		return list(kong.SplitEscaped(text, ',')), nil
	default:
		return nil, nil
	}
}

func lookupFlagEnv(flag *kong.Flag) (string, bool) {
	for _, name := range flag.Envs {
		if text, set := os.LookupEnv(name); set {
			return text, true
		}
	}
	return "", false
}

// value returns the file's value for a flag, or nil if it has none.
func (f *file) value(flag *kong.Flag) (any, error) {
	node, ok := f.values[flag.Name]
	if !ok {
		return nil, nil
	}
	if node.Alias != nil {
		node = *node.Alias
	}
	if node.Tag == yamlNull {
		return nil, nil
	}
	if flag.IsBool() {
		var yes bool
		if err := node.Decode(&yes); err == nil {
			return strconv.FormatBool(yes), nil
		}
	}
	if node.Kind == yaml.ScalarNode {
		return node.Value, nil // as written, because a password such as 007 is not a number
	}
	if flag.IsSlice() {
		var items []string
		if err := node.Decode(&items); err == nil {
			return list(items), nil
		}
	}
	return nil, f.errorAt(node, "this key takes a single value")
}

func (f *file) errorAt(node yaml.Node, format string, args ...any) error {
	return fmt.Errorf("%s: line %d: %s", f.name, node.Line, fmt.Sprintf(format, args...))
}

// list returns items in the form that kong takes for a slice.
func list(items []string) []any {
	values := make([]any, len(items))
	for i, item := range items {
		values[i] = item
	}
	return values
}

// load reads the file that --config names, if it names one.
func (f *file) load(ctx *kong.Context) error {
	flags := ctx.Flags()
	for _, flag := range flags {
		if flag.Name == "config" {
			f.name, _ = ctx.FlagValue(flag).(string)
		}
	}
	if f.name == "" {
		return nil
	}
	content, err := os.ReadFile(f.name)
	if err != nil {
		return err
	}
	settings, err := f.decode(content)
	if err != nil {
		return err
	}
	f.values = map[string]yaml.Node{}
	for key, node := range settings {
		if err := f.add(key, node, flags); err != nil {
			return err
		}
	}
	return nil
}

// quotedValue finds where the YAML library's errors repeat a value, which may be a password.
var quotedValue = regexp.MustCompile("'.*' referenced|`.*`")

// decode returns the keys and values of the file's one YAML document.
func (f *file) decode(content []byte) (map[string]yaml.Node, error) {
	documents := yaml.NewDecoder(bytes.NewReader(content))
	var settings map[string]yaml.Node
	var second yaml.Node
	err := documents.Decode(&settings)
	if err == nil {
		err = documents.Decode(&second)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("%s: %s", f.name, quotedValue.ReplaceAllString(err.Error(), "(quote it if it is text)"))
	}
	if len(second.Content) > 0 && second.Content[0].Tag != yamlNull {
		return nil, f.errorAt(second, "the settings must be one YAML document")
	}
	return settings, nil
}

// add checks one key of the file and keeps its value. A key may have _ where its flag has -.
func (f *file) add(key string, node yaml.Node, flags []*kong.Flag) error {
	name := strings.ReplaceAll(key, "_", "-")
	if _, twice := f.values[name]; twice {
		return f.errorAt(node, "%s is set twice", name)
	}
	known := slices.ContainsFunc(flags, func(flag *kong.Flag) bool { return flag.Name == name })
	if !known && !strings.HasPrefix(key, "x-") {
		return f.errorAt(node, "unknown key %q; metricache serve --help lists the keys", key)
	}
	// YAML reads an unquoted !word as a tag and &word as an anchor, which leaves the value empty.
	isEmpty := node.Kind == yaml.ScalarNode && node.Value == ""
	hasTagOrAnchor := node.Style == yaml.TaggedStyle || node.Anchor != ""
	if isEmpty && hasTagOrAnchor {
		return f.errorAt(node, "the value of %s starts with ! or &; put it in quotes", key)
	}
	f.values[name] = node
	return nil
}

// Validate implements kong.Resolver. A bad file is reported here, where no one flag takes the blame.
func (f *file) Validate(*kong.Application) error { return f.err }

// StrayVariables lists the variables that start like ours and name no flag. They are
// not an error, because Kubernetes sets some for every Service whose name starts with
// metricache. Those that look like Kubernetes's are left out.
func StrayVariables(application *kong.Application) []string {
	var known []string
	for _, command := range application.Children {
		for _, flag := range command.Flags {
			known = append(known, flag.Envs...)
		}
	}
	var stray []string
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		looksLikeOurs := strings.HasPrefix(name, envPrefix)
		fromKubernetes := strings.Contains(name, "_PORT") || strings.HasSuffix(name, "_SERVICE_HOST")
		if looksLikeOurs && !fromKubernetes && !slices.Contains(known, name) {
			stray = append(stray, name)
		}
	}
	return stray
}
