package metric

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

const knownComputations = "sum, count, median, distinct_count, mean, min, max, stddev, increase, " +
	"!ratio {scale: N}, !percentile {q: N}, !quantile {level: N}"

// parseComputation reads a bare name, or a tag with arguments such as !ratio {scale: 100}.
func parseComputation(node *yaml.Node) (Computation, error) {
	name, arguments, err := splitComputation(node)
	if err != nil {
		return Computation{}, err
	}
	c := Computation{Aggregate: Aggregate(name)}
	switch c.Aggregate {
	case Sum, Count, Median, DistinctCount, Mean, Min, Max, Deviation:
		// These take no arguments.
	case Quantile:
		c.Level, err = arguments.takeLevel(Quantile, "level")
	case Percentile:
		c.Q, err = arguments.takeLevel(Percentile, "q")
	case Increase:
		c.Lookback, err = arguments.takeLookback()
	case Ratio:
		c.Scale, err = arguments.takeScale()
		denominator := Aggregate(cmp.Or(arguments.take("denominator_aggregation").Value, string(Sum)))
		c.PerSubject = denominator == DistinctCount
		err = cmp.Or(err, oneOf("denominator_aggregation", string(denominator), string(Sum), string(DistinctCount)))
	default:
		err = fmt.Errorf("computation %q is none of: %s", name, knownComputations)
	}
	if err != nil {
		return Computation{}, err
	}
	if len(arguments) > 0 {
		unknown := slices.Sorted(maps.Keys(arguments))
		return Computation{}, fmt.Errorf("unknown key %q in computation %s", unknown[0], name)
	}
	return c, nil
}

// splitComputation returns a computation's name and its arguments.
func splitComputation(node *yaml.Node) (string, computationArguments, error) {
	if node.Alias != nil {
		node = node.Alias
	}
	tag := strings.TrimPrefix(node.Tag, "!")
	if node.Kind != yaml.MappingNode {
		return cmp.Or(node.Value, tag), nil, nil
	}
	var arguments map[string]yaml.Node
	err := node.Decode(&arguments)
	return tag, arguments, err
}

// computationArguments holds the arguments that are not yet taken, so what is left at the end is unknown.
type computationArguments map[string]yaml.Node

func (a computationArguments) take(key string) yaml.Node {
	node := a[key]
	delete(a, key)
	return node
}

// takeNumber reports false unless the argument is a finite number.
func (a computationArguments) takeNumber(key string) (float64, bool) {
	node := a.take(key)
	value := math.NaN() // a missing or null argument leaves it so
	err := node.Decode(&value)
	return value, err == nil && finite(value)
}

func (a computationArguments) takeLevel(of Aggregate, key string) (*float64, error) {
	level, ok := a.takeNumber(key)
	if !ok || level < 0 || level > 1 {
		return nil, fmt.Errorf("a %[1]s needs a %[2]s from 0 to 1, as in !%[1]s {%[2]s: 0.95}", of, key)
	}
	return &level, nil
}

func (a computationArguments) takeScale() (*float64, error) {
	scale, ok := a.takeNumber("scale")
	if !ok {
		return nil, errors.New("a ratio needs a number as its scale, as in !ratio {scale: 100}")
	}
	return &scale, nil
}

func (a computationArguments) takeLookback() (time.Duration, error) {
	node := a.take("lookback")
	lookback, err := parseLookback(cmp.Or(node.Value, "1d"))
	if err != nil || lookback < 0 || lookback > maxDays*day {
		return 0, fmt.Errorf("an increase's lookback is a duration of up to %dd, as in !increase {lookback: 90m}", maxDays)
	}
	return lookback, nil
}

// parseLookback reads a Go duration, or a number of days such as 7d.
func parseLookback(text string) (time.Duration, error) {
	days, inDays := strings.CutSuffix(text, "d")
	if !inDays {
		return time.ParseDuration(text)
	}
	// Go has no unit for days, so read them as hours. The cap keeps a huge number from overflowing.
	hours, err := time.ParseDuration(days + "h")
	return 24 * min(hours, maxDays*day), err
}
