package upstream

import (
	"fmt"
	"sync"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/metricache/metricache/internal/metric"
)

const (
	firstChunk    = 128
	smallestChunk = 16
	chunkGrowth   = 8
	// ceilingLasts is how long a size that was too large is not tried again.
	ceilingLasts = time.Hour
)

// chunkSizes remembers for how many people at once the upstream can answer each shape of view.
// A peer view costs it most of the same work for any number, so large chunks are the cheapest.
type chunkSizes struct {
	// A chunk is quick or slow by the share that it takes of timeout.
	timeout time.Duration

	mu      sync.Mutex
	byShape *otter.Cache[string, chunkSize]
}

type chunkSize struct {
	people    int
	ceiling   int
	loweredAt time.Time
}

func newChunkSizes(timeout time.Duration) *chunkSizes {
	return &chunkSizes{timeout: timeout, byShape: otter.Must(&otter.Options[string, chunkSize]{MaximumSize: 1024})}
}

func shapeOf(view *metric.View) string {
	return fmt.Sprint(view.Tenant, view.Kind, view.Dimensions)
}

// next returns how many people to ask for, within the contract's limits on ids and rows.
func (c *chunkSizes) next(views []*metric.View) int {
	people := metric.MaxEntities
	for _, view := range views {
		size, known := c.byShape.GetIfPresent(shapeOf(view))
		if !known {
			size.people = firstChunk
		}
		people = min(people, size.people, metric.MaxRows/view.SeriesRows())
	}
	return max(people, 1)
}

// noteAnswer takes in that a chunk was answered. afterFailure says that one of twice its size was not.
func (c *chunkSizes) noteAnswer(views []*metric.View, people int, took time.Duration, afterFailure bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, view := range views {
		size, _ := c.byShape.GetIfPresent(shapeOf(view))
		if time.Since(size.loweredAt) > ceilingLasts {
			size.ceiling = metric.MaxEntities
		}
		switch {
		case afterFailure:
			size = chunkSize{people: people, ceiling: people, loweredAt: time.Now()}
		case took > c.timeout/2:
			size.people = max(people/2, smallestChunk)
		case took < c.timeout/4:
			size.people = min(max(size.people, people*chunkGrowth), size.ceiling)
		default:
			size.people = max(size.people, people)
		}
		c.byShape.Set(shapeOf(view), size)
	}
}
