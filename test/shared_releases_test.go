//go:build shared

package test

// These checks run on whole ClickHouse 25 servers, which have grants, the query cache and replication.

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/metricache/metricache/internal/dev/child"
	"github.com/metricache/metricache/internal/dev/embedded"
	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/dev/sample"
)

var everyCase = flag.Bool("every-case", false, "replay all recorded cases under each profile, and not a share of them")

// release returns the setup of a whole server whose default user may manage others.
func release(t *testing.T, version string) embedded.Setup {
	program, err := filepath.Abs(shared + "tools/clickhouse-25")
	if err != nil {
		t.Fatal(err)
	}
	users := strings.Replace(usersWithProfiles(), "<profile>default</profile>", "<profile>default</profile><access_management>1</access_management>", 1)
	return embedded.Setup{Program: []string{"env", "CLICKHOUSE_VERSION=" + version, program}, Users: users}
}

func conformanceWorld(t *testing.T, servers ...*embedded.ClickHouse) *world {
	w := &world{T: t, own: servers[0]}
	for _, server := range servers {
		w.must(loadConformance(server))
	}
	return w
}

func TestSharedConformanceOnTheOldestRelease(t *testing.T) {
	server := startClickHouse(t, release(t, "25.5"))
	conformanceWorld(t, server).serveInsight("--redis-url=memory").conforms("cohort")

	w := worldsOn(t, 30, server)[0]
	w.serve("--redis-url=memory").answersEveryView(newWorldOf(t, 30, 75).serve().repliesTo(everyView()))
	output, _ := w.doctor()
	w.checkMapped(wideTables["text ids and tenants"], 3, "--clickhouse-url=http://"+server.HTTP+"/"+w.database)
	w.contains(output, "ok ClickHouse: version 25.5", "25.5 is the oldest that works")
}

func TestSharedConformanceOnTwoShards(t *testing.T) {
	servers := startPair(t, release(t, "25.8"), asShards)
	w := conformanceWorld(t, servers...)
	w.must(embedded.Distribute(t.Context(), "insight", servers...))
	s := w.serveInsight("--redis-url=memory")
	s.conforms("cohort")
	if s.hits() < 19 {
		t.Errorf("%d hits", s.hits())
	}

	t.Run("a shard that we cannot log in to is read through our server", func(t *testing.T) {
		worlds := worldsOn(t, 8, servers...)
		w := worlds[0]
		w.must(embedded.Distribute(t.Context(), w.database, servers...))
		w.sql("CREATE USER only_here", "GRANT SELECT ON *.* TO only_here")
		w.neverCached(w.serve("--redis-url=memory", "--clickhouse-user=only_here"), "code_observations_local", "READ ON REMOTE")
		w.sql("GRANT READ ON REMOTE TO only_here")
		s := w.serve("--redis-url=memory", "--clickhouse-user=only_here")
		s.awaitHit(commits(1, 1, rig.Period))
		worlds[1].sql(insertCommits("code_observations_local", 1, "2026-09-10", 7))
		s.ask(miss, commits(1, 1, rig.Period))
	})
}

func TestSharedOnInsightsRelease(t *testing.T) {
	server := startClickHouse(t, release(t, "25.8"))
	conformance := conformanceWorld(t, server)
	conformance.serveInsight("--redis-url=memory", "--clickhouse-url=http://"+server.HTTP+"/insight").conforms("cohort")

	for i, name := range slices.Sorted(maps.Keys(awkwardProfiles)) {
		t.Run("profile "+name, func(t *testing.T) { conformance.in(t).conformsAs(name, i) })
	}

	w := worldsOn(t, 12, server)[0]
	t.Run("a new row policy shows", func(t *testing.T) { w.in(t).checkRowPolicies() })
	t.Run("an upstream that uses the query cache is not cached", func(t *testing.T) {
		later := w.in(t).reshaped(12).withStandIn()
		s := later.sidecar()
		s.learn(commits(1, 2, rig.Period))
		w.sql("SELECT count() FROM code_observations WHERE value > 1 SETTINGS use_query_cache = 1, log_comment = 'sample:period-batch:code.commits'")
		later.eventually("it is no longer cached", func() bool {
			w.sql("SYSTEM FLUSH LOGS")
			s.same(s.lead, commits(3, 4, rig.Period))
			return s.same(s.lead, commits(1, 2, rig.Period)).Cache() == bypass+"uncacheable"
		})
		later.contains(s.server.Output(), "use_query_cache")
	})
}

