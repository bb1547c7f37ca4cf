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
	within                   map[float64]float64 // how many requests took at most so many seconds
}

// sample reads the present counts from the histogram of request times. It leaves out requests that failed.
func (p *Page) sample() sample {
	s := sample{at: time.Now(), within: map[float64]float64{}}
	families, _ := p.options.Metrics.Gather() // it returns what it could gather
	for _, family := range families {
		if family.GetName() != "metricache_request_duration_seconds" {
			continue
		}
		for _, series := range family.GetMetric() {
			histogram := series.GetHistogram()
			count := float64(histogram.GetSampleCount())
			outcome := series.GetLabel()[0].GetValue()
			switch outcome {
			case "error":
				continue
			case "hit":
				s.hits = count
				s.hitSeconds = histogram.GetSampleSum()
			default:
				s.others += count
				s.otherSeconds += histogram.GetSampleSum()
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
	ticker := time.NewTicker(sampleEvery)
	defer ticker.Stop()
	for {
		p.addSample(p.sample())
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

func (p *Page) addSample(s sample) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.history = append(p.history, s)
	if len(p.history) > keptSamples {
		p.history = p.history[1:]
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
	// Find the bucket that holds the rank, and take its requests to be evenly spread.
	var lower, withinLower float64
	for _, upper := range slices.Sorted(maps.Keys(s.within)) {
		withinUpper := s.within[upper] - since.within[upper]
		if withinUpper >= rank {
			seconds := lower + (upper-lower)*(rank-withinLower)/(withinUpper-withinLower)
			return 1000 * seconds
		}
		lower = upper
		withinLower = withinUpper
	}
	return 1000 * lower // the rank lies beyond the last bucket
}

// saved is how much longer the hits would have taken at the mean time of the other requests.
func (s sample) saved() time.Duration {
	if s.others == 0 {
		return 0
	}
	secondsWithoutCache := s.hits * s.otherSeconds / s.others
	seconds := max(0, secondsWithoutCache-s.hitSeconds)
	return time.Duration(seconds * float64(time.Second))
}
