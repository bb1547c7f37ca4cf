package api

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/metricache/metricache/internal/flow"
)

const (
	maxBody   = 1 << 20
	smallBody = 64 << 10
	// connectionBytes is about what a request takes beside its body: its buffers, its stack and its headers.
	connectionBytes = 32 << 10
)

// requestBytes is about what a request with a body of some length takes, with that parsed.
func requestBytes(bodyLength int) int { return connectionBytes + 3*bodyLength }

// readBody admits the request and reads its body, within the limits of size and time.
func (s *server) readBody(ctx context.Context, x *exchange) error {
	limits := []int{int(x.r.ContentLength)}
	switch {
	case x.r.ContentLength > maxBody:
		return errBodyTooLarge
	case x.r.ContentLength < 0: // it comes in chunks, and is most likely small
		limits = []int{smallBody, maxBody}
	}
	for _, limit := range limits {
		if err := s.admission.charge(ctx, &x.held, flow.Receiving, requestBytes(limit)); err != nil {
			return err
		}
		if err := s.readUpTo(x, limit); err != nil {
			return err
		}
		if len(x.body) <= limit {
			break
		}
	}
	x.held.account.Keep(requestBytes(len(x.body)))
	if len(x.body) > maxBody {
		return errBodyTooLarge
	}
	_ = http.NewResponseController(x.w).SetReadDeadline(time.Time{}) // or it would cancel the request later
	return nil
}

// readUpTo reads on until the body ends or is one byte longer than limit.
func (s *server) readUpTo(x *exchange, limit int) error {
	_ = http.NewResponseController(x.w).SetReadDeadline(time.Now().Add(s.options.ReadTimeout))
	var err error
	if x.r.ContentLength >= 0 {
		x.body = make([]byte, x.r.ContentLength)
		_, err = io.ReadFull(x.r.Body, x.body)
	} else {
		var more []byte
		more, err = io.ReadAll(io.LimitReader(x.r.Body, int64(limit+1-len(x.body))))
		x.body = append(x.body, more...)
	}
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		detail := fmt.Sprintf("the body took longer than the limit of %s (--read-timeout)", s.options.ReadTimeout)
		return problem{status: http.StatusRequestTimeout, kind: "deadline_exceeded", detail: detail}
	case err != nil:
		return problem{status: http.StatusBadRequest, kind: "invalid_argument", detail: "the body was cut off"}
	}
	return nil
}
