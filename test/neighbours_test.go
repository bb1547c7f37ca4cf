package test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"math/big"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/metricache/metricache/internal/dev/child"
	"github.com/metricache/metricache/internal/dev/rig"
)

func TestReplacedCAFileIsPickedUp(t *testing.T) {
	w := newWorld(t)
	gateway := w.gateway()
	old, _ := w.certificate("old.invalid")
	s := w.serve(append(gateway.Flags(), "--jwt-ca-file="+old)...).as(gateway, "manager")
	s.expect(http.StatusInternalServerError, commits(1, 1, rig.Period))
	w.must(os.Rename(gateway.CAFile, old))
	w.eventually("the issuer is trusted", func() bool { return s.try(commits(1, 1, rig.Period)).Status == http.StatusOK })
}

// certificate writes a self-signed one for a host's name, and its key.
func (w *world) certificate(host string) (certificateFile, keyFile string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	w.must(err)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), DNSNames: []string{host}, NotAfter: time.Now().Add(time.Hour)}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	w.must(err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	w.must(err)
	return w.write("certificate.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}))),
		w.write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})))
}

func TestRedisPasswordThatIsNotEscapedWorks(t *testing.T) {
	const password = `a^b|c{d[e<f`
	w := newWorld(t)
	redis := w.redis("--requirepass", password)
	w.serve("--redis-url=redis://:"+password+"@"+redis.address, redisOnly).awaitHit(commits(1, 2, rig.Period))
}

func TestSecureClusterThatAnnouncesAddressesIsVerifiedByTheURLsHost(t *testing.T) {
	w := newWorld(t)
	certificate, key := w.certificate("localhost")
	port := child.Port(child.FreeAddress())
	node := w.redis("--cluster-enabled", "yes", "--cluster-port", child.Port(child.FreeAddress()), "--cluster-announce-ip", "127.0.0.1",
		"--tls-cluster", "yes", "--tls-port", port, "--tls-auth-clients", "no",
		"--tls-cert-file", certificate, "--tls-key-file", key, "--tls-ca-cert-file", certificate)
	w.must(node.client.ClusterAddSlotsRange(t.Context(), 0, 16383).Err())
	serve := func(host string) *server {
		return w.serve("--redis-url=rediss+cluster://"+host+":"+port, "--redis-ca-file="+certificate, redisOnly)
	}
	request := commits(1, 2, rig.Period)
	serve("localhost").awaitHit(request)
	serve("127.0.0.1").ask(miss, request) // the certificate is not for that
}
