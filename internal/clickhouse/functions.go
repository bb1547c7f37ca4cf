package clickhouse

import (
	"context"
	"slices"
	"strings"
)

// arrayJoin is flagged because it changes the number of rows, not because its result varies.
const changingFunctionsSQL = `SELECT name FROM system.functions
WHERE name = 'groupArraySample' OR NOT is_aggregate AND NOT ifNull(deterministic, 0) AND 'arrayJoin' NOT IN (name, alias_to)`

// ChangingFunction returns one of functions whose result can change while no table does, or an empty string.
func (c *Client) ChangingFunction(ctx context.Context, functions []string) (string, error) {
	if len(functions) == 0 {
		return "", nil
	}
	changing, err := c.Texts(ctx, "views", changingFunctionsSQL)
	for _, name := range functions {
		if slices.ContainsFunc(changing, func(known string) bool { return strings.EqualFold(known, name) }) {
			return name, nil
		}
	}
	return "", err
}
