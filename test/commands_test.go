package test

import (
	"bytes"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/metricache/metricache/internal/dev/child"
	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/dev/sample"
)

func TestDoctorNamesTheCauseAndTheFix(t *testing.T) {
	w := newWorld(t)
	gateway, redis, full := w.gateway(), w.redis("--maxmemory", "100mb"), w.redis("--maxmemory", "100kb", "--requirepass", "s3cret")
	w.sql("CREATE VIEW recent AS SELECT * FROM code_observations WHERE metric_date < today()", "CREATE VIEW plain AS SELECT * FROM code_observations",
		"CREATE TABLE narrow (tenant_id String) ENGINE = MergeTree ORDER BY ()", "CREATE TABLE flat ENGINE = MergeTree ORDER BY () AS SELECT * REPLACE ('' AS dimensions) FROM code_observations")
	credential, err := gateway.NewCredential(t.TempDir(), "metricache")
	w.must(err)
	healthy := append(slices.Concat(gateway.Flags(), credential.Flags()), redis.flag, "--upstream-url="+w.serve().URL, "--upstream-revision=1", "--admin-listen="+child.FreeAddress())
	for _, c := range []struct {
		table, flags string
		passes       bool
		says         []string
	}{
		{"code_observations", "", true, []string{"policy noeviction", "code_observations: cached"}},
		{"plain", "", true, []string{"it is a view, cached by the epochs of " + w.database + ".code_observations"}},
		{"recent", "", false, []string{"view", "today"}},
		{"gone", "", false, []string{"gone: the table does not exist"}},
		{"narrow", "", false, []string{"lacks the columns source_key"}},
		{"flat", "", false, []string{"its SQL fails"}},
		{"'a b'", "", false, []string{"catalog.yaml: line 3"}},
		// Over HTTP, because a failed native login aborts the embedded engine.
		{"plain", "--clickhouse-url=http://locked:s3cret@" + clickhouse.HTTP, false, []string{"the password is wrong"}},
		{"plain", "--clickhouse-user=no_parts --clickhouse-password=no-parts-secret", false, []string{"GRANT SELECT ON system.parts TO `no_parts`;"}},
		{"plain", "--clickhouse-user=no_tables", false, []string{"GRANT SELECT ON `" + w.database + "`.`support_observations` TO `no_tables`;"}},
		{"plain", "--jwt-issuer=https://" + child.FreeAddress(), false, []string{"issuer: it is unreachable"}},
		{"plain", "--identity-url=" + gateway.Identity.URL + "/wrong", false, []string{"identity: it answered 404"}},
		{"plain", "--upstream-url=http://" + child.FreeAddress(), false, []string{"upstream: it is unreachable"}},
		{"plain", "--service-key-file=" + w.catalog, false, []string{"holds no unencrypted P-256 private key"}},
		{"plain", full.flag, false, []string{"Redis: the password is wrong or missing"}},
		{"plain", "--redis-url=redis://:s3cret@" + full.address, false, []string{"no headroom"}},
	} {
		w.editCatalog("code_observations", c.table)
		output, passed := w.run(append(append(append([]string{"doctor"}, w.flags()...), healthy...), strings.Fields(c.flags)...)...)
		if w.contains(output, c.says...); passed != c.passes || strings.Contains(output, "Fix: ") == c.passes || strings.Contains(output, "s3cret") {
			t.Errorf("with %s %s:\n%s", c.table, c.flags, output)
		}
	}
}

func TestDoctorFindsWhatMatchesNoRow(t *testing.T) {
	const stranger = "7e4a4700-0000-4000-9000-000000000009"
	w := newWorld(t)
	doctor := func(wantPass bool, says string, flags ...string) {
		t.Helper()
		output, passed := w.run(slices.Concat([]string{"doctor", "--redis-url=memory", "--admin-listen=" + child.FreeAddress()}, w.flags(), flags)...)
		if w.contains(output, says); passed != wantPass {
			t.Errorf("with %v:\n%s", flags, output)
		}
	}
	doctor(true, "no server answers", "--tenant="+sample.Tenant)
	doctor(false, "no row has the tenant_id "+stranger, "--tenant="+stranger)
	s := w.serve(w.miniredis())
	s.with("X-Tenant-ID", stranger).expect(http.StatusOK, commits(1, 1, rig.Period))
	doctor(false, "requests arrive for a tenant that no row has", s.adminFlag())
	w.editCatalog("reviews_done", "review_done")
	doctor(false, `no row has the measure_key "review_done"`)
	w.editCatalog("peer_cohort_key: team", "peer_cohort_key: teams")
	doctor(false, `the nearest that rows have is "team"`)
}

