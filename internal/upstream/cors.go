package upstream

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/maypok86/otter/v2"
	"golang.org/x/sync/singleflight"
)

const (
	mostOrigins     = 1024
	longestOrigin   = 512
	corsAskAgain    = time.Minute
	corsAskPatience = time.Second
)

// corsHeaders remembers how the service answers pages of each origin. A browser
// lets a page read our reply only if that has the same headers.
type corsHeaders struct {
	byOrigin *otter.Cache[string, corsAnswer]
	asking   singleflight.Group
}

type corsAnswer struct {
	header      http.Header
	seen        time.Time
	fromResults bool
}

func newCORSHeaders() *corsHeaders {
	return &corsHeaders{byOrigin: otter.Must(&otter.Options[string, corsAnswer]{MaximumSize: mostOrigins})}
}

// observe takes note of a response. The results route has the last word, and any other stands in for it.
func (c *corsHeaders) observe(origin, path string, response Response) {
	if response.Status >= http.StatusInternalServerError { // it may come from a proxy on the way
		return
	}
	answer := corsAnswer{header: http.Header{}, seen: time.Now(), fromResults: path == ResultsPath}
	for name, values := range response.Header {
		if name == "Vary" || strings.HasPrefix(name, "Access-Control-") {
			answer.header[name] = slices.Clip(values)
		}
	}
	if old, known := c.byOrigin.GetIfPresent(origin); known && old.fromResults && !answer.fromResults {
		answer.header = old.header
		answer.fromResults = true
	}
	if len(origin) <= longestOrigin {
		c.byOrigin.Set(origin, answer)
	}
}

// CORS returns the Access-Control and Vary headers that the service sends to a request
// with this Origin header, which may be empty. Nobody may change the result.
func (c *Client) CORS(ctx context.Context, origin string) http.Header {
	answer, known := c.cors.byOrigin.GetIfPresent(origin)
	if known && time.Since(answer.seen) < corsAskAgain || len(origin) > longestOrigin {
		return answer.header
	}
	asked := c.cors.asking.DoChan(origin, func() (any, error) {
		c.askCORS(origin)
		return nil, nil
	})
	if !known {
		select {
		case <-asked:
			answer, _ = c.cors.byOrigin.GetIfPresent(origin)
		case <-ctx.Done():
		}
	}
	return answer.header
}

// askCORS makes a request without credentials, since a refusal has the same headers.
func (c *Client) askCORS(origin string) {
	ctx, cancel := context.WithTimeout(context.Background(), corsAskPatience)
	defer cancel()
	header := http.Header{}
	if origin != "" {
		header.Set("Origin", origin)
	}
	_, _ = c.Do(ctx, http.MethodGet, "/health", header, nil)
	// After a failure, the next callers do not wait, and have it tried again in the background.
	c.cors.byOrigin.SetIfAbsent(origin, corsAnswer{})
}
