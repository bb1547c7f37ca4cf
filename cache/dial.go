package cache

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
)

// dialer makes a connection to one of Redis's servers.
type dialer = func(ctx context.Context, network, address string) (net.Conn, error)

// secureDialer returns nil, for go-redis's own, unless the URL asks for TLS. fromURL is what it says of that.
func secureDialer(fromURL *tls.Config, o Options) dialer {
	if fromURL == nil {
		return nil
	}
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		host, _, _ := net.SplitHostPort(address)
		// A cluster that announces IP addresses, as Azure's does, may show the name of the URL's host on every node.
		names := []string{host}
		if net.ParseIP(host) != nil {
			names = []string{fromURL.ServerName, host}
		}
		config := fromURL.Clone()
		config.ServerName = names[0]
		if !config.InsecureSkipVerify {
			config.InsecureSkipVerify = true // crypto/tls would allow one name alone
			config.VerifyConnection = func(state tls.ConnectionState) error { return verify(state.PeerCertificates, o.Roots(), names) }
		}
		return (&tls.Dialer{NetDialer: &net.Dialer{Timeout: o.Timeout}, Config: config}).DialContext(ctx, network, address)
	}
}

// verify returns nil if a chain leads to roots and is for one of the names.
func verify(chain []*x509.Certificate, roots *x509.CertPool, names []string) error {
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, certificate := range chain[1:] {
		options.Intermediates.AddCert(certificate)
	}
	if _, err := chain[0].Verify(options); err != nil {
		return err
	}
	var err error
	for _, name := range names {
		if err = chain[0].VerifyHostname(name); err == nil {
			break
		}
	}
	return err
}
