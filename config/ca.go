package config

import (
	"crypto/x509"
	"fmt"
	"os"
)

// RedisRoots returns the CAs that Redis's certificate may come from: that of
// --redis-ca-file alone. Without the flag it returns nil, which stands for the system's.
func (c *Config) RedisRoots() (*x509.CertPool, error) {
	if c.RedisCAFile == "" {
		return nil, nil
	}
	return addCA(x509.NewCertPool(), "--redis-ca-file", c.RedisCAFile)
}

// AuthRoots is RedisRoots for the issuer and the identity service. It has the system's CAs beside --jwt-ca-file.
func (c *Config) AuthRoots() (*x509.CertPool, error) {
	if c.JWTCAFile == "" {
		return nil, nil
	}
	system, err := x509.SystemCertPool()
	if err != nil {
		return nil, err
	}
	return addCA(system, "--jwt-ca-file", c.JWTCAFile)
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
