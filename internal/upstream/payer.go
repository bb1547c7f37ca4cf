package upstream

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/metricache/metricache/internal/flow"
)

const (
	// copiesOfReply is how often a reply is in memory while it is taken apart: as it came, as its metrics, views and rows, and as fragments.
	copiesOfReply = 4
	// callersPatience is how long a request waits for memory before it is passed through, which takes none.
	callersPatience = time.Second
	// readStep is how much of a reply of unknown length is paid for at a time.
	readStep = 32 << 10
)

// payer is the account that replies are charged to. The zero value counts nothing.
type payer struct {
	account  *flow.Account
	patience time.Duration
}

func (p payer) pay(ctx context.Context, bytes int) error {
	if p.account.Charge(flow.Loading, bytes) == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, p.patience)
	defer cancel()
	return p.account.Await(ctx, flow.Loading, bytes)
}

// read returns a body of at most so many bytes. Each byte is paid for before it is read.
func (p payer) read(ctx context.Context, response *http.Response, most int) ([]byte, error) {
	tooLarge := fmt.Errorf("%w: the analytics service's reply is above the limit of %d bytes (--max-upstream-bytes)", flow.ErrTooLarge, most)
	if response.ContentLength > int64(most) {
		return nil, tooLarge
	}
	step := readStep
	if response.ContentLength >= 0 {
		step = int(response.ContentLength) + 1 // one more, to reach its end
	}
	var body bytes.Buffer
	for body.Len() <= most {
		if err := p.pay(ctx, copiesOfReply*step); err != nil {
			return nil, err
		}
		body.Grow(step + bytes.MinRead)
		read, err := body.ReadFrom(io.LimitReader(response.Body, int64(step)))
		if ended := int(read) < step; err != nil || ended && body.Len() <= most {
			return body.Bytes(), err
		}
	}
	return nil, tooLarge
}
