package admin

import (
	"context"
	"maps"
	"math"
	"slices"
	"time"
)

const (
	sampleEvery = 5 * time.Second
	keptSamples = int(time.Hour / sampleEvery)
)

// sample is the server's counts of answered requests at one moment.
type sample struct {
	at                       time.Time
	hits, others             float64
	hitSeconds, otherSeconds float64
	within                   map[float64]float64 // requests by the upper bound of their time
}

func (p *Page) sample() sample {
	s := sample{at: time.Now(), within: map[float64]float64{}}
	families, _ := p.Metrics.Gather() // it returns what it could gather
	for _, family := range families {
		if family.GetName() != "metricache_request_duration_seconds" {
			continue
		}
		for _, series := range family.GetMetric() {
			histogram := series.GetHistogram()
			switch count := float64(histogram.GetSampleCount()); series.GetLabel()[0].GetValue() {
			case "error":
				continue
			case "hit":
				s.hits, s.hitSeconds = count, histogram.GetSampleSum()
			default:
				s.others, s.otherSeconds = s.others+count, s.otherSeconds+histogram.GetSampleSum()
			}
			for _, bucket := range histogram.GetBucket() {
				s.within[bucket.GetUpperBound()] += float64(bucket.GetCumulativeCount())
			}
		}
	}
	return s
}

// Record keeps the last hour's samples, until ctx ends.
func (p *Page) Record(ctx context.Context) {
	for ticks := time.Tick(sampleEvery); ; {
		s := p.sample()
		p.mu.Lock()
		p.history = append(p.history[max(0, len(p.history)+1-keptSamples):], s)
		p.mu.Unlock()
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
	}
}

func (s sample) requests() float64 { return s.hits + s.others }

// hitRate is the percentage of hits since an earlier sample, or NaN without requests.
func (s sample) hitRate(since sample) float64 {
	return 100 * (s.hits - since.hits) / (s.requests() - since.requests())
}

// milliseconds estimates a quantile of the requests' time since an earlier sample, or gives NaN.
func (s sample) milliseconds(since sample, level float64) float64 {
	rank := level * (s.requests() - since.requests())
	if rank == 0 {
		return math.NaN()
	}
	var lower, below float64
	for _, upper := range slices.Sorted(maps.Keys(s.within)) {
		count := s.within[upper] - since.within[upper]
		if count >= rank {
			return 1000 * (lower + (upper-lower)*(rank-below)/(count-below))
		}
		lower, below = upper, count
	}
	return 1000 * lower
}

// saved is how much longer the hits would have taken at the mean time of the other requests.
func (s sample) saved() time.Duration {
	if s.others == 0 {
		return 0
	}
	return time.Duration(max(0, s.hits*s.otherSeconds/s.others-s.hitSeconds) * float64(time.Second))
}
