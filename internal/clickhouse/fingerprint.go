package clickhouse

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/metricache/metricache/epoch"
)

// NoPartsGrant is the reason that no relation has an epoch until an operator grants that.
const NoPartsGrant = "the ClickHouse user lacks SELECT on system.parts or system.tables"

const (
	zeroUUID    = "00000000-0000-0000-0000-000000000000"
	deepestView = 8
	// profileLasts is how long a change to the user's profile can go unnoticed.
	profileLasts = 10 * time.Second
)

// Fingerprinter is an epoch.Source. It is not safe for concurrent use.
type Fingerprinter struct {
	client      *Client
	definitions map[place]definition
	recent      *otter.Cache[scope, finding]
	// seesPolicies holds for one whole reading. Without it, filterChecks stand in.
	seesPolicies     bool
	policiesDeniedAt time.Time
	filterChecks     map[epoch.Relation]filterCheck
}

// place is a relation at our address or, with a cluster, on the shards of that.
type place struct {
	cluster string
	table   epoch.Relation
}

// NewFingerprinter returns a Fingerprinter that has analysed no relation yet.
func NewFingerprinter(client *Client) *Fingerprinter {
	return &Fingerprinter{
		client: client.OneThread().Unlogged(), recent: newRecentFindings(),
		definitions: map[place]definition{}, filterChecks: map[epoch.Relation]filterCheck{},
	}
}

// survey is all that one reading has found.
type survey struct {
	// reader names the user and the profile, either of which can change what a table shows.
	reader epoch.Digest
	here   tables
	// elsewhere has the relations that other servers have too, or whose rows they have.
	elsewhere map[epoch.Relation]*spread
}

// Fingerprint reads the epochs of relations.
func (f *Fingerprinter) Fingerprint(ctx context.Context, relations []epoch.Relation, purpose epoch.Purpose) (epoch.Snapshot, error) {
	found, err := f.survey(ctx, relations, purpose)
	problem := ""
	if stuck, isStuck := errors.AsType[*ProfileError](err); isStuck {
		problem = stuck.Text
	} else if IsDenied(err) {
		problem = NoPartsGrant
	} else if err != nil {
		return nil, err
	}
	snapshot := epoch.Snapshot{}
	for _, relation := range relations {
		if problem != "" {
			snapshot[relation] = &epoch.Epoch{Uncacheable: problem}
		} else {
			snapshot[relation] = f.epoch(relation, found, deepestView).Sealed()
		}
	}
	return snapshot, nil
}

func (f *Fingerprinter) survey(ctx context.Context, relations []epoch.Relation, purpose epoch.Purpose) (survey, error) {
	f.seesPolicies = time.Since(f.policiesDeniedAt) > policiesRetry
	p, err := f.client.profileSince(ctx, time.Now().Add(-profileLasts))
	if err != nil {
		return survey{}, err
	}
	here, err := f.readWithUnderlying(ctx, relations)
	if err != nil {
		return survey{}, err
	}
	if !f.seesPolicies {
		f.lookForFilters(ctx, here, purpose)
	}
	found := survey{reader: epoch.DigestOf(f.client.User(), string(p.digest[:])), here: here, elsewhere: f.readElsewhere(ctx, here)}
	return found, context.Cause(ctx)
}

// readWithUnderlying reads what was under the relations' views last time along with them, and reads again if that has changed.
func (f *Fingerprinter) readWithUnderlying(ctx context.Context, relations []epoch.Relation) (tables, error) {
	read := tables{}
	for range deepestView {
		wanted := f.withUnderlying(relations)
		if read.hasAll(wanted) {
			break
		}
		readings, err := f.readTables(ctx, ownAddress, wanted)
		if err != nil {
			return nil, err
		}
		read = readings[0]
		for _, relation := range wanted {
			f.updateDefinition(ctx, ownAddress, relation, read[relation])
		}
	}
	return read, nil
}

// withUnderlying adds to relations all that their views are known to read.
func (f *Fingerprinter) withUnderlying(relations []epoch.Relation) []epoch.Relation {
	all := slices.Clone(relations)
	for i := 0; i < len(all); i++ {
		for _, under := range f.definitions[place{table: all[i]}].reads {
			if !slices.Contains(all, under) {
				all = append(all, under)
			}
		}
	}
	return all
}

func (f *Fingerprinter) epoch(relation epoch.Relation, found survey, depth int) *epoch.Epoch {
	t := found.here[relation]
	d := f.definitions[place{table: relation}]
	if reason := f.whyUncacheable(relation, found, depth); reason != "" {
		return &epoch.Epoch{Uncacheable: reason, Spread: found.elsewhere[relation] != nil}
	}
	identity := t.identity()
	e := &epoch.Epoch{
		Tables: map[epoch.Relation]epoch.Proof{relation: {UUID: t.uuid}},
		Parts:  slices.Clip(t.parts),
		Dated:  d.dated,
		Dating: d.dating,
		Stored: t.files.With(epoch.DigestOf(columnsOf(t.ddl))),
	}
	if d.hasParts {
		e.Tables[relation] = epoch.ProofOfParts(t.parts)
	}
	if others := found.elsewhere[relation]; others != nil {
		identity = others.layOver(e, relation)
	}
	e.Base = epoch.DigestOf(string(identity[:]), string(found.reader[:]))
	for _, under := range d.reads {
		inner := f.epoch(under, found, depth-1).Sealed()
		if inner.Uncacheable != "" {
			return &epoch.Epoch{Uncacheable: "it is a view of " + under.String() + ", and " + inner.Uncacheable, Spread: inner.Spread}
		}
		maps.Copy(e.Tables, inner.Tables)
		e.Dated = d.dated && inner.Dated
		below := inner.Whole
		if e.Dated { // the parts then count one by one
			below = inner.Base
		}
		e.Base = epoch.DigestOf(string(e.Base[:]), string(below[:]))
		e.Parts = append(e.Parts, inner.Parts...)
		e.Spread = e.Spread || inner.Spread
	}
	return e
}

// whyUncacheable returns an empty string if the relation itself has a fingerprint.
func (f *Fingerprinter) whyUncacheable(relation epoch.Relation, found survey, depth int) string {
	if reason := whyNoFingerprint(found.here[relation], f.definitions[place{table: relation}]); reason != "" {
		return reason
	}
	others := found.elsewhere[relation]
	switch {
	case depth == 0:
		return "it is a view that is nested too deeply"
	case !f.seesPolicies && f.filterChecks[relation].filtered:
		return "a row policy may hide some of its rows, and we may not follow its changes; " + f.client.PoliciesGrant()
	case others != nil:
		return others.problem
	}
	return ""
}

// whyNoFingerprint is whyUncacheable for what one server says.
func whyNoFingerprint(t *table, d definition) string {
	switch {
	case t == nil || t.engine == "":
		return "it does not exist, or the ClickHouse user has no grant on it"
	case t.uuid == zeroUUID:
		return "it has a zero UUID; move it to an Atomic database"
	case t.mutationsOnTheFly:
		return "apply_mutations_on_fly is on, so its rows can change before its parts do"
	case d.problem != "":
		return d.problem
	case d.hasParts && t.rows > 0 && len(t.parts) == 0:
		// The two halves of the reading are no snapshot. This one would pass for the table when it was empty.
		return "it has rows, but system.parts shows none of them"
	}
	return ""
}
