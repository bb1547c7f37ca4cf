package cache

import (
	"errors"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// The parsers' own errors can quote the password.
var errBadURL = errors.New("not a Redis URL; write redis[s][+cluster|+sentinel]://[user:password@]host:port[/db], " +
	"with special characters in the password percent-encoded, and ?master_name=NAME for Sentinel")

// connect returns a client that gives up within the timeout. By default
// go-redis ignores deadlines and retries, and takes seconds on a frozen server.
func connect(o Options) (redis.UniversalClient, error) {
	u, err := url.Parse(o.URL)
	if err != nil {
		u, err = url.Parse(escapeLogin(o.URL))
	}
	if err != nil {
		return nil, errBadURL
	}
	scheme, topology, _ := strings.Cut(u.Scheme, "+")
	if o.Roots != nil && o.Roots() != nil && scheme == "redis" {
		return nil, errors.New("a CA file needs a rediss:// URL")
	}
	query := u.Query()
	for _, name := range []string{"dial_timeout", "read_timeout", "write_timeout", "pool_timeout"} {
		query.Set(name, o.Timeout.String())
	}
	query.Set("max_retries", "-1")
	query.Set("dialer_retries", "1")
	query.Set("context_timeout_enabled", "true")
	u.Scheme = scheme
	u.RawQuery = query.Encode()

	switch {
	case query.Has("master_name"):
		return connectSentinel(u.String(), o)
	case topology == "cluster", topology == "" && query.Has("addr"):
		return connectCluster(u.String(), o)
	case topology == "":
		return connectServer(u.String(), o)
	default:
		return nil, errBadURL
	}
}

// unescaped matches what a URL's user and password may not hold, beside a % that starts an escape.
var unescaped = regexp.MustCompile(`%[0-9A-Fa-f]{2}|[^A-Za-z0-9:]`)

// escapeLogin mends a URL whose password was put in as it is, as Insight's chart does.
func escapeLogin(address string) string {
	scheme, rest, _ := strings.Cut(address, "://")
	end := max(0, strings.LastIndex(rest, "@"))
	login := unescaped.ReplaceAllStringFunc(rest[:end], func(text string) string {
		if len(text) == len("%00") && text[0] == '%' {
			return text
		}
		return url.PathEscape(text)
	})
	return scheme + "://" + login + rest[end:]
}

func connectServer(address string, o Options) (redis.UniversalClient, error) {
	options, err := redis.ParseURL(address)
	if err != nil {
		return nil, errBadURL
	}
	options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	options.Dialer = secureDialer(options.TLSConfig, o)
	return redis.NewClient(options), nil
}

func connectCluster(address string, o Options) (redis.UniversalClient, error) {
	options, err := redis.ParseClusterURL(address)
	if err != nil {
		return nil, errBadURL
	}
	options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	options.DisableRoutingPolicies = true
	options.MaxRedirects = 1
	options.ClusterStateReloadInterval = 2 * time.Second
	options.Dialer = secureDialer(options.TLSConfig, o)
	return redis.NewClusterClient(options), nil
}

func connectSentinel(address string, o Options) (redis.UniversalClient, error) {
	options, err := redis.ParseFailoverURL(address)
	if err != nil {
		return nil, errBadURL
	}
	options.Dialer = secureDialer(options.TLSConfig, o)
	return redis.NewFailoverClient(options), nil
}
