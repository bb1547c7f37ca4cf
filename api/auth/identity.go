package auth

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/metricache/metricache/internal/metric"
)

const (
	visiblePath      = "/v1/visible-persons"
	maxIdentityBytes = 1 << 20
)

// Identity asks the identity service whom a caller may see. It remembers
// nothing, so that a revoked grant bites on the next request.
type Identity struct {
	Client *http.Client
	URL    string // of the service
}

// Endpoint is the URL that Check posts to.
func (i *Identity) Endpoint() string {
	return strings.TrimSuffix(strings.TrimRight(i.URL, "/"), visiblePath) + visiblePath
}

// Check returns nil only if the service says that the sender of header may see every id.
func (i *Identity) Check(ctx context.Context, header http.Header, ids []string) error {
	body := metric.Marshal(map[string][]string{"person_ids": ids})
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, i.Endpoint(), bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header = header.Clone()
	request.Header.Set("Content-Type", "application/json")
	request.Header["Idempotency-Key"] = nil // unsent; lets the client retry on a connection that was closed while idle
	response, err := i.Client.Do(request)
	if err != nil {
		return fmt.Errorf("ask the identity service: %w", err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the identity service answered %d", response.StatusCode)
	}
	var reply struct {
		Visible []string `json:"visible"`
	}
	if json.UnmarshalRead(io.LimitReader(response.Body, maxIdentityBytes), &reply) != nil || reply.Visible == nil {
		return errors.New("the identity service's reply has no list of visible persons")
	}
	visible := make(map[string]bool, len(reply.Visible))
	for _, id := range reply.Visible {
		visible[strings.ToLower(id)] = true
	}
	for _, id := range ids {
		if !visible[id] {
			return ErrNotVisible
		}
	}
	return nil
}
