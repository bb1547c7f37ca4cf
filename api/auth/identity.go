package auth

import (
	"bytes"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/metricache/metricache/internal/metric"
)

const (
	visiblePath      = "/v1/visible-persons"
	maxIdentityBytes = 1 << 20
)

// IdentityEndpoint is the route of the identity service at url that says whom a caller may see.
func IdentityEndpoint(url string) string {
	return strings.TrimSuffix(strings.TrimRight(url, "/"), visiblePath) + visiblePath
}

// identityClient asks the identity service.
type identityClient struct {
	client   *http.Client
	endpoint string
}

// visible returns those of ids that the sender of header may see. A 429 is ErrThrottled.
func (c identityClient) visible(ctx context.Context, header http.Header, ids []string) (map[string]bool, error) {
	body := metric.Marshal(map[string][]string{"person_ids": ids})
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.endpoint, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = header.Clone()
	request.Header.Set("Content-Type", "application/json")
	request.Header["Idempotency-Key"] = nil // unsent; lets the client retry on a connection that was closed while idle
	response, err := c.client.Do(request)
	if err != nil {
		return nil, fmt.Errorf("ask the identity service: %w", err)
	}
	defer response.Body.Close()
	content, err := io.ReadAll(io.LimitReader(response.Body, maxIdentityBytes))
	if response.StatusCode == http.StatusTooManyRequests {
		return nil, ErrThrottled
	}
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the identity service answered %d", response.StatusCode)
	}
	var reply struct {
		Visible []string `json:"visible"`
	}
	if err != nil || json.Unmarshal(content, &reply) != nil || reply.Visible == nil {
		return nil, errors.New("the identity service's reply has no list of visible persons")
	}
	visible := make(map[string]bool, len(reply.Visible))
	for _, id := range reply.Visible {
		visible[id] = true
		if lower := strings.ToLower(id); metric.IsCanonicalUUID(lower) { // in any other id, case tells two people apart
			visible[lower] = true
		}
	}
	return visible, nil
}
