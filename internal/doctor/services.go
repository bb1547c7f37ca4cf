package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/metricache/metricache/api/auth"
	"github.com/metricache/metricache/internal/metric"
	"github.com/metricache/metricache/internal/upstream"
)

// checkUpstream checks that the analytics service is there.
func (d *doctor) checkUpstream(ctx context.Context) {
	if d.config.Caching() && d.config.UpstreamRevision == "" {
		d.warn("upstream", "an upgrade of it could leave old results in the cache until they are checked",
			"set --upstream-revision to its image digest and config checksum")
	}
	if err := d.stack.Upstream.Ping(ctx); err != nil {
		d.failWith(everyRequestFails, "upstream", "it is unreachable", err, fixUpstream)
		return
	}
	listing, err := d.stack.Upstream.Do(ctx, http.MethodGet, upstream.ListingPath, nil, nil)
	if err == nil && listing.Status == http.StatusNotFound {
		d.warn("upstream", "it has no /v1/metric-definitions, so labels come from our catalog", "check that --upstream-url has no extra path")
		return
	}
	d.ok("upstream", "it answers")
}

func (d *doctor) checkAuth(ctx context.Context) {
	client, err := d.stack.AuthClient()
	if !d.passes("CA", err, "name a file with the CA's certificate in PEM") {
		return
	}
	defer client.CloseIdleConnections()
	if deadline, ok := ctx.Deadline(); ok { // the identity service gets the other half
		client.Timeout = min(client.Timeout, time.Until(deadline)/2)
	}
	if d.config.Auth == "jwt" && d.config.JWTIssuer != "" {
		d.checkIssuer(client)
	}
	if d.config.ChecksVisibility() {
		d.checkIdentity(ctx, client)
	}
}

// statusOf makes a request with no credentials. Its error leaves the URL out, which may hold some.
func statusOf(ctx context.Context, client *http.Client, method, address, body string) (int, error) {
	request, err := http.NewRequestWithContext(ctx, method, address, strings.NewReader(body))
	if err != nil {
		return 0, errors.New("it is not a URL")
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return 0, failure.Err
	}
	return response.StatusCode, response.Body.Close()
}

// checkIssuer checks discovery and that the keys can be fetched.
func (d *doctor) checkIssuer(client *http.Client) {
	keys, err := auth.NewJWT(client, d.config.JWTIssuer, d.config.JWTAudience, d.config.JWTAlgorithms, metric.ParseID).FetchKeys()
	if err != nil {
		effect := "a server that has its keys goes on with them for a day; any other refuses every request"
		if d.stack.Upstream != nil {
			effect = "a server that has its keys goes on with them for a day; any other passes requests through, uncached"
		}
		d.failWith(effect, "issuer", "it is unreachable, or does not answer as this issuer", err, fixIssuer)
		return
	}
	d.ok("issuer", "it publishes its keys at "+keys)
}

// checkIdentity checks that the route is there. Without a token, a refusal is the healthy answer.
func (d *doctor) checkIdentity(ctx context.Context, client *http.Client) {
	status, err := statusOf(ctx, client, http.MethodPost, auth.IdentityEndpoint(d.config.IdentityURL), `{"person_ids":[]}`)
	switch {
	case err != nil:
		d.failWith(everyRequestFails, "identity", "it is unreachable", err, fixIdentity)
	case status == http.StatusNotFound, status == http.StatusMethodNotAllowed, status >= http.StatusInternalServerError:
		d.failWith(everyRequestFails, "identity", fmt.Sprint("it answered ", status), nil, fixIdentity)
	default:
		d.ok("identity", fmt.Sprint("it answered ", status, " to a request without a token"))
	}
}

const fixCredential = "metricache keygen writes a key and prints the values that register it; docs/insight.md has the steps"

// checkCredential checks the key, and gets a token for each of some tenants.
func (d *doctor) checkCredential(ctx context.Context, tenants []string) {
	_, err := d.config.ServiceKey()
	if !d.config.HasCredential() || errors.Is(err, fs.ErrNotExist) {
		if d.config.Auth == "jwt" && d.config.UpstreamComputes() {
			d.warn("service credential", "there is none, so a first visit is as slow as without the cache", fixCredential)
		}
		return
	}
	if err == nil && len(tenants) > 0 {
		err = d.stack.OpenCredential()
	}
	for _, tenant := range tenants {
		if err == nil {
			_, err = d.stack.ServiceCaller(ctx, tenant)
		}
	}
	if d.passes("service credential", cmp.Or(d.config.CheckCredential(), err), fixCredential) {
		d.ok("service credential", "its key is usable")
	}
}