// conformsAs replays a share of the cases, a different one for each turn, as a user with an awkward profile.
func (w *world) conformsAs(user string, turn int) {
	const shares = 10
	lines, err := os.ReadFile(shared + "conformance/cases.jsonl")
	w.must(err)
	var some []byte
	for n, line := range slices.Collect(bytes.Lines(lines)) {
		if *everyCase || n%shares == turn%shares {
			some = append(some, line...)
		}
	}
	s := w.serveInsight("--redis-url=memory", "--clickhouse-user="+user)
	output, err := exec.Command(shared+"conformance/check", "run", s.URL, "--cases", w.write("cases.jsonl", string(some))).CombinedOutput()
	setting := awkwardProfiles[user].refusedFor
	if err != nil && setting == "" {
		w.Fatalf("%.3000s", output)
	}
	// The check cuts a reply short, so the setting's name is looked for in the log.
	for line := range strings.Lines(string(output)) {
		if strings.HasPrefix(line, "FAIL") && (!strings.Contains(line, "got 500") || !strings.Contains(s.Output(), setting)) {
			w.Errorf("it is no error that names %s: %s", setting, line)
		}
	}
}

func (w *world) checkRowPolicies() {
	w.sql("CREATE USER seeing", "CREATE USER blind", "GRANT SELECT ON sample.* TO seeing, blind", "GRANT SELECT ON system.parts TO seeing, blind")
	output, _ := w.doctor("--clickhouse-user=seeing")
	w.sql(regexp.MustCompile(`GRANT SHOW ROW POLICIES[^;]*`).FindString(output))

	request := commits(1, 2, rig.Period)
	seeing := w.serve("--redis-url=memory", "--clickhouse-user=seeing")
	blind := w.serve("--redis-url=memory", "--clickhouse-user=blind")
	w.uncached = w.serve("--clickhouse-user=seeing")
	seeing.awaitHit(request)
	blind.awaitHit(request)
	old := seeing.correct(request)

	const create = "CREATE ROW POLICY large ON code_observations USING value > 3 TO seeing, blind"
	w.sql(create)
	blind.try(commits(1, 3, rig.Period)) // it must not store what it sees before its next look for policies
	w.sql("DROP ROW POLICY large ON code_observations")
	blind.awaitHit(commits(1, 3, rig.Period))

	w.sql(create)
	defer w.sql("DROP ROW POLICY large ON code_observations")
	if bytes.Equal(seeing.ask(miss, request).Body, old.Body) {
		w.Error("the policy hides nothing")
	}
	seeing.ask(hit, request)
	w.eventually("a user who cannot read the policy notices it", func() bool { return blind.try(request).Cache() == bypass+"uncacheable" })
	w.sql("ALTER ROW POLICY large ON code_observations USING value > 5")
	seeing.ask(miss, request)
	blind.correct(request)
}

// zookeeperServes asks for its state, since ZooKeeper listens some time before it takes sessions.
func zookeeperServes(address string) bool {
	connection, err := net.Dial("tcp", address)
	if err != nil {
		return false
	}
	defer connection.Close()
	_ = connection.SetDeadline(time.Now().Add(time.Second))
	_, _ = io.WriteString(connection, "srvr")
	state, _ := io.ReadAll(connection)
	return bytes.Contains(state, []byte("Mode: standalone"))
}

