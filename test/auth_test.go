package test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"

	"github.com/metricache/metricache/internal/dev/child"
	"github.com/metricache/metricache/internal/dev/rig"
	"github.com/metricache/metricache/internal/dev/sample"
)

func (w *world) gateway() *rig.Gateway {
	gateway, err := rig.NewGateway(w.TempDir())
	w.must(err)
	w.Cleanup(gateway.Close)
	return gateway
}

func (s *server) as(gateway *rig.Gateway, subject string) *server {
	return s.with("Authorization", gateway.Bearer(sample.Tenant, subject, nil))
}

func TestWarmEntryIsRefusedToWhoeverMayNotSeeIt(t *testing.T) {
	for _, compute := range []string{"upstream", "warehouse"} {
		t.Run(compute, func(t *testing.T) {
			w := newWorld(t)
			gateway := w.gateway()
			warehouse, flag := w.clickhouseFront()
			s, origin := w.sidecar(append(gateway.Flags(), flag, "--compute="+compute)...)
			fill := resultsCall
			if compute == "warehouse" {
				origin, fill = warehouse, dataQuery
			}
			request := commits(1, 3, rig.Period, rig.Peer)
			gateway.Hide("guest", sample.Person(2))
			refused := func(subject string) {
				t.Helper()
				if reply := s.as(gateway, subject).expect(http.StatusForbidden, request, "entity_not_visible"); strings.Contains(string(reply.Body), "5a3b1e00") {
					t.Errorf("the refusal names an id: %s", reply.Body)
				}
			}
			arrived, release := origin.stall(fill)
			filled := make(chan rig.Reply)
			go func() { filled <- s.as(gateway, "manager").try(request) }()
			<-arrived
			refused("guest")
			release()
			if reply := <-filled; reply.Status != http.StatusOK {
				t.Fatalf("the manager got %d", reply.Status)
			}
			s.as(gateway, "manager").ask(hit, request)
			refused("guest")
			s.as(gateway, "guest").ask(hit, commits(1, 1, rig.Period, rig.Peer))
			gateway.Hide("manager", sample.Person(3))
			refused("manager")
			s.with("Authorization", gateway.Bearer(sample.Tenant, "guest", map[string]any{"sub_type": "service"})).ask(hit, request)
		})
	}
}

func TestTenantComesFromTheTokenAlone(t *testing.T) {
	w := newWorld(t)
	gateway := w.gateway()
	s, service := w.sidecar(gateway.Flags()...) // it believes X-Tenant-ID
	bearerOf := func(tenant string) *server { return s.with("Authorization", gateway.Bearer(tenant, "manager", nil)) }
	request, bodies := commits(1, 2, rig.Period), map[string]bool{}
	forwardedWhole := commits(1, 2, `{"view":"period","unknown":1}`)
	service.on(`"unknown"`, func(w http.ResponseWriter, c call, _ http.Handler) {
		answer(http.StatusOK, c.Header.Get("X-Tenant-ID"))(w, c, nil)
	})
	for own, other := range map[string]string{sample.Tenant: sample.OtherTenant, sample.OtherTenant: sample.Tenant} {
		spoofer := bearerOf(own).with("X-Tenant-ID", other)
		spoofed := spoofer.expect(http.StatusOK, request)
		if honest := bearerOf(own).with("X-Tenant-ID", own).correct(request); string(honest.Body) != string(spoofed.Body) {
			t.Errorf("a spoofed header gave %s", spoofed.Body)
		}
		bodies[string(spoofed.Body)] = true
		spoofer.expect(http.StatusOK, forwardedWhole, own)
	}
	if len(bodies) != 2 {
		t.Error("both tenants got the same numbers")
	}
}

func TestBadTokensGet401AndReachNoLogOrKey(t *testing.T) {
	w := newWorld(t)
	gateway, stranger, redis := w.gateway(), w.gateway(), miniredis.RunT(t)
	s := w.serve(append(gateway.Flags(), "--redis-url=redis://"+redis.Addr(), "--log-level=debug")...)
	request, good := commits(1, 1, rig.Period), gateway.Bearer(sample.Tenant, "manager", nil)
	s.with("Authorization", good).ask(miss, request)
	with := func(claim string, value any) string {
		return gateway.Bearer(sample.Tenant, "manager", map[string]any{claim: value})
	}
	parts := strings.Split(good, ".")
	for name, token := range map[string]string{
		"none":           "",
		"basic":          "Basic dXNlcjpwYXNz",
		"garbage":        "Bearer garbage",
		"expired":        with("exp", time.Now().Add(-90*time.Second).Unix()),
		"no expiry":      with("exp", nil),
		"not yet":        with("nbf", time.Now().Add(2*time.Minute).Unix()),
		"wrong audience": with("aud", "others"),
		"wrong issuer":   with("iss", "https://issuer.invalid"),
		"no tenant":      with("tenant_id", nil),
		"odd tenant":     with("tenant_id", "*"),
		"another key":    stranger.Bearer(sample.Tenant, "manager", map[string]any{"iss": gateway.Issuer.URL}),
		"alg none":       "Bearer " + base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + parts[1] + ".",
		"other claims":   parts[0] + "." + strings.Split(with("sub_type", "service"), ".")[1] + "." + parts[2],
	} {
		if reply := s.with("Authorization", token).try(request); reply.Status != http.StatusUnauthorized || reply.Header.Get("WWW-Authenticate") != "Bearer" {
			t.Errorf("%s: %d %s", name, reply.Status, reply.Body)
		}
	}
	s.with("Authorization", with("exp", time.Now().Add(-20*time.Second).Unix())).ask(hit, request)
	gateway.Rotate()
	s.as(gateway, "manager").ask(hit, request)
	w.serve(append(gateway.Flags(), "--jwt-algorithms=RS256")...).as(gateway, "manager").expect(http.StatusUnauthorized, request)
	if everything := s.Output() + redis.Dump(); strings.Contains(everything, "eyJ") {
		t.Errorf("a token is in:\n%s", everything)
	}
}

