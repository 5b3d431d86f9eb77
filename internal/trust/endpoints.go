package trust

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"slices"
	"strings"

	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/config"
	"example.org/muster/internal/pki"
	"example.org/muster/internal/wire/bus"
)

// Endpoints returns the pool of brokers. Under x509 the provider's certificate
// and node CA serve TLS as well, unless the pool names others. Their files are
// reread when they change.
func Endpoints(cfg *config.Config) ([]bus.Endpoint, error) {
	var endpoints []bus.Endpoint
	for _, member := range cfg.Pool("plugin.nats.pool") {
		e, err := endpoint(cfg, member)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", member, err)
		}
		endpoints = append(endpoints, e)
	}
	return endpoints, nil
}

// Address returns the host:port of one member of the pool.
func Address(cfg *config.Config, member string) string {
	return net.JoinHostPort(strings.Trim(cfg.String(member+".host"), "[]"), cfg.String(member+".port"))
}

// CertFile returns the certificate that this end presents to one member of the
// pool, with its key. Both are empty if there is none.
func CertFile(cfg *config.Config, member string) (cert, key string) {
	cert, key = cfg.Path(member+".ssl.cert"), cfg.Path(member+".ssl.key")
	if cert == "" && key == "" && cfg.String("securityprovider") == "x509" {
		return cfg.Path("plugin.x509.cert"), cfg.Path("plugin.x509.key")
	}
	return cert, key
}

func endpoint(cfg *config.Config, member string) (bus.Endpoint, error) {
	e := bus.Endpoint{Address: Address(cfg, member), User: cfg.String(member + ".user"), Password: cfg.String(member + ".password")}
	e.Name = e.User
	host, _, err := net.SplitHostPort(e.Address)
	if err != nil {
		return e, err
	}
	cas := cfg.Paths(member + ".ssl.ca")
	if nodeCA := cfg.Path("plugin.x509.node_ca"); len(cas) == 0 && nodeCA != "" && cfg.String("securityprovider") == "x509" {
		cas = []string{nodeCA}
	}
	certFile, keyFile := CertFile(cfg, member)

	// Only an explicit setting lets a password cross a network in the clear.
	local := host == "localhost" || net.ParseIP(host).IsLoopback()
	secure := len(cas) > 0 || certFile != "" || e.Password != "" && !local
	if cfg.IsSet(member + ".ssl") {
		secure = cfg.Bool(member + ".ssl")
	}
	if !secure {
		return e, nil
	}

	e.TLS = &tls.Config{ServerName: host, MinVersion: tls.VersionTLS12, DynamicRecordSizingDisabled: true}
	if len(cas) > 0 {
		// RootCAs cannot follow its files, so the same check is made by a callback.
		e.TLS.InsecureSkipVerify = true
		if e.TLS.VerifyConnection, err = brokerCheck(host, cas, cfg.Path("plugin.x509.crl")); err != nil {
			return e, err
		}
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

func brokerCheck(host string, cas []string, crl string) (func(tls.ConnectionState) error, error) {
	roots := textfile.Watch(func() (*x509.CertPool, error) {
		pool := x509.NewCertPool()
		for _, file := range cas {
			certs, err := pki.ReadCertificates(file)
			if err != nil {
				return nil, err
			}
			for _, cert := range certs {
				pool.AddCert(cert)
			}
		}
		return pool, nil
	}, cas...)
	if _, err := roots.Get(); err != nil {
		return nil, err
	}
	return func(state tls.ConnectionState) error {
		pool, err := roots.Get()
		if err != nil {
			return err
		}
		opts := x509.VerifyOptions{DNSName: host, Roots: pool, Intermediates: x509.NewCertPool()}
		for _, cert := range state.PeerCertificates[1:] {
			opts.Intermediates.AddCert(cert)
		}
		chains, err := state.PeerCertificates[0].Verify(opts)
		if err != nil {
			return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: err}
		}
		if crl == "" {
			return nil
		}
		revoked, err := pki.ReadSiteRevocations(crl)
		if err == nil && slices.ContainsFunc(slices.Concat(chains...), revoked.Revokes) {
			err = fmt.Errorf("the broker's certificate %w", pki.ErrRevoked)
		}
		return err
	}, nil
}
