package metric

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the known name that is spelled most like another, or an empty string if none is known.
func Nearest(name string, known []string) string {
	if len(known) == 0 {
		return ""
	}
	name = fmt.Sprintf("%.100s", name)
	distance := func(other string) int { return levenshtein.ComputeDistance(name, other) }
	return slices.MinFunc(known, func(a, b string) int { return cmp.Or(distance(a)-distance(b), strings.Compare(a, b)) })
}
