package fragment

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/internal/metric"
	"github.com/metricache/metricache/internal/query"
)

// keyVersion changes whenever a stored form does, because releases share a Redis during a rollout.
const keyVersion = "v1:"

// TenantKeys is how the keys of a tenant's fragments start.
func TenantKeys(tenant string) string { return keyVersion + tenant + ":" }

// Plan is a request split into parts. It never changes, and serves any number of askings.
type Plan struct {
	Request *metric.Request

	parts     []part
	relations []epoch.Relation
	entities  string // EntitiesDigest of the request
	tooMany   bool   // keys to look up
	paged     bool
}

// part is one view of the request.
type part struct {
	probe
	metric, index int
	// basis holds the populations that the view can be read out of, if any.
	basis []probe
}

// probe is a view with all that its key needs but the epochs.
type probe struct {
	view   *metric.View
	digest [16]byte
	reads  []query.Read
}

// Split plans a request.
func (e *Engine) Split(request *metric.Request) *Plan {
	p := &Plan{Request: request}
	keys := 0
	for i, selection := range request.Metrics {
		for j, view := range selection.Views {
			p.parts = append(p.parts, part{probe: probe{view: view}, metric: i, index: j})
			p.paged = p.paged || view.Page != nil
			if keys++; view.PerEntity() {
				keys += len(request.IDs) - 1
			}
		}
	}
	if p.tooMany = keys > e.MaxKeys; (p.tooMany || e.Cache == nil) && !p.paged {
		return p
	}
	p.entities = EntitiesDigest(request.IDs)
	for i := range p.parts {
		part := &p.parts[i]
		part.probe = e.probe(part.view)
		for _, read := range part.reads {
			if relation := epoch.Relation(read.Relation); relation.Name != "" && !slices.Contains(p.relations, relation) {
				p.relations = append(p.relations, relation)
			}
		}
		// A ranking, the choice of a bucket and a page each depend on who else is asked for.
		rankedAlone := len(request.IDs) == 1 && e.Compiler.RanksOwnRows(part.view)
		if e.PopulationBytes == 0 || part.view.Limit != nil && !rankedAlone || part.view.Auto || part.view.Page != nil {
			continue
		}
		for _, view := range part.view.Basis() {
			if view == part.view {
				part.basis = append(part.basis, part.probe)
			} else {
				part.basis = append(part.basis, e.probe(view))
			}
		}
	}
	return p
}

func (e *Engine) probe(view *metric.View) probe {
	return probe{view: view, digest: e.Compiler.Digest(view), reads: e.Compiler.Reads(view)}
}

// EntitiesDigest identifies a list of ids. Callers choose them, hence SHA-256.
func EntitiesDigest(ids []string) string {
	sum := sha256.Sum256([]byte(strings.Join(ids, ",")))
	return hex.EncodeToString(sum[:16])
}

// version is a probe under some epochs: what its keys have in common.
type version struct {
	tenant string
	digest string // empty if the view cannot be cached
	rows   uint64 // that a query for everyone would read, at most
}

func (e *Engine) version(p *probe, epochs epoch.Snapshot) version {
	v := version{tenant: p.view.Tenant}
	if epochs == nil {
		return v
	}
	text := append(append(make([]byte, 0, 128), p.digest[:]...), e.Revision...)
	for _, read := range p.reads {
		current := epochs[epoch.Relation(read.Relation)]
		if current == nil || current.Uncacheable != "" {
			return v
		}
		digest, rows := current.Digest(read.First, read.Last)
		text, v.rows = append(text, digest[:]...), v.rows+rows
	}
	sum := xxh3.Hash128(text).Bytes()
	v.digest = hex.EncodeToString(sum[:])
	return v
}

// everyone takes the place of an id in the key of a population.
const everyone = "all"

// key names the fragment for an id, an EntitiesDigest or everyone. The hash tag
// comes from the id, so that one person's rows share a Redis Cluster slot
// while a tenant's spread over all of them.
func (v version) key(id string) string {
	if v.digest == "" {
		return ""
	}
	tag := id
	if id == everyone {
		tag = v.digest
	}
	return keyVersion + v.tenant + ":{" + tag[len(tag)-3:] + "}:" + v.digest + ":" + id
}
