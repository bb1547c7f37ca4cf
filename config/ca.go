package config

import (
	"crypto/x509"
	"fmt"
	"os"
	"sync/atomic"
)

// Roots returns the CAs to trust for a new connection. It returns nil for the system's.
type Roots = func() *x509.CertPool

// RedisRoots returns the CAs that Redis's certificate may come from: that of --redis-ca-file alone, or else the system's.
func (c *Config) RedisRoots() (Roots, error) {
	return followCA(x509.NewCertPool(), "--redis-ca-file", c.RedisCAFile)
}

// AuthRoots is RedisRoots for the issuer and the identity service. It has the system's CAs beside --jwt-ca-file.
func (c *Config) AuthRoots() (Roots, error) {
	system, err := x509.SystemCertPool()
	if err != nil {
		return nil, err
	}
	return followCA(system, "--jwt-ca-file", c.JWTCAFile)
}

// followCA reads the file for each connection, since it is replaced when a CA is renewed. While it is bad, the last good one holds.
func followCA(others *x509.CertPool, flag, file string) (Roots, error) {
	if file == "" {
		return func() *x509.CertPool { return nil }, nil
	}
	first, err := addCA(others.Clone(), flag, file)
	var lastGood atomic.Pointer[x509.CertPool]
	lastGood.Store(first)
	return func() *x509.CertPool {
		if pool, err := addCA(others.Clone(), flag, file); err == nil {
			lastGood.Store(pool)
		}
		return lastGood.Load()
	}, err
}

func addCA(pool *x509.CertPool, flag, file string) (*x509.CertPool, error) {
	pem, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	added := pool.AppendCertsFromPEM(pem)
	if !added {
		return nil, fmt.Errorf("%s: %s holds no PEM certificate", flag, file)
	}
	return pool, nil
}
