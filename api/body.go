package api

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"
)

const maxBody = 1 << 20

// readBody admits the request and reads its body, within the limits of size and time.
func (s *server) readBody(ctx context.Context, x *exchange) (err error) {
	declared := int(x.r.ContentLength) // negative if the body comes in chunks
	if declared > maxBody {
		return errBodyTooLarge
	}
	x.held.requests, err = s.admission.acquire(ctx, s.admission.requests, 1)
	if err != nil {
		return err
	}
	if declared <= smallBody {
		if err := s.readUpTo(x, smallBody); err != nil {
			return err
		}
	}
	if declared > smallBody || len(x.body) > smallBody {
		size := declared
		if declared < 0 {
			size = maxBody
		}
		x.held.bodies, err = s.admission.acquire(ctx, s.admission.bodies, size)
		if err != nil {
			return err
		}
		if err := s.readUpTo(x, maxBody); err != nil {
			return err
		}
	}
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
