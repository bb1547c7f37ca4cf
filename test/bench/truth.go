package main

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"

	"github.com/metricache/metricache/internal/route"
)

// checkReplies compares a sidecar's replies with Insight's own. Asking Insight for each would take far longer than the
// benchmark, so only a sample is compared whole, and the rows of all with its replies for many people at once.
func (s *site) checkReplies(requests, replies [][]byte) {
	const sampleSize = 16
	var sampled, ours [][]byte
	for _, i := range rand.New(rand.NewPCG(3, 3)).Perm(len(requests))[:min(sampleSize, len(requests))] {
		sampled = append(sampled, requests[i])
		ours = append(ours, replies[i])
	}
	checkWhole(sampled, ours, s.visit(s.url, sampled, 4).run().replies)

	questions := map[string]*question{}
	var asked []*question
	for _, request := range requests {
		ids, rest := splitRequest(request)
		if questions[rest] == nil {
			questions[rest] = &question{rest: rest, people: map[string]bool{}, rows: map[rowKey][]jsontext.Value{}}
		}
		for _, id := range ids {
			questions[rest].people[id] = true
		}
		asked = append(asked, questions[rest])
	}
	for _, q := range questions {
		for chunk := range slices.Chunk(slices.Sorted(maps.Keys(q.people)), 250) {
			s.fetchRows(q, chunk)
		}
	}
	for i, request := range requests {
		ids, _ := splitRequest(request)
		checkRows(request, replies[i], asked[i].replyFor(ids))
	}
}

// checkWhole compares replies with Insight's to the same requests, labels and selections included.
func checkWhole(requests, ours, theirs [][]byte) {
	for i, request := range requests {
		checkRows(request, ours[i], theirs[i])
		if !reflect.DeepEqual(withoutViews(ours[i]), withoutViews(theirs[i])) {
			check(fmt.Errorf("a reply differs from Insight's outside its views, for %.600s", request))
		}
	}
}

func withoutViews(reply []byte) map[string]any {
	var members map[string]any
	check(json.Unmarshal(reply, &members))
	metrics, _ := members["metrics"].([]any)
	for _, m := range metrics {
		delete(m.(map[string]any), "views")
	}
	return members
}

// checkRows compares two replies' views and absences.
func checkRows(request, ours, theirs []byte) {
	differences := must(route.Compare(onlyViews(ours), onlyViews(theirs)))
	if len(differences) > 0 {
		check(fmt.Errorf("a reply differs from Insight's: %+v, for %.600s", differences[0], request))
	}
	if !slices.EqualFunc(absencesOf(ours), absencesOf(theirs), maps.Equal) {
		check(fmt.Errorf("a reply's absence_context differs from Insight's, for %.600s", request))
	}
	if hasFailedView(ours) {
		check(fmt.Errorf("a reply has a failed view, for %.600s", request))
	}
}

func onlyViews(reply []byte) []byte {
	var members struct {
		Metrics []struct {
			Key   string         `json:"metric_key"`
			Views jsontext.Value `json:"views"`
		} `json:"metrics"`
	}
	check(json.Unmarshal(reply, &members))
	return must(json.Marshal(members))
}

func absencesOf(reply []byte) []map[string]any {
	var members struct {
		Absences []map[string]any `json:"absence_context"`
	}
	check(json.Unmarshal(reply, &members))
	return members.Absences
}

func hasFailedView(reply []byte) bool {
	return bytes.Contains(reply, []byte(`"view":"error"`)) || bytes.Contains(reply, []byte(`"view":"not_ready"`))
}