func TestExplainShowsTheServersKeys(t *testing.T) {
	w := newWorld(t)
	redis := w.redis()
	s := w.serve(redis.flag)
	s.ask(miss, commits(1, 1, rig.Period))
	s.awaitWrites(1)
	output, ok := w.run(append([]string{"explain", w.write("request.json", string(commits(1, 2, rig.Period, rig.Peer))), "--tenant=" + sample.Tenant, redis.flag}, w.flags()...)...)
	w.contains(output, "code.commits, peer view", "Epoch of "+w.database+".metric_entity_cohorts_current: ", "GROUP BY entity_id", sample.Person(2)+": not in Redis",
		`= ["`+sample.Person(1)+`" "`+sample.Person(2)+`"]`, "Why: this view is stored for others", "Why: nothing is stored for this view")
	if cached := regexp.MustCompile(`cached under key (\S+)`).FindAllStringSubmatch(output, -1); !ok || len(cached) != 1 || redis.client.Exists(t.Context(), cached[0][1]).Val() != 1 {
		t.Errorf("want the one key that Redis has in:\n%s", output)
	}
	w.rebuild("code_observations")
	output, _ = w.run(append([]string{"explain", w.write("request.json", string(commits(1, 1, rig.Period))), "--tenant=" + sample.Tenant, redis.flag}, w.flags()...)...)
	w.contains(output, "Why: what is stored for this view is outdated")
}

func TestPurgeReachesEveryReplicasMemoryAndNoOtherKey(t *testing.T) {
	w := newWorld(t)
	redis := w.redis()
	w.must(redis.client.Set(t.Context(), "session:1", "a login", 0).Err())
	const prefix = "--redis-prefix=[s]*" // as a pattern it would match the login
	a, b, request := w.serve(redis.flag, prefix), w.serve(redis.flag, prefix), commits(1, 2, rig.Period)
	purge := func(flags ...string) {
		if output, ok := w.run(append([]string{"purge", redis.flag, prefix}, flags...)...); !ok {
			t.Fatal(output)
		}
	}
	other := a.with("X-Tenant-ID", sample.OtherTenant)
	other.ask(miss, request)
	a.ask(miss, request)
	a.ask(hit, request)
	b.ask(hit, request)
	a.awaitWrites(2)
	purge("--tenant=" + sample.Tenant)
	b.ask(miss, request)
	other.ask(hit, request)
	b.awaitWrites(1)
	purge()
	a.ask(miss, request)
	if other.ask(miss, request); redis.client.Get(t.Context(), "session:1").Val() != "a login" {
		t.Error("the login is gone")
	}
}

func TestCatalogReloadsAndABadOneIsReported(t *testing.T) {
	w := newWorld(t)
	w.editCatalog()
	s, request := w.serve(w.miniredis()), commits(1, 1, rig.Period)
	s.caches()
	save := func(content []byte) { w.must(os.WriteFile(w.catalog, content, 0o600)) }
	logged := func(text string, times int) func() bool {
		return func() bool { return strings.Count(s.Output(), text) == times }
	}
	save(bytes.Replace(sample.Catalog, []byte("label: Commits"), []byte("label: Changed"), 1))
	w.eventually("the file is reloaded", logged("was reloaded", 1))
	s.expect(http.StatusOK, request, `"label":"Changed"`)
	s.Signal(syscall.SIGHUP)
	w.eventually("the signal reloads it", logged("was reloaded", 2))
	save([]byte("metrics: ["))
	w.eventually("the bad file is reported", logged("catalog.yaml: line 1", 1))
	if s.expect(http.StatusOK, request, `"label":"Changed"`); s.count("metricache_catalog_reload_failed") != 1 {
		t.Error("the failure is not in the metrics")
	}
}
