package query

import (
	"fmt"
	"slices"
)

// stages lets a scan rank the rows that it reads anyway. The statement then has three stages:
//
//  1. The innermost SELECT aggregates the rows into states, by their plain keys, and scores each group.
//  2. The next one ranks the groups by their scores.
//  3. The outermost one merges the states by rank.
//
// This type holds the columns of the first two.
type stages struct {
	keys   []string
	states []string
	scores []string // of each ranking: a group's score, and its values and labels
	ranks  []string
}

const stagesSQL = `FROM (SELECT *, %s
FROM (SELECT %s
%s
GROUP BY %s))`

// A column of the stages is named by one of these and its index.
const (
	keyPrefix   = "_key"
	statePrefix = "_state"
	scorePrefix = "_score"
	rankPrefix  = "_rank"
)

func (st *stages) addKey(key string) string { return addNumbered(&st.keys, keyPrefix, key) }

func (st *stages) addScore(score string) string { return addNumbered(&st.scores, scorePrefix, score) }

func (st *stages) addRank(rank string) string { return addNumbered(&st.ranks, rankPrefix, rank) }

// merge adds the state of an aggregate function to the first stage, and returns the call that merges it.
func (st *stages) merge(function, parameters, arguments string) string {
	state := addNumbered(&st.states, statePrefix, call(function+"State", parameters, arguments))
	return call(function+"Merge", parameters, state)
}

// wrap puts the first two stages around the FROM and WHERE clauses of the rows.
func (st *stages) wrap(rows string) string {
	firstStage := slices.Concat(
		aliased(st.keys, keyPrefix),
		aliased(st.states, statePrefix),
		aliased(st.scores, scorePrefix),
	)
	secondStage := aliased(st.ranks, rankPrefix)
	keyNames := make([]string, len(st.keys))
	for i := range keyNames {
		keyNames[i] = numbered(keyPrefix, i)
	}
	return fmt.Sprintf(stagesSQL, commas(secondStage), commas(firstStage), rows, commas(keyNames))
}

// The stages hold every bucket of every group, whereas a subquery first cuts the
// groups to a few. Past so many states, the subquery's second pass is cheaper.
const (
	maxStates            = 10_000
	maxStatesForEveryone = 200_000 // for all rankings together
)

// maxGroups is the Statement's MaxGroups.
func (s *scan) maxGroups() int {
	switch {
	case s.stages == nil:
		return 0
	case s.isForEveryone():
		return maxStatesForEveryone / len(s.stages.scores)
	default:
		return maxStates
	}
}
