package test

import (
	"crypto/ecdsa"
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/metricache/metricache/internal/dev/insight"
	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/dev/sample"
)

// visitUntilBuilt asks for one person after another, up to the tenth, until so many populations are ready.
func (s laterSidecar) visitUntilBuilt(ready int, screen laterScreen) {
	s.Helper()
	for person := 1; person <= 10; person++ {
		s.same(s.lead, screen.request(sample.People(person, person)))
	}
	s.awaitReady(ready)
}

func (s laterSidecar) awaitReady(ready int) {
	s.Helper()
	s.eventually("the populations are built", func() bool {
		s.sql("SYSTEM FLUSH LOGS")
		return s.server.count("metricache_maintained_populations", `"ready"`) >= ready
	})
}

func TestFirstVisitsAreReadOutOfWhatTheUpstreamBuilt(t *testing.T) {
	later := newLaterInsight(t, 150)
	later.must(later.standIn.AddAbsence(t.Context(), 140, september))
	flags := append(later.serviceFlags(), later.miniredis(), "--redis-entry-bytes=2KiB")
	s := later.sidecar(flags...)
	screen := laterScreen{september, true, []string{
		rig.Metric("code.commits", rig.Period, rig.Peer, weekly, byRepository),
		rig.Metric("code.review_hours", rig.Histogram, `{"view":"timeseries","bucket":"month","dimensions":["language"]}`),
		rig.Metric("code.active_days", rig.Period),
		rig.Metric("code.repositories", rig.Period),
	}}
	const populations = 9 // with the absences
	s.learn(screen.request(sample.People(11, 11)))
	take := later.watchCalls(insight.Knobs{})
	s.visitUntilBuilt(populations, screen)
	for _, call := range take() {
		if call.SubType != rig.Service && len(call.IDs) > 1 {
			t.Errorf("a %s asked for %d people", call.SubType, len(call.IDs))
		}
	}
	visitors := [][]string{sample.People(20, 20), sample.People(100, 145), {sample.Person(141), sample.Person(12), sample.Person(140)}}
	for _, ids := range visitors {
		s.answers(hit, screen.request(ids))
	}

	later.gateway.Hide("lead", sample.Person(30))
	s.server.with("Authorization", later.lead).expect(http.StatusForbidden, screen.request(sample.People(29, 31)))

	// Someone whom nobody has heard of is an ordinary miss, on the caller's own token.
	stranger := screen.request([]string{sample.Person(21), sample.Person(9999)})
	want := later.direct(later.lead, stranger)
	take()
	s.sameAs(want, later.lead, stranger)
	if calls := take(); len(calls) == 0 || slices.ContainsFunc(calls, func(call insight.Call) bool { return call.Subject != "lead" }) {
		t.Errorf("the miss went to the upstream as %v", calls)
	}

	replica := later.sidecar(flags...)
	replica.answers(hit, screen.request(sample.People(50, 52)))

	built := s.server.count("metricache_population_builds_total")
	later.must(later.standIn.MoveAccount(t.Context(), 60, 61))
	s.eventually("they are built again with no request", func() bool {
		return s.server.count("metricache_population_builds_total") >= built+populations
	})
	visitor := 61
	s.eventually("a first visit hits again", func() bool { // a merge may have changed the epoch once more
		s.awaitReady(populations)
		visitor++
		return s.same(s.lead, screen.request([]string{sample.Person(61), sample.Person(visitor)})).Cache() == hit
	})
}

