package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"strings"
)

type keygenCommand struct {
	File        string `arg:"" help:"Where to write the private key. It must not exist yet."`
	ServiceName string `default:"metricache" help:"The name to register the key under."`
}

const helmValues = `# Add this to the values of Insight's chart. The private key goes into a Secret, for --service-key-file.
authenticator:
  serviceTokens:
    services:
      %q:
        public_keys:
          - |
            %s
`

func (c *keygenCommand) Run() error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	if err != nil {
		return err
	}
	if err := writeNewFile(c.File, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600); err != nil {
		return err
	}
	text := strings.TrimSpace(string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public})))
	fmt.Printf(helmValues, c.ServiceName, strings.ReplaceAll(text, "\n", "\n            "))
	return nil
}
