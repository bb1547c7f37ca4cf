package config

import (
	"bytes"
	"cmp"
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
		kong.TypeMapper(reflect.TypeFor[Bytes](), kong.MapperFunc(func(ctx *kong.DecodeContext, target reflect.Value) error {
			token, err := ctx.Scan.PopValue("size")
			if err != nil {
				return err
			}
			return target.Addr().Interface().(*Bytes).UnmarshalText([]byte(token.String()))
		})),
	}
}

// file resolves the flags that neither the command line nor the environment sets.
type file struct {
	read   bool
	err    error
	name   string
	values map[string]yaml.Node
}

// Resolve implements kong.Resolver, whose signature needs the any.
func (f *file) Resolve(ctx *kong.Context, _ *kong.Path, flag *kong.Flag) (any, error) {
	if !f.read {
		f.read, f.err = true, f.load(ctx)
	}
	for _, name := range flag.Envs {
		if text, set := os.LookupEnv(name); set && flag.IsSlice() {
			return list(kong.SplitEscaped(text, ',')), nil // even for a flag whose own value may hold commas
		} else if set {
			return nil, nil
		}
	}
	node, ok := f.values[flag.Name]
	if !ok {
		return nil, nil
	}
	if node.Alias != nil {
		node = *node.Alias
	}
	var yes bool
	var items []string
	switch {
	case node.Tag == "!!null":
		return nil, nil
	case flag.IsBool() && node.Decode(&yes) == nil:
		return strconv.FormatBool(yes), nil
	case node.Kind == yaml.ScalarNode:
		return node.Value, nil // as written: a password such as 007 is no number
	case flag.IsSlice() && node.Decode(&items) == nil:
		return list(items), nil
	}
	return nil, fmt.Errorf("%s: line %d: this key takes a single value", f.name, node.Line)
}

func list(items []string) []any {
	values := make([]any, len(items))
	for i, item := range items {
		values[i] = item
	}
	return values
}

// quotedValue finds where the YAML library's errors repeat a value, which may be a password.
var quotedValue = regexp.MustCompile("'.*' referenced|`.*`")

func (f *file) load(ctx *kong.Context) error {
	for _, flag := range ctx.Flags() {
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
	var values map[string]yaml.Node
	var more yaml.Node
	documents := yaml.NewDecoder(bytes.NewReader(content))
	if err := cmp.Or(documents.Decode(&values), documents.Decode(&more)); err != nil && !errors.Is(err, io.EOF) {
		return fmt.Errorf("%s: %s", f.name, quotedValue.ReplaceAllString(err.Error(), "(quote it if it is text)"))
	}
	if len(more.Content) > 0 && more.Content[0].Tag != "!!null" {
		return fmt.Errorf("%s: line %d: the settings must be one YAML document", f.name, more.Line)
	}
	f.values = map[string]yaml.Node{}
	for key, node := range values {
		name := strings.ReplaceAll(key, "_", "-")
		known := slices.ContainsFunc(ctx.Flags(), func(flag *kong.Flag) bool { return flag.Name == name })
		if _, twice := f.values[name]; twice {
			return fmt.Errorf("%s: line %d: %s is set twice", f.name, node.Line, name)
		}
		if !known && !strings.HasPrefix(key, "x-") {
			return fmt.Errorf("%s: line %d: unknown key %q; metricache serve --help lists the keys", f.name, node.Line, key)
		}
		if node.Kind == yaml.ScalarNode && node.Value == "" && (node.Anchor != "" || node.Style == yaml.TaggedStyle) {
			return fmt.Errorf("%s: line %d: the value of %s starts with ! or &; put it in quotes", f.name, node.Line, key)
		}
		f.values[name] = node
	}
	return nil
}

// Validate implements kong.Resolver. A bad file is reported here, where no one flag takes the blame.
func (f *file) Validate(*kong.Application) error { return f.err }

// StrayVariables lists the variables that start like ours and name no flag. They are
// no error, because Kubernetes sets some for every Service whose name starts with metricache.
func StrayVariables(application *kong.Application) (stray []string) {
	var known []string
	for _, command := range application.Children {
		for _, flag := range command.Flags {
			known = append(known, flag.Envs...)
		}
	}
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if strings.HasPrefix(name, envPrefix) && !slices.Contains(known, name) && !strings.Contains(name, "_PORT") && !strings.HasSuffix(name, "_SERVICE_HOST") {
			stray = append(stray, name)
		}
	}
	return stray
}
