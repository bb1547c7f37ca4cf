package starter

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/metricache/metricache/internal/metric"
)

// Choices name the columns that are not to be guessed.
type Choices struct{ Entity, Time, Tenant string }

// Draft gives each of a table's columns its part.
type Draft struct {
	table                *Table
	entity, time, tenant Column // tenant may be zero
	measures, dimensions []Column
}

var (
	timeType   = regexp.MustCompile(`^Date`)
	idType     = regexp.MustCompile(`^(String|FixedString|UUID|U?Int\d)`)
	wholeType  = regexp.MustCompile(`^(U?Int\d|Bool)`)
	numberType = regexp.MustCompile(`^(U?Int\d|Float|Decimal|Bool)`)
	textType   = regexp.MustCompile(`^(String|FixedString|UUID|Enum|IPv)`)

	idName     = regexp.MustCompile(`(?i)^id$|_id$|(?-i:[a-z]I[dD]$)`)
	tenantName = regexp.MustCompile(`(?i)^tenant(_?id)?$`)
	personName = regexp.MustCompile(`(?i)e_?mail$|^(entity|person|user|author|member|employee|owner|actor|agent|customer|account)(_?(id|name))?$|^login$`)
	// engineArguments are a version, a sign or a mark of deletion: numbers that measure nothing.
	engineArguments = regexp.MustCompile(`^\w*(?:Replacing|Collapsing)MergeTree\((.*?)\)`)
)

// NewDraft guesses whatever was not chosen.
func NewDraft(t *Table, chosen Choices) (*Draft, error) {
	d := &Draft{table: t}
	left := slices.DeleteFunc(slices.Clone(t.Columns), t.isEngineArgument)
	var err error
	d.tenant, err = t.choose("--tenant", chosen.Tenant, left, tenantScore)
	if err != nil {
		return nil, err
	}
	left = without(left, d.tenant)
	d.time, err = t.choose("--time", chosen.Time, t.Columns, t.timeScore)
	if err != nil {
		return nil, err
	}
	d.entity, err = t.choose("--entity", chosen.Entity, left, entityScore)
	switch {
	case err != nil:
		return nil, err
	case !timeType.MatchString(d.time.Type):
		return nil, fmt.Errorf("the time of %s's rows must be a Date or a DateTime column; name one with --time", t.Name)
	case d.entity.SQL == "":
		return nil, fmt.Errorf("no column of %s seems to say whom a row is about; name one with --entity", t.Name)
	}
	for _, c := range without(left, d.entity) {
		isNumber := numberType.MatchString(c.Type)
		namesAGroup := idName.MatchString(c.Name) || c.Sorts && wholeType.MatchString(c.Type)
		if isNumber && !namesAGroup {
			d.measures = append(d.measures, c)
		} else if isNumber || textType.MatchString(c.Type) {
			d.dimensions = append(d.dimensions, c)
		}
	}
	return d, nil
}

func without(columns []Column, taken Column) []Column {
	return slices.DeleteFunc(columns, func(c Column) bool { return c == taken })
}

func (t *Table) isEngineArgument(c Column) bool {
	arguments := engineArguments.FindStringSubmatch(t.Engine)
	return arguments != nil && slices.Contains(strings.Split(arguments[1], ", "), c.SQL)
}

// choose returns the column that a flag names, or else the first candidate with the best score above zero, if any has one.
func (t *Table) choose(flag, name string, candidates []Column, score func(Column) int) (Column, error) {
	if name == "" {
		best := slices.MaxFunc(append([]Column{{}}, candidates...), func(a, b Column) int { return score(a) - score(b) })
		return best, nil
	}
	var names []string
	for _, c := range t.Columns {
		if c.Name == name {
			return c, nil
		}
		names = append(names, c.Name)
	}
	return Column{}, fmt.Errorf("%s: %s has no column %q; the nearest is %q", flag, t.Name, name, metric.Nearest(name, names))
}

func points(count int, earned bool) int {
	if earned {
		return count
	}
	return 0
}

func tenantScore(c Column) int { return points(1, tenantName.MatchString(c.Name)) }

// timeScore takes a row's version for its time only if nothing else will do.
func (t *Table) timeScore(c Column) int {
	return points(1+points(4, c.Partitions)+points(2, c.Sorts)+points(1, !t.isEngineArgument(c)), timeType.MatchString(c.Type))
}

func entityScore(c Column) int {
	score := points(8, personName.MatchString(c.Name)) + points(2, c.Sorts) + points(1, !numberType.MatchString(c.Type) || idName.MatchString(c.Name))
	return points(score, idType.MatchString(c.Type))
}
