package cache

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
	"github.com/sony/gobreaker/v2"
	"go.opentelemetry.io/otel"
)

// The parsers' own errors can quote the password.
var errBadURL = errors.New("not a Redis URL; write redis[s][+cluster|+sentinel]://[user:password@]host:port[/db], " +
	"with special characters in the password percent-encoded, and ?master_name=NAME for Sentinel")

// newClient returns a client that gives up within the timeout. By default
// go-redis ignores deadlines and retries, and takes seconds on a frozen server.
func newClient(o Options) (redis.UniversalClient, error) {
	u, err := url.Parse(o.URL)
	if err != nil {
		return nil, errBadURL
	}
	var mode string
	u.Scheme, mode, _ = strings.Cut(u.Scheme, "+")
	query := u.Query()
	for _, name := range []string{"dial_timeout", "read_timeout", "write_timeout", "pool_timeout"} {
		query.Set(name, o.Timeout.String())
	}
	query.Set("max_retries", "-1")
	query.Set("dialer_retries", "1")
	query.Set("context_timeout_enabled", "true")
	u.RawQuery = query.Encode()
	quiet := &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}

	switch {
	case query.Has("master_name"):
		options, err := redis.ParseFailoverURL(u.String())
		if err != nil {
			return nil, errBadURL
		}
		err = trust(options.TLSConfig, o.CAFile, true)
		return redis.NewFailoverClient(options), err
	case mode == "cluster" || mode == "" && query.Has("addr"):
		options, err := redis.ParseClusterURL(u.String())
		if err != nil {
			return nil, errBadURL
		}
		options.MaintNotificationsConfig, options.DisableRoutingPolicies = quiet, true
		options.MaxRedirects, options.ClusterStateReloadInterval = 1, 2*time.Second
		err = trust(options.TLSConfig, o.CAFile, true)
		return redis.NewClusterClient(options), err
	default:
		options, err := redis.ParseURL(u.String())
		if err != nil || mode != "" {
			return nil, errBadURL
		}
		options.MaintNotificationsConfig = quiet
		err = trust(options.TLSConfig, o.CAFile, false)
		return redis.NewClient(options), err
	}
}

// trust makes config accept the CA in file. Among many hosts, each must show its own name.
func trust(config *tls.Config, file string, manyHosts bool) error {
	if config != nil && manyHosts {
		config.ServerName = ""
	}
	if file == "" {
		return nil
	}
	if config == nil {
		return errors.New("a CA file needs a rediss:// URL")
	}
	pem, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
		return fmt.Errorf("%s holds no PEM certificate", file)
	}
	return nil
}

// shard is one Redis master. Each has its own breaker, so a dead one loses only its own keys.
type shard struct {
	node    redis.Cmdable
	breaker *gobreaker.CircuitBreaker[struct{}]
	writing atomic.Int64 // bytes on their way to it
}

func (c *Cache) shard(name string, node redis.Cmdable) *shard {
	c.shardsMu.Lock()
	defer c.shardsMu.Unlock()
	if known := c.shards[name]; known == nil {
		c.shards[name] = &shard{node: node, breaker: c.Breakers(name)}
	} else if known.node != node { // the cluster dropped the node and found it again
		c.shards[name] = &shard{node: node, breaker: known.breaker}
	}
	return c.shards[name]
}

// route groups the indexes of keys by shard. It leaves out all if it cannot tell.
func (c *Cache) route(ctx context.Context, count int, key func(int) string) map[*shard][]int {
	routes, whole := map[*shard][]int{}, c.shard("redis", c.redis)
	cluster, ok := c.redis.(*redis.ClusterClient)
	if !ok {
		for i := range count {
			routes[whole] = append(routes[whole], i)
		}
		return routes
	}
	_ = c.do(ctx, whole, "route", func(ctx context.Context) error {
		for i := range count {
			node, err := cluster.MasterForKey(ctx, c.Prefix+key(i))
			if err != nil {
				return err
			}
			s := c.shard("redis "+node.Options().Addr, node)
			routes[s] = append(routes[s], i)
		}
		return nil
	})
	return routes
}

var errNoRoute = errors.New("the Redis cluster does not say which shard holds the key")

// doKey is do on the shard that holds one key. It gives command the prefixed key.
func (c *Cache) doKey(ctx context.Context, key, operation string, command func(ctx context.Context, key string) error) error {
	for s := range c.route(ctx, 1, func(int) string { return key }) {
		return c.do(ctx, s, operation, func(ctx context.Context) error { return command(ctx, c.Prefix+key) })
	}
	return errNoRoute
}

var tracer = otel.Tracer("metricache/cache")

// do runs one command or pipeline within the timeout, unless the shard's breaker is open.
func (c *Cache) do(ctx context.Context, s *shard, operation string, command func(context.Context) error) error {
	var refusal error
	_, err := s.breaker.Execute(func() (struct{}, error) {
		// A caller's own deadline says nothing of Redis, and must not trip the breaker.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.Timeout)
		defer cancel()
		began := time.Now()
		err := command(ctx)
		c.durations.WithLabelValues(operation).Observe(time.Since(began).Seconds())
		if err != nil && !errors.Is(err, redis.Nil) {
			c.failures.WithLabelValues(operation).Inc()
		}
		if errors.Is(err, redis.Nil) || redis.IsOOMError(err) || redis.IsPermissionError(err) {
			refusal, err = err, nil // an answer, so the server is well
		}
		return struct{}{}, err
	})
	return errors.Join(err, refusal)
}
