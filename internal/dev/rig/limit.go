package rig

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"
)

// What each of Insight's routes takes.
const (
	requestsPerSecond = 50
	requestBurst      = 100
)

// rateLimit is a token bucket. It lets everything pass until it is enabled.
type rateLimit struct {
	mu      sync.Mutex
	enabled bool
	tokens  float64
	filled  time.Time
}

func (l *rateLimit) enable() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.enabled = true
	l.tokens = requestBurst
	l.filled = time.Now()
}

// take uses up one token, and reports whether there was one.
func (l *rateLimit) take(now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.enabled {
		return true
	}
	if now.After(l.filled) {
		l.tokens = min(requestBurst, l.tokens+now.Sub(l.filled).Seconds()*requestsPerSecond)
		l.filled = now
	}
	if l.tokens < 1 {
		return false
	}
	l.tokens--
	return true
}

// TooManyRequests answers as one of Insight's services does beyond its rate limit.
// Only this reply has rate-limit headers: one that succeeds does not say how near the limit is.
func TooManyRequests(w http.ResponseWriter) {
	header := w.Header()
	header.Set("Content-Type", "application/problem+json")
	header.Set("Retry-After", "0")
	header.Set("RateLimit-Policy", fmt.Sprintf(`"burst";q=%d;w=%d`, requestBurst, requestsPerSecond))
	header.Set("RateLimit-Limit", strconv.Itoa(requestBurst))
	header.Set("X-RateLimit-Limit", strconv.Itoa(requestBurst))
	w.WriteHeader(http.StatusTooManyRequests)
	_, _ = io.WriteString(w, `{"type":"gts://gts.cf.core.errors.err.v1~cf.core.err.resource_exhausted.v1~",`+
		`"title":"Too Many Requests","status":429,"detail":"Ask less often.","context":{}}`)
}