// startReplicas starts two servers that replicate, with the sample's commits and cohorts in a Replicated database.
func startReplicas(t *testing.T) []*world {
	keeper := child.FreeAddress()
	w := &world{T: t}
	config := w.write("zoo.cfg", fmt.Sprintf("dataDir=%s\nclientPortAddress=127.0.0.1\nclientPort=%s\nadmin.enableServer=false\nforceSync=no\n",
		t.TempDir(), child.Port(keeper)))
	zookeeper, err := child.Start(exec.Command("java", "-cp", "/usr/share/java/zookeeper.jar", "org.apache.zookeeper.server.ZooKeeperServerMain", config))
	w.must(err)
	t.Cleanup(zookeeper.Kill)
	w.must(zookeeper.Await(t.Context(), time.Minute, func() bool { return zookeeperServes(keeper) }))

	var worlds []*world
	for _, name := range []string{"first", "second"} {
		setup := release(t, "25.8")
		setup.Config = setTo("zookeeper", setTo("node", setTo("host", "127.0.0.1")+setTo("port", child.Port(keeper))))
		w := &world{T: t, own: startClickHouse(t, setup), catalog: catalogFile}
		w.sql("CREATE DATABASE replicated ENGINE = Replicated('/replicated', 'only', '" + name + "')")
		w.database = "replicated"
		worlds = append(worlds, w)
	}
	w = worlds[0]
	w.must(sample.Load(t.Context(), w.own, "loaded", soakPeople, 1, lastDay))
	for _, table := range []string{"code_observations", "metric_entity_cohorts_current"} {
		ddl := w.sql("SELECT create_table_query FROM system.tables WHERE database = 'loaded' AND name = '" + table + "' FORMAT TSVRaw")
		w.sql(strings.NewReplacer("loaded.", "", "MergeTree", "ReplicatedMergeTree").Replace(ddl))
		for _, replica := range worlds {
			w.eventually("the table has started", func() bool {
				return replica.sql("SELECT is_readonly FROM system.replicas WHERE table = '"+table+"'") == "0"
			})
		}
		w.sql("INSERT INTO " + table + " SELECT * FROM loaded." + table)
		worlds[1].sql("SYSTEM SYNC REPLICA " + table)
	}
	return worlds
}

func TestSharedSoakBehindABalancerOverReplicasThatLagByTurns(t *testing.T) {
	worlds := startReplicas(t)
	w := worlds[0]
	soak := w.newSoak()
	const catchUp = "SYSTEM SYNC REPLICA code_observations"
	worlds[1].sql(catchUp)
	// This user may not query other hosts through ClickHouse.
	onEach(worlds, "CREATE USER reader", "GRANT SELECT ON replicated.* TO reader", "GRANT SELECT ON system.parts TO reader")
	balanced := "--clickhouse-url=clickhouse://reader@" + w.balancer(worlds[0].own.Native, worlds[1].own.Native) + "/replicated"
	unseeing := w.serve("--redis-url=memory", balanced)
	unseeing.ask(bypass+"uncacheable", commits(1, 1, rig.Period))
	w.contains(unseeing.Output(), "GRANT SELECT ON system.clusters")
	onEach(worlds, "GRANT SELECT ON system.clusters TO reader")

	worlds[1].catalog = w.catalog
	upstreams := w.balancer(strings.TrimPrefix(w.serve().URL, "http://"), strings.TrimPrefix(worlds[1].serve().URL, "http://"))
	own := w.serve(w.miniredis(), balanced, "--hold-database=holds")
	sidecar := w.serve(w.miniredis(), balanced, "--upstream-url="+w.front("http://"+upstreams).URL)
	own.call(http.StatusBadRequest, http.MethodPost, "/v1/holds", "{}")

	soak.start(8, own, sidecar)
	for turn := 0; soak.goesOn(2); turn++ {
		// Only entries that are being served could go stale.
		soak.awaitHits(10)
		ahead, behind := worlds[turn%2], worlds[1-turn%2]
		behind.sql("SYSTEM STOP FETCHES")
		ahead.sql(strings.Replace(soakRows("code_observations", 1), " SELECT ", " SETTINGS insert_deduplicate = 0 SELECT ", 1))
		goal := soak.requests.Load() + 60
		w.eventually("requests are answered while one lags", func() bool { return soak.requests.Load() >= goal || t.Failed() })
		behind.sql("SYSTEM START FETCHES", catchUp)
		soak.finished.Add(1)
	}
	soak.awaitHits(10)
	soak.stop()
	t.Logf("%d requests and %d lags; %d hits with our SQL and %d with the upstream", soak.requests.Load(), soak.finished.Load(), own.hits(), sidecar.hits())
}
