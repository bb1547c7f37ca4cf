package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	maxBody = 1 << 20
	// Bodies and replies up to these sizes are bounded by the number of requests alone.
	smallBody  = 64 << 10
	smallReply = 512 << 10
	// Larger ones share these budgets.
	bodyBudget  = 32 << 20
	replyBudget = 48 << 20
	maxWait     = 30 * time.Second
)

// busy is the limit that a request could not get past in time.
type busy string

func (b busy) Error() string { return string(b) }

// admission bounds the requests in flight by their number and by their size.
type admission struct {
	requests, bodies, replies *semaphore.Weighted
	waiting                   atomic.Int64
	maxRequests, maxWaiting   int
}

// permits is what one request holds of each.
type permits struct{ requests, bodies, replies int64 }

func newAdmission(maxRequests, maxWaiting int) *admission {
	return &admission{
		requests: semaphore.NewWeighted(int64(maxRequests)), bodies: semaphore.NewWeighted(bodyBudget), replies: semaphore.NewWeighted(replyBudget),
		maxRequests: maxRequests, maxWaiting: maxWaiting,
	}
}

func (a *admission) acquire(ctx context.Context, from *semaphore.Weighted, amount int64, held *int64, limit string) error {
	if !from.TryAcquire(amount) {
		defer a.waiting.Add(-1)
		if a.waiting.Add(1) > int64(a.maxWaiting) {
			return busy(fmt.Sprintf("the limits of %d requests in flight (--max-requests) and %d waiting (--max-waiting) are reached", a.maxRequests, a.maxWaiting))
		}
		ctx, cancel := context.WithTimeoutCause(ctx, maxWait, busy("the request waited "+maxWait.String()+" for the limit of "+limit))
		defer cancel()
		if from.Acquire(ctx, amount) != nil {
			return context.Cause(ctx)
		}
	}
	*held = amount
	return nil
}

// reserve waits until there is memory for a reply of about so many bytes.
func (a *admission) reserve(ctx context.Context, held *permits, bytes int) error {
	if bytes <= smallReply {
		return nil
	}
	return a.acquire(ctx, a.replies, int64(min(bytes, replyBudget)), &held.replies, "memory for large replies")
}

func (a *admission) release(held *permits) {
	if held.replies > 0 {
		a.replies.Release(held.replies)
	}
	if held.bodies > 0 {
		a.bodies.Release(held.bodies)
	}
	a.requests.Release(held.requests)
}

// readBody admits the request and reads its body, within the limits of size and time.
func (s *server) readBody(ctx context.Context, x *exchange) error {
	a, length := s.admission, x.r.ContentLength
	if length > maxBody {
		return errBodyTooLarge
	}
	if err := a.acquire(ctx, a.requests, 1, &x.held.requests, "requests in flight (--max-requests)"); err != nil {
		return err
	}
	control := http.NewResponseController(x.w)
	read := func(limit int64) error {
		_ = control.SetReadDeadline(time.Now().Add(s.ReadTimeout))
		if length >= 0 && length <= limit {
			x.body = make([]byte, length)
			_, err := io.ReadFull(x.r.Body, x.body)
			return err
		}
		more, err := io.ReadAll(io.LimitReader(x.r.Body, limit+1-int64(len(x.body))))
		x.body = append(x.body, more...)
		return err
	}
	var err error
	if length <= smallBody {
		err = read(smallBody)
	}
	if err == nil && max(length, int64(len(x.body))) > smallBody {
		if err := a.acquire(ctx, a.bodies, cmp.Or(max(length, 0), maxBody), &x.held.bodies, "memory for large requests"); err != nil {
			return err
		}
		err = read(maxBody)
	}
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return problem{http.StatusRequestTimeout, "deadline_exceeded", fmt.Sprintf("the body took longer than the limit of %s (--read-timeout)", s.ReadTimeout), details{}}
	case err != nil:
		return problem{http.StatusBadRequest, "invalid_argument", "the body was cut off", details{}}
	case len(x.body) > maxBody:
		return errBodyTooLarge
	}
	return control.SetReadDeadline(time.Time{}) // or it would cancel the request later
}
