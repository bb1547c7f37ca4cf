package clickhouse

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/metricache/metricache/epoch"
)

var (
	// In the merging engines a row can replace one in any other part, but only one with the same sorting key.
	anyPartitionKey = regexp.MustCompile(`\) ENGINE = (?:Replicated|Shared)?(\w*)MergeTree(?:\(.*?\))? PARTITION BY ([^']*?(?:'[\w/+-]*'[^']*?)?) (?:PRIMARY KEY .*? )?ORDER BY (.*?)(?: SAMPLE BY | TTL | SETTINGS |$)`)
	timeColumns     = regexp.MustCompile("(?: \\(|, )`([^`]+)` ((?:\\w+\\()*)(Date\\w*)(?:\\((?:\\d+(?:, )?)?(?:'([^']*)')?\\))?")
	keyWords        = regexp.MustCompile("`([^`]+)`|(\\w+)")
)

// dating is what a table's DDL says of the column whose bounds system.parts has.
type dating struct {
	epoch.Dating
	zone string // of a column of times; it is empty for the server's
}

// datingOf returns the zero value unless the parts are known to bound the dates of one column. It errs toward that.
func datingOf(ddl string) dating {
	keys := anyPartitionKey.FindStringSubmatch(ddl)
	if keys == nil {
		return dating{}
	}
	var named []string
	for _, word := range keyWords.FindAllStringSubmatch(keys[2], -1) {
		named = append(named, word[1]+word[2])
	}
	columns := timeColumns.FindAllStringSubmatch(columnsOf(ddl), -1)
	columns = slices.DeleteFunc(columns, func(column []string) bool { return !slices.Contains(named, column[1]) })
	if len(columns) != 1 {
		return dating{}
	}
	name, wrapper, kind, zone := columns[0][1], columns[0][2], columns[0][3], columns[0][4]
	merges := keys[1] != ""
	if wrapper != "" || kind == "Date32" || merges && !sortsByDate(keys[3], name) {
		return dating{}
	}
	return dating{Column: name, Timed: kind != "Date", zone: zone}
}

// sortsByDate reports whether rows with the same sorting key have the same date in a column.
func sortsByDate(key, column string) bool {
	if strings.HasPrefix(key, "(") {
		key = strings.TrimSuffix(key[1:], ")")
	}
	depth := 0
	for term := range strings.SplitSeq(strings.ReplaceAll(key, "`", ""), ", ") {
		if depth == 0 && (term == column || term == "toDate("+column+")") {
			return true
		}
		depth += strings.Count(term, "(") - strings.Count(term, ")")
	}
	return false
}

// dating is datingOf, with the server's time zone taken into account.
func (c *Client) dating(ctx context.Context, ddl string) epoch.Dating {
	d := datingOf(ddl)
	if d.Timed && d.zone == "" {
		if zones, err := c.Texts(ctx, "views", "SELECT timezone()"); err == nil {
			d.zone = zones[0]
		}
	}
	d.Local = d.Timed && strings.TrimPrefix(d.zone, "Etc/") != "UTC"
	return d.Dating
}
