package config

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
)

// ServiceKey reads --service-key-file, which holds a P-256 private key as keygen or openssl writes it.
func (c *Config) ServiceKey() (*ecdsa.PrivateKey, error) {
	text, err := os.ReadFile(c.ServiceKeyFile)
	if err != nil {
		return nil, fmt.Errorf("--service-key-file: %w", err)
	}
	for block, rest := pem.Decode(bytes.TrimPrefix(text, []byte("\ufeff"))); block != nil; block, rest = pem.Decode(rest) {
		if key := ellipticKeyOf(block); key != nil && key.Curve == elliptic.P256() {
			return key, nil
		}
	}
	return nil, fmt.Errorf("--service-key-file: %s holds no unencrypted P-256 private key in PEM; metricache keygen writes one",
		c.ServiceKeyFile)
}

func ellipticKeyOf(block *pem.Block) *ecdsa.PrivateKey {
	if block.Type == "EC PRIVATE KEY" {
		key, _ := x509.ParseECPrivateKey(block.Bytes)
		return key
	}
	parsed, _ := x509.ParsePKCS8PrivateKey(block.Bytes)
	key, _ := parsed.(*ecdsa.PrivateKey)
	return key
}