func TestIdentityOrIssuerTroubleIsARefusal(t *testing.T) {
	w := newWorld(t)
	gateway := w.gateway()
	identity := w.front(gateway.Identity.URL)
	s, request := w.serve(append(gateway.Flags(), w.miniredis(), "--identity-url="+identity.URL)...).as(gateway, "manager"), commits(1, 1, rig.Period)
	s.ask(miss, request)
	for _, fault := range []hook{
		answer(http.StatusOK, "{}"), answer(http.StatusOK, `{"visible":null}`), answer(http.StatusOK, "<html>"),
		answer(http.StatusServiceUnavailable, `{"visible":["`+sample.Person(1)+`"]}`), func(http.ResponseWriter, call, http.Handler) { panic(http.ErrAbortHandler) },
	} {
		identity.on("", fault)
		s.expect(http.StatusInternalServerError, request, `"context":{}`)
	}
	var keyless *httptest.Server
	keyless = httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/keys" {
			rw.WriteHeader(http.StatusServiceUnavailable)
		}
		_, _ = fmt.Fprintf(rw, `{"issuer":%q,"jwks_uri":"%[1]s/keys"}`, keyless.URL)
	}))
	defer keyless.Close()
	w.serve(append(gateway.Flags(), "--jwt-issuer="+keyless.URL)...).with("Authorization", gateway.Bearer(sample.Tenant, "manager", map[string]any{"iss": keyless.URL})).
		expect(http.StatusInternalServerError, request)
	for _, flag := range []string{"--jwt-ca-file=", "--jwt-issuer=https://" + child.FreeAddress()} {
		w.serve(append(gateway.Flags(), flag)...).as(gateway, "manager").expect(http.StatusInternalServerError, request)
	}
}

func TestOddPathsAreNeverAnsweredFromTheCache(t *testing.T) {
	w := newWorld(t)
	gateway := w.gateway()
	sidecar, service := w.sidecar(gateway.Flags()...)
	alone, request := w.serve(append(gateway.Flags(), w.miniredis())...), commits(1, 1, rig.Period)
	sidecar.as(gateway, "manager").ask(miss, request)
	alone.as(gateway, "manager").ask(miss, request)
	service.on("", answer(http.StatusUnauthorized, "the service's own check"))
	for _, path := range []string{"/v1/metric-results/", "//v1/metric-results", "/v1//metric-results", "/v1/metric%2Dresults", "/v1/./metric-results", "/V1/metric-results", "/v1/metric-results?x"} {
		for _, s := range []*server{sidecar, alone} {
			reply, err := rig.Do(t.Context(), http.MethodPost, s.URL+path, request, s.headers...)
			if w.must(err); reply.Status != http.StatusUnauthorized && reply.Status != http.StatusNotFound {
				t.Errorf("%s: %d %s", path, reply.Status, reply.Body)
			}
		}
	}
}

func TestBadSetUpIsRefusedAtStartWithoutItsPasswords(t *testing.T) {
	w := newWorldOf(t, 1, 1)
	for _, c := range [][2]string{
		{"--auth=jwt", "--jwt-issuer"},
		{"--auth=jwt --jwt-issuer=https://i --identity-url=none", "--jwt-audience"},
		{"--auth=jwt --jwt-issuer=https://i --jwt-audience=a", "--identity-url"},
		{"--jwt-ca-file=" + catalogFile, "--jwt-ca-file"},
		{"--compute=upstream", "--upstream-url"},
		{"--redis-url=redis://u:s3cret@host:port", "--redis-url"},
		{"--redis-url=redis+cluster://u:s3cret/x@host:port", "--redis-url"},
		{"--clickhouse-url=http://u:s3cret%@host", "--clickhouse-url"},
		{"--upstream-url=http://u:s3cret%@host", "--upstream-url"},
		{"--clickhouse-password -s3cret", "--listen"},
		{"--reddis-url=memory", `did you mean "--redis-url"`},
		{"--catalog=" + w.write("bad.yaml", "metrics:\n  - metric_key: a.b\n    lable: x\n"), `bad.yaml: line 3: unknown key "lable"`},
	} {
		output, ok := w.run(append(append([]string{"serve", "--listen=nowhere"}, w.flags()...), strings.Fields(c[0])...)...)
		if ok || !strings.Contains(output, c[1]) || strings.Contains(output, "s3cret") {
			t.Errorf("with %s: %s", c[0], output)
		}
	}
}