func TestBuildsHalveAChunkThatFailsAndLeaveOutAViewThatDoes(t *testing.T) {
	later := newLaterInsight(t, 150)
	s := later.sidecar(later.serviceFlags()...)
	s.learn(commits(11, 11, rig.Period, weekly))
	take := later.watchCalls(insight.Knobs{MaxIDs: 40, NotReady: []insight.MetricView{{Metric: "code.commits", Kind: "timeseries"}}})
	s.visitUntilBuilt(2, laterScreen{september, false, []string{rig.Metric("code.commits", rig.Period, weekly)}})
	var sizes []int
	for _, call := range take() {
		if call.SubType == rig.Service && len(call.IDs) > 1 && strings.Contains(string(call.Body), `"period"}`) {
			sizes = append(sizes, len(call.IDs))
		}
	}
	if !slices.Contains(sizes, 128) || !slices.Contains(sizes, 64) || slices.Max(sizes[len(sizes)-4:]) > 40 {
		t.Errorf("the chunks were %v", sizes)
	}
	s.answers(hit, commits(90, 120, rig.Period))
	later.standIn.Set(insight.Knobs{})
	s.same(later.lead, commits(130, 131, weekly))
}

func TestWithoutAWorkingCredentialAllWorksAsBefore(t *testing.T) {
	later := newLaterInsight(t, 12)
	for problem, flag := range map[string]string{
		"there is no service token": "--service-name=unregistered",
		"holds no unencrypted":      "--service-key-file=" + later.write("key.pem", "not a key"),
	} {
		s := later.sidecar(append(later.serviceFlags(), flag)...)
		s.learn(commits(1, 1, rig.Period))
		for person := 2; person < 8; person++ {
			s.answers(miss, commits(person, person, rig.Period))
		}
		s.awaitStatus(hit, later.direct(later.lead, commits(2, 7, rig.Period)), later.lead, commits(2, 7, rig.Period))
		s.eventually("the cause is logged", func() bool { return strings.Contains(s.server.Output(), problem) })
	}
}

func TestServiceKeyThatComesLaterNeedsNoRestart(t *testing.T) {
	later := newLaterInsight(t, 30)
	credential, err := later.gateway.NewCredential(t.TempDir(), "metricache")
	later.must(err)
	file := filepath.Join(t.TempDir(), "key.pem")
	s := later.sidecar(append(credential.Flags(), "--service-key-file="+file)...)
	s.learn(commits(1, 1, rig.Period))
	s.answers(miss, commits(2, 2, rig.Period))
	if log := s.server.Output(); strings.Contains(log, "ERROR") || strings.Contains(log, "not built") {
		t.Errorf("a missing key is taken for a fault:\n%s", log)
	}
	later.must(os.Rename(credential.KeyFile, file))
	person := 2
	s.eventually("populations are built", func() bool {
		person++
		s.same(s.lead, commits(person, person, rig.Period))
		return s.server.count("metricache_maintained_populations", `"ready"`) > 0
	})
}

func TestKeygenWritesAKeyThatWarmsFromStartUp(t *testing.T) {
	later := newLaterInsight(t, 12)
	file := filepath.Join(t.TempDir(), "key.pem")
	printed, _ := later.run("keygen", file, "--service-name=cache")
	var values struct {
		Authenticator struct {
			Tokens struct {
				Services map[string]struct {
					Keys []string `yaml:"public_keys"`
				}
			} `yaml:"serviceTokens"`
		}
	}
	later.must(yaml.Unmarshal([]byte(printed), &values))
	block, _ := pem.Decode([]byte(values.Authenticator.Tokens.Services["cache"].Keys[0]))
	public, err := x509.ParsePKIXPublicKey(block.Bytes)
	later.must(err)
	later.gateway.RegisterService("cache", public.(*ecdsa.PublicKey))
	written := later.read(file)
	if _, ok := later.run("keygen", file); ok || later.read(file) != written || strings.Contains(printed, "PRIVATE") {
		t.Error("the private key was written over, or printed")
	}

	// As an editor on Windows saves it.
	saved := later.write("saved.pem", "\ufeff"+strings.ReplaceAll(written, "\n", "\r\n"))
	s := later.sidecar("--service-token-url="+later.gateway.TokenURL(), "--service-name=cache", "--service-key-file="+saved,
		"--maintain=week", "--maintain-tenant="+sample.Tenant)
	s.awaitReady(2 * 2 * len(slices.Concat(laterSums, laterOthers)))
}
