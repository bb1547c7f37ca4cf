package main

import (
	"errors"
	"time"
)

// Insight checks all of its definitions when it starts, and then at this interval. Such a sweep takes
// one core for most of a minute, and would slow whichever side is being timed.
const sweepEvery = 5 * time.Minute

// sweepingSQL counts Insight's queries that answer no request, and run or ended in the last 3 seconds.
const sweepingSQL = `
SELECT (SELECT count() FROM system.query_log
        WHERE event_date >= yesterday() AND event_time >= now() - 3 AND http_user_agent LIKE 'clickhouse-rs%' AND log_comment = '')
     + (SELECT count() FROM system.processes WHERE http_user_agent LIKE 'clickhouse-rs%' AND Settings['log_comment'] = '')`

// avoidSweep waits until Insight makes no sweep, and will begin none for some time.
func (s *site) avoidSweep(length time.Duration) {
	const startUp = 10 * time.Second
	if s.startedAt.IsZero() { // the stand-in makes none
		return
	}
	if untilNext := sweepEvery - time.Since(s.startedAt)%sweepEvery; untilNext < length {
		s.pause(untilNext)
	}
	s.pause(startUp - time.Since(s.startedAt)%sweepEvery)
	for began := time.Now(); s.sweeping(); s.pause(time.Second) {
		if time.Since(began) > sweepEvery {
			check(errors.New("one sweep of Insight's definitions runs into the next"))
		}
	}
}

func (s *site) sweeping() bool {
	s.sql("SYSTEM FLUSH LOGS")
	return s.sql(sweepingSQL) != "0"
}
