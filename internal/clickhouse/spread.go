package clickhouse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/metricache/metricache/epoch"
)

// spread is what other servers say of a relation: its replicas and, for a Distributed table, its shards.
type spread struct {
	problem string
	// identities has that of each copy. It is a set, so that it does not matter which server our address has reached.
	identities map[epoch.Digest]bool
	uuids      map[string]bool
	parts      []epoch.Part
	// sharded is set for a Distributed table, and dated if all of its shards' tables are.
	sharded, dated bool
	dating         epoch.Dating
}

// elsewhereTime keeps a frozen server from taking the epochs of tables that are not on it.
const elsewhereTime = epoch.ReadTimeout * 3 / 4

// readElsewhere returns a spread for each relation that is not on our server alone.
func (f *Fingerprinter) readElsewhere(ctx context.Context, here tables) map[epoch.Relation]*spread {
	ctx, cancel := context.WithTimeout(ctx, elsewhereTime)
	defer cancel()
	all := map[epoch.Relation]*spread{}
	spreadOf := func(relation epoch.Relation) *spread {
		if all[relation] == nil {
			all[relation] = &spread{identities: map[epoch.Digest]bool{}, uuids: map[string]bool{}}
		}
		return all[relation]
	}
	replicated := map[*servers][]epoch.Relation{}
	sharded := map[*servers][]epoch.Relation{}
	for relation, t := range here {
		if t.engine == "" {
			continue
		}
		replicas, err := f.client.clusters.replicasOf(ctx, relation.Database, t.engine)
		if err != nil {
			spreadOf(relation).problem = unseen("replicas", err)
		} else if replicas != ownAddress {
			replicated[replicas] = append(replicated[replicas], relation)
		}
		if t.engine != "Distributed" || f.definitions[place{table: relation}].problem != "" {
			continue
		}
		shards, err := f.client.clusters.named(ctx, shardedOf(t.ddl).cluster)
		if err != nil {
			spreadOf(relation).problem = unseen("shards", err)
		} else {
			sharded[shards] = append(sharded[shards], relation)
		}
	}
	for replicas, relations := range replicated {
		readings, err := f.readTables(ctx, replicas, relations)
		for _, relation := range relations {
			spreadOf(relation).addReplicas(here[relation], copiesOf(relation, readings), err)
		}
	}
	for shards, relations := range sharded {
		f.readShards(ctx, shards, here, relations, spreadOf)
	}
	return all
}

func unseen(what string, err error) string {
	server, isOne := errors.AsType[*serverError](err)
	switch {
	case !isOne || isFromServer(err) && !IsBadLogin(err) && !IsDenied(err):
		return fmt.Sprintf("we cannot see all of its %s: %s", what, describe(err))
	case IsDenied(err):
		return fmt.Sprintf("we cannot see all of its %s: give our ClickHouse user the same grants on %s", what, server.address)
	default: // without the error's text, which differs each time
		return fmt.Sprintf("we cannot see all of its %s: let our ClickHouse user log in at %s, or else grant it READ ON REMOTE", what, server.address)
	}
}

func copiesOf(relation epoch.Relation, readings []tables) []*table {
	copies := make([]*table, len(readings))
	for i, read := range readings {
		copies[i] = read[relation]
	}
	return copies
}

// addReplicas takes in the other copies of a relation that our address has shown as own.
func (s *spread) addReplicas(own *table, copies []*table, err error) {
	if err != nil {
		s.problem = unseen("replicas", err)
		return
	}
	if !isReplicated(own.engine) { // a server that lacks it cannot answer for it either
		copies = slices.DeleteFunc(copies, func(t *table) bool { return t.engine == "" })
	}
	copies = append(copies, own)
	for _, t := range copies {
		s.uuids[t.uuid] = true
	}
	s.addCopies(copies)
}

// addCopies takes in tables that should hold the same rows. A part that not all of them have is disputed.
func (s *spread) addCopies(copies []*table) {
	holders := map[epoch.Part]int{}
	for _, t := range copies {
		reason := whyNoFingerprint(t, definition{hasParts: hasParts(t.engine)})
		if reason != "" {
			s.problem = cmp.Or(s.problem, "on another server, "+reason)
		} else if t.shape() != copies[0].shape() {
			s.problem = cmp.Or(s.problem, "its replicas differ in its definition or its row policies")
		}
		s.identities[t.identity()] = true
		for _, part := range t.parts {
			holders[part]++
		}
	}
	for part, count := range holders {
		part.Disputed = count < len(copies)
		s.parts = append(s.parts, part)
	}
}

// shape is equal for copies that show the same rows for the same parts. A table's DDL may name its replica.
func (t *table) shape() epoch.Digest {
	if hasParts(t.engine) {
		return t.policies.With(epoch.DigestOf(t.engine, columnsOf(t.ddl)))
	}
	return t.policies.With(epoch.DigestOf(t.ddl))
}

// readShards reads the tables behind some Distributed ones.
func (f *Fingerprinter) readShards(
	ctx context.Context, shards *servers, here tables, relations []epoch.Relation, spreadOf func(epoch.Relation) *spread,
) {
	var behind []epoch.Relation
	for _, relation := range relations {
		behind = append(behind, shardedOf(here[relation].ddl).table)
	}
	readings, err := f.readTables(ctx, shards, behind)
	for i, relation := range relations {
		s := spreadOf(relation)
		if err != nil {
			s.problem = unseen("shards", err)
			continue
		}
		if len(s.identities) == 0 {
			s.identities[here[relation].identity()] = true
		}
		f.addShards(ctx, s, shards, behind[i], copiesOf(behind[i], readings))
	}
}

func (f *Fingerprinter) addShards(ctx context.Context, s *spread, shards *servers, local epoch.Relation, copies []*table) {
	first := copies[0]
	if first.engine != "" && !hasParts(first.engine) {
		s.problem = "its shards' table has the engine " + first.engine + ", and no parts to fingerprint"
		return
	}
	f.updateDefinition(ctx, shards, local, first)
	d := f.definitions[place{shards.cluster, local}]
	s.problem = cmp.Or(s.problem, d.problem)
	s.sharded = true
	s.dated = !slices.ContainsFunc(copies, func(t *table) bool { return !isDated(t.ddl) })
	if !slices.ContainsFunc(copies, func(t *table) bool { return datingOf(t.ddl) != datingOf(first.ddl) }) {
		s.dating = d.dating
	}
	if slices.ContainsFunc(copies, func(t *table) bool { return t.engine != "" && t.shape() != first.shape() }) {
		s.problem = cmp.Or(s.problem, "its shards' tables differ in their definitions or their row policies")
	}
	for _, replicas := range shards.shards {
		var ofShard []*table
		for _, server := range replicas {
			ofShard = append(ofShard, copies[server])
		}
		s.addCopies(ofShard)
	}
}

// layOver puts what all servers say in place of what one has said of a relation, and returns its identity.
func (s *spread) layOver(e *epoch.Epoch, relation epoch.Relation) epoch.Digest {
	e.Spread = true
	e.Parts = s.parts
	if s.sharded {
		e.Dated = s.dated
		e.Dating = s.dating
	}
	if proof := e.Tables[relation]; len(s.uuids) > 1 {
		proof.UUID = ""
		e.Tables[relation] = proof
	}
	var sum epoch.Sum
	for identity := range maps.Keys(s.identities) {
		sum.Add(identity)
	}
	return sum.With(epoch.Digest{})
}

func hasParts(engine string) bool { return strings.HasSuffix(engine, "MergeTree") }
