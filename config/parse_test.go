package config

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/alecthomas/kong"
)

func parse(t *testing.T, file string, flags ...string) (Config, error) {
	name := filepath.Join(t.TempDir(), "config.yaml")
	if err := os.WriteFile(name, []byte(file), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("METRICACHE_CONFIG", name)
	var c Config
	_, err := kong.Must(&c, Options()...).Parse(flags)
	return c, err
}

func TestFlagBeatsEnvironmentBeatsFile(t *testing.T) {
	t.Setenv("METRICACHE_LISTEN", "environment")
	t.Setenv("METRICACHE_REDIS_URL", "environment")
	t.Setenv("METRICACHE_UPSTREAM_URL", "")
	c, err := parse(t, "listen: file\nredis-url: file\nupstream-url: file\nadmin-listen: file\n", "--listen=flag")
	if got := []string{c.Listen, c.RedisURL, c.UpstreamURL, c.AdminListen}; err != nil || !slices.Equal(got, []string{"flag", "environment", "", "file"}) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestFileAsPeopleSaveIt(t *testing.T) {
	c, err := parse(t, "\ufeff# größe\r\nx-size: &size 1Gi\r\nmemory: *size\r\nclickhouse_password: 007\r\nttl: 0\r\nmax-staleness: 1s\r\n"+
		"cache: no\r\ntenant-metrics: True\r\nredis-url:\r\ncatalog: ['a,b.yaml', ü.yaml]\r\nredis-budget: 1000\r\n")
	if err != nil || c.Memory != 1<<30 || c.ClickhousePassword != "007" || c.TTL != 0 || c.MaxStaleness != time.Second || c.Cache || !c.TenantMetrics ||
		c.RedisURL != "" || !slices.Equal(c.Catalog, []string{"a,b.yaml", "ü.yaml"}) || c.RedisBudget != 1000 {
		t.Errorf("got %+v, %v", c, err)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for file, want := range map[string]string{
		"ttl: 1h\nreddis-url: x\n":       `line 2: unknown key "reddis-url"`,
		"ttl: soon\n":                    "--ttl",
		"memory: lots\n":                 "--memory",
		"memory: 1,5GiB\n":               "--memory",
		"clickhouse-password: *s3cret\n": "unknown anchor",
		"clickhouse-password: !s3cret\n": "put it in quotes",
		"clickhouse-password: &s3cret\n": "put it in quotes",
		"peers: all\n":                   "--peers",
		"listen: [a, b]\n":               "line 1",
		"redis-url: a\nredis_url: b\n":   "redis-url is set twice",
		"redis-url: a\n---\nttl: 10m\n":  "one YAML document",
	} {
		if _, err := parse(t, file); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%q: got %v, want %s", file, err, want)
		}
	}
}

func TestListsFromEachPlace(t *testing.T) {
	t.Setenv("METRICACHE_MAINTAIN", "week,year")
	c, err := parse(t, "maintain-tenant: one\njwt-algorithms: [RS256]\n", "--catalog=a,b.yaml", "--catalog=c.yaml")
	if got := slices.Concat(c.Catalog, c.Maintain, c.MaintainTenant, c.JWTAlgorithms); err != nil || !slices.Equal(got, []string{"a,b.yaml", "c.yaml", "week", "year", "one", "RS256"}) {
		t.Errorf("got %q, %v", got, err)
	}
	t.Setenv("METRICACHE_CATALOG", "a.yaml,b.yaml")
	if c, err = parse(t, ""); err != nil || !slices.Equal(c.Catalog, []string{"a.yaml", "b.yaml"}) {
		t.Errorf("got %q, %v", c.Catalog, err)
	}
}
