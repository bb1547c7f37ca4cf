package hold

import (
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/internal/metric"
)

// claimTime bounds how long taking a hold may last, and so how long a crash leaves its clones.
const claimTime = 20 * time.Second

// take points r at the present and writes it.
//
// A sweep on any replica may run meanwhile, and drops each clone that no record names. So:
//  1. a claim on every clone is written before that clone is made or reused;
//  2. a clone is reused only if a hold still has it after the claim was written.
//
// A clone is thus named by some record from its birth to its last use.
func (k *Keeper) take(ctx context.Context, r *record) error {
	ctx, cancel := context.WithTimeout(ctx, claimTime)
	defer cancel()
	relations := k.options.Relations()
	r.taken = time.Now().Truncate(time.Microsecond)
	epochs, err := k.options.Epochs.Read(ctx, relations)
	if err != nil {
		return err
	}
	if err := checkOneServer(relations, epochs); err != nil {
		return err
	}
	reusable, err := k.clonesOf(ctx, epochs)
	if err != nil {
		return err
	}
	names := make([]string, len(relations))
	for i := range names {
		names[i] = clonePrefix + strings.ToLower(rand.Text())
	}
	claim := record{id: rand.Text(), taken: r.taken, expires: r.taken.Add(claimTime)}
	claim.clones = slices.AppendSeq(slices.Clone(names), maps.Values(reusable))
	if err := k.write(ctx, claim); err != nil {
		return err
	}
	defer func() {
		claim.released = true
		_ = k.write(context.WithoutCancel(ctx), claim) // or else it expires
	}()
	reusable, err = k.clonesOf(ctx, epochs)
	if err != nil {
		return err
	}

	r.tables = nil
	r.clones = nil
	for i, relation := range relations {
		t := table{Relation: relation, Clone: reusable[relation], Epoch: epochs[relation]}
		if !slices.Contains(claim.clones, t.Clone) {
			t, err = k.clone(ctx, relation, epochs[relation], names[i])
			if err != nil {
				return err
			}
		}
		r.tables = append(r.tables, t)
		if t.Clone != "" {
			r.clones = append(r.clones, t.Clone)
		}
	}
	r.expires = time.Now().Add(k.options.Idle)
	return k.write(ctx, *r)
}

// checkOneServer fails if a table is on several servers. A clone, and the record of a hold, are on one alone.
func checkOneServer(relations []epoch.Relation, epochs epoch.Snapshot) error {
	for _, relation := range relations {
		if epochs[relation].Spread {
			description := "a hold cannot be made, because " + relation.String() + " is on several servers, as replicas or as shards"
			return &metric.Violation{Field: "hold", Description: description, Reason: "NOT_HOLDABLE"}
		}
	}
	return nil
}

// clonesOf finds, for each relation, a live hold's clone of the same epoch. Of several it always picks the same.
func (k *Keeper) clonesOf(ctx context.Context, epochs epoch.Snapshot) (map[epoch.Relation]string, error) {
	records, err := k.live(ctx, time.Now())
	clones := map[epoch.Relation]string{}
	for _, r := range records {
		for _, t := range r.tables {
			present := epochs[t.Relation]
			sameEpoch := present != nil && t.Clone != "" && present.Whole == t.Epoch.Whole
			if sameEpoch && t.Clone > clones[t.Relation] {
				clones[t.Relation] = t.Clone
			}
		}
	}
	return clones, err
}
