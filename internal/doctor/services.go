package doctor

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/metricache/metricache/api/auth"
	"github.com/metricache/metricache/internal/upstream"
)

// checkUpstream checks that the analytics service is there.
func (d *doctor) checkUpstream(ctx context.Context) {
	if d.config.Caching() && d.config.UpstreamRevision == "" {
		d.warn("upstream", "an upgrade of it could leave old results in the cache until they are checked",
			"set --upstream-revision to its image digest and config checksum")
	}
	if err := d.stack.Upstream.Ping(ctx); err != nil {
		d.fail("upstream", "it is unreachable: "+err.Error(), "set --upstream-url to the analytics service's own address")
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
	const fix = "--jwt-issuer must be reachable and equal the tokens' iss exactly; a private CA goes in --jwt-ca-file"
	keys, err := auth.NewJWT(client, d.config.JWTIssuer, d.config.JWTAudience, d.config.JWTAlgorithms).FetchKeys()
	if err != nil {
		d.fail("issuer", "it is unreachable, or does not answer as this issuer: "+err.Error(), fix)
		return
	}
	d.ok("issuer", "it publishes its keys at "+keys)
}

// checkIdentity checks that the route is there. Without a token, a refusal is the healthy answer.
func (d *doctor) checkIdentity(ctx context.Context, client *http.Client) {
	const fix = "set --identity-url to the service that has POST /v1/visible-persons"
	status, err := statusOf(ctx, client, http.MethodPost, auth.IdentityEndpoint(d.config.IdentityURL), `{"person_ids":[]}`)
	switch {
	case err != nil:
		d.fail("identity", "it is unreachable: "+err.Error(), fix)
	case status == http.StatusNotFound, status == http.StatusMethodNotAllowed, status >= http.StatusInternalServerError:
		d.fail("identity", fmt.Sprint("it answered ", status), fix)
	default:
		d.ok("identity", fmt.Sprint("it answered ", status, " to a request without a token"))
	}
}

// checkCredential checks the key. A token is for one tenant, so it asks for one only if --maintain-tenant names any.
func (d *doctor) checkCredential(ctx context.Context) {
	const fix = "metricache keygen writes a key and prints the values that register it; docs/insight.md has the steps"
	if !d.config.HasCredential() {
		if d.config.Auth == "jwt" && d.config.UpstreamComputes() {
			d.warn("service credential", "there is none, so a first visit is as slow as without the cache", fix)
		}
		return
	}
	if !d.passes("service credential", d.stack.OpenCredential(), fix) {
		return
	}
	for _, tenant := range d.config.MaintainTenant {
		if _, err := d.stack.ServiceCaller(ctx, tenant); !d.passes("service credential", err, fix) {
			return
		}
	}
	d.ok("service credential", fmt.Sprintf("its key is usable, and %d tokens were issued to it", len(d.config.MaintainTenant)))
}
