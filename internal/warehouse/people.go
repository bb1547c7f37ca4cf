package warehouse

import (
	"context"
	"slices"
	"sync"

	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/internal/clickhouse"
	"github.com/metricache/metricache/internal/metric"
)

// mostPeople bounds the list. A population of more would not fit the default memory.
const mostPeople = 50_000

// People lists those of the cohort table. It reads the table again only when that has changed.
type People struct {
	origin *Origin
	epochs *epoch.Reader

	// The last list is kept, since builds come in runs for one tenant.
	mu     sync.Mutex
	tenant string
	epoch  epoch.Digest
	ids    []string
}

// NewPeople returns People that has read nothing yet.
func NewPeople(origin *Origin, epochs *epoch.Reader) *People {
	return &People{origin: origin, epochs: epochs}
}

// Of returns the people who may be a tenant's. Without a cohort table that we may read, there are none.
func (p *People) Of(ctx context.Context, tenant string) ([]string, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	cohorts := epoch.Relation(p.origin.compiler.Cohorts())
	epochs, err := p.epochs.Read(ctx, []epoch.Relation{cohorts})
	if err != nil {
		return nil, err
	}
	content, hasEpoch := epochs.Content(epoch.Read{Relation: cohorts})
	if hasEpoch && p.tenant == tenant && p.epoch == content.Digest {
		return slices.Clone(p.ids), nil
	}
	texts, err := p.origin.options.Client.Texts(ctx, "people", p.origin.compiler.People(tenant, mostPeople))
	if clickhouse.IsMissing(err) || clickhouse.IsDenied(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	p.tenant = tenant
	p.epoch = content.Digest
	p.ids = nil
	for _, text := range texts {
		if id, isID := metric.ParseID(text); isID {
			p.ids = append(p.ids, id)
		}
	}
	return slices.Clone(p.ids), nil
}
