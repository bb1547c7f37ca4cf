package clickhouse

import "time"

const (
	clockSQL     = "SELECT toUnixTimestamp64Micro(now64(6))"
	mostReadings = 1000
)

// logProgress tells how far the servers have written their query logs, though each has a clock of its own:
//  1. a reading notes each server's time, and is itself logged;
//  2. a later one finds each log written past that time;
//  3. so every query that ended before step 1 is in them.
type logProgress struct {
	of       *servers
	readings []clockReading // that the logs have not passed yet
}

// clockReading is when a reading began: by our clock, and by each server's in Unix microseconds.
type clockReading struct {
	ours   time.Time
	theirs []int64
}

func (p *logProgress) noteReading(of *servers, began time.Time, clocks []int64) {
	if of != p.of {
		*p = logProgress{of: of}
	}
	p.readings = append(p.readings[max(0, len(p.readings)-mostReadings):], clockReading{began, clocks})
}

// completeUntil takes the time of each log's latest entry. It returns zero if they have passed no further reading.
func (p *logProgress) completeUntil(written []int64) time.Time {
	var complete time.Time
	for len(p.readings) > 0 && p.readings[0].passedBy(written) {
		complete = p.readings[0].ours
		p.readings = p.readings[1:]
	}
	return complete
}

func (r clockReading) passedBy(written []int64) bool {
	if len(written) != len(r.theirs) {
		return false
	}
	for server, latest := range written {
		if latest < r.theirs[server] {
			return false
		}
	}
	return true
}
