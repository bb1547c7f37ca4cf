package doctor

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/redis/go-redis/v9"

	"github.com/metricache/metricache/api/auth"
	"github.com/metricache/metricache/cache"
	"github.com/metricache/metricache/fragment"
	"github.com/metricache/metricache/internal/clickhouse/quote"
	"github.com/metricache/metricache/internal/hold"
	"github.com/metricache/metricache/internal/upstream"
)

// Redis checks the connection, the permissions, and each master's policy and headroom.
func (r *Report) Redis(ctx context.Context, c *cache.Cache) {
	servers, err := c.Inspect(ctx)
	_, moved := redis.IsMovedError(err)
	switch {
	case redis.IsAuthError(err):
		r.Fail("Redis", "the password is wrong or missing", "put user:password@ into --redis-url, percent-encoded")
	case redis.IsPermissionError(err):
		r.Fail("Redis", "the user may not write our keys: "+err.Error(), "ACL SETUSER <user> ~"+c.Prefix+"* +@read +@write +@connection +info +cluster|slots")
	case moved:
		r.Fail("Redis", "it is a cluster, but --redis-url names one server", "start the URL with redis+cluster://")
	case err != nil:
		r.Fail("Redis", err.Error(), "check --redis-url, and --redis-ca-file for rediss://")
	case len(servers) == 0:
		r.OK("Redis", "none; the cache is this process's memory")
	}
	size := func(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
	for _, s := range servers {
		limit := s.Max * cache.FullShare / 100
		switch {
		case s.Hidden && c.Budget == 0:
			r.Fail(s.Name, "it refuses INFO memory, so nothing is written to it", "ACL SETUSER <user> +info, or set --redis-budget to what it can spare")
		case s.Used == 0:
			r.Warn(s.Name, "it refuses INFO memory, so only --redis-budget protects its other keys", "ACL SETUSER <user> +info")
		case s.Max == 0:
			r.Warn(s.Name, fmt.Sprintf("it has no maxmemory and uses %s; all replicas together add at most %s", size(s.Used), size(c.Allowance())),
				"make sure that its container has that much room, or CONFIG SET maxmemory to about three quarters of the container")
		case s.Used >= limit:
			r.Fail(s.Name, fmt.Sprintf("it has no headroom: %s of its maxmemory of %s are used, so nothing is written", size(s.Used), size(s.Max)), "raise maxmemory, or use another Redis")
		default:
			r.OK(s.Name, fmt.Sprintf("policy %s; %s of headroom before writes stop, well short of any eviction", s.Policy, size(limit-s.Used)))
		}
	}
}

// status makes a request with no credentials. Its error leaves the URL out, which may hold some.
func status(ctx context.Context, client *http.Client, method, address, body string) (int, error) {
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

// Issuer checks discovery and that the keys can be fetched.
func (r *Report) Issuer(ctx context.Context, jwt *auth.JWT, client *http.Client) {
	const fix = "--jwt-issuer must be reachable and equal the tokens' iss exactly; a private CA goes in --jwt-ca-file"
	keys, err := jwt.Discover()
	if err != nil {
		r.Fail("issuer", "it is unreachable, or does not answer as this issuer: "+err.Error(), fix)
	} else if code, err := status(ctx, client, http.MethodGet, keys, ""); code != http.StatusOK {
		r.Fail("issuer", fmt.Sprintf("its keys at %s are unreachable: status %d, %v", keys, code, err), fix)
	} else {
		r.OK("issuer", "it publishes its keys at "+keys)
	}
}

// Identity checks that the route is there. Without a token, a refusal is the healthy answer.
func (r *Report) Identity(ctx context.Context, identity *auth.Identity) {
	const fix = "set --identity-url to the service that has POST /v1/visible-persons"
	switch code, err := status(ctx, identity.Client, http.MethodPost, identity.Endpoint(), `{"person_ids":[]}`); {
	case err != nil:
		r.Fail("identity", "it is unreachable: "+err.Error(), fix)
	case code == http.StatusNotFound || code == http.StatusMethodNotAllowed || code >= http.StatusInternalServerError:
		r.Fail("identity", fmt.Sprint("it answered ", code), fix)
	default:
		r.OK("identity", fmt.Sprint("it answered ", code, " to a request without a token"))
	}
}

// PingUpstream returns nil if the analytics service answers its health route without a server error.
func PingUpstream(ctx context.Context, service *upstream.Client) error {
	response, err := service.Do(ctx, http.MethodGet, "/health", nil, nil)
	if err == nil && response.Status >= http.StatusInternalServerError {
		return fmt.Errorf("GET /health answered %d", response.Status)
	}
	return err
}

// Upstream checks that the analytics service is there.
func (r *Report) Upstream(ctx context.Context, service *upstream.Client) {
	if err := PingUpstream(ctx, service); err != nil {
		r.Fail("upstream", "it is unreachable: "+err.Error(), "set --upstream-url to the analytics service's own address")
		return
	}
	if listing, err := service.Do(ctx, http.MethodGet, "/v1/metric-definitions", nil, nil); err == nil && listing.Status == http.StatusNotFound {
		r.Warn("upstream", "it has no /v1/metric-definitions, so labels come from our catalog", "check that --upstream-url has no extra path")
		return
	}
	r.OK("upstream", "it answers")
}

// Holds takes a hold and releases it.
func (r *Report) Holds(ctx context.Context, keeper *hold.Keeper) {
	owner := fragment.Owner{Tenant: "doctor"}
	taken, err := keeper.Create(ctx, owner, 0)
	if err == nil {
		err = keeper.Release(ctx, owner, taken.ID)
	}
	if database := quote.Name(keeper.Database); err != nil {
		r.Fail("holds", err.Error(), fmt.Sprintf("CREATE DATABASE IF NOT EXISTS %s; GRANT CREATE TABLE, DROP TABLE, SELECT, INSERT, ALTER DELETE ON %[1]s.* TO %[2]s; "+
			"GRANT TABLE ENGINE ON MergeTree, TABLE ENGINE ON ReplacingMergeTree TO %[2]s; and give that user a profile with readonly = 0",
			database, quote.Name(keeper.Client.User)))
		return
	}
	for relation, problem := range taken.Problems {
		r.Warn("holds", relation.Name+" cannot be held: "+problem, "store its rows in a MergeTree table")
	}
	r.OK("holds", fmt.Sprint(len(taken.Clones), " tables were cloned and released"))
}
