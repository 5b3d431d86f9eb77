package trust

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net"

	"example.org/muster/internal/config"
	"example.org/muster/internal/pki"
	"example.org/muster/internal/wire/bus"
)

// Endpoints returns the pool of brokers. Under x509 the provider's certificate
// and node CA serve TLS as well, unless the pool names others. Their files are
// reread when they change.
func Endpoints(cfg *config.Config) ([]bus.Endpoint, error) {
	var endpoints []bus.Endpoint
	for _, member := range config.NATSPool.Members(cfg) {
		e, err := endpoint(cfg, member)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", member, err)
		}
		endpoints = append(endpoints, e)
	}
	return endpoints, nil
}

// CertFile returns the certificate that this end presents to one member of the
// pool, with its key. Both are empty if there is none.
func CertFile(cfg *config.Config, member config.Member) (cert, key string) {
	cert, key = member.SSLCert().Get(cfg), member.SSLKey().Get(cfg)
	if cert == "" && key == "" && config.SecurityProvider.Get(cfg) == "x509" {
		return config.X509Cert.Get(cfg), config.X509Key.Get(cfg)
	}
	return cert, key
}

func endpoint(cfg *config.Config, member config.Member) (bus.Endpoint, error) {
	e := bus.Endpoint{Address: member.Address(cfg), User: member.User().Get(cfg), Password: member.Password().Get(cfg)}
	e.Name = e.User
	host, _, err := net.SplitHostPort(e.Address)
	if err != nil {
		return e, err
	}
	cas := member.SSLCA().Get(cfg)
	if nodeCA := config.X509NodeCA.Get(cfg); len(cas) == 0 && nodeCA != "" && config.SecurityProvider.Get(cfg) == "x509" {
		cas = []string{nodeCA}
	}
	certFile, keyFile := CertFile(cfg, member)

	// A password crosses a network unencrypted only if the ssl setting is explicitly
	// off.
	local := host == "localhost" || net.ParseIP(host).IsLoopback()
	secure := len(cas) > 0 || certFile != "" || e.Password != "" && !local
	if cfg.IsSet(member.SSL()) {
		secure = member.SSL().Get(cfg)
	}
	if !secure {
		return e, nil
	}

	e.TLS = &tls.Config{ServerName: host, MinVersion: tls.VersionTLS12}
	if len(cas) > 0 {
		// RootCAs cannot be reloaded when its files change, so VerifyConnection does
		// the same check instead.
		verifier, err := newBrokerVerifier(host, cas, config.X509CRL.Get(cfg))
		if err != nil {
			return e, err
		}
		e.TLS.InsecureSkipVerify, e.TLS.VerifyConnection = true, verifier.verifyConnection
	}
	if certFile == "" && keyFile == "" {
		return e, nil
	}
	if certFile == "" || keyFile == "" {
		return e, fmt.Errorf("a certificate and its key go together, but only %s is given", cmp.Or(certFile, keyFile))
	}
	own, err := pki.LoadCredential(certFile, keyFile)
	if err != nil {
		return e, err
	}
	e.Name = cmp.Or(e.User, own.Pair().Leaf.Subject.CommonName)
	e.TLS.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &own.Pair().Certificate, nil }
	return e, nil
}
