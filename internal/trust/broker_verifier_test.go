package trust

import (
	"crypto/x509"
	"errors"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/pki"
	"example.org/muster/internal/testkit/pkitest"
)

func TestABrokerThatWasAcceptedIsJudgedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ca, otherCA := pkitest.SiteCert(t, nil, "ca", true, pki.NewKey()), pkitest.SiteCert(t, nil, "ca", true, pki.NewKey())
		broker := pkitest.SiteCert(t, &ca, "broker", false, pki.NewKey())
		crl := pkitest.Write(t, filepath.Join(t.TempDir(), "crl.pem"), ca.SiteCRL())
		v := pkitest.Must(newBrokerVerifier("broker", []string{ca.CertFile}, crl))
		verify := func(h pkitest.Holder, at time.Time) error { return v.verify([]*x509.Certificate{h.Cert}, at) }

		for _, c := range []struct {
			name   string
			verify func() error
		}{
			{"it has expired", func() error { return verify(broker, broker.Cert.NotAfter.Add(time.Second)) }},
			{"it is not yet valid", func() error { return verify(broker, broker.Cert.NotBefore.Add(-time.Second)) }},
			{"another host's", func() error {
				return verify(pkitest.SiteCert(t, &ca, "other", false, broker.Key), time.Now())
			}},
			{"another CA's", func() error {
				return verify(pkitest.SiteCert(t, &otherCA, "broker", false, broker.Key), time.Now())
			}},
			{"it is revoked", func() error {
				pkitest.Write(t, crl, ca.SiteCRL(broker))
				defer pkitest.Write(t, crl, ca.SiteCRL())
				err := verify(broker, time.Now())
				if !errors.Is(err, pki.ErrRevoked) {
					t.Errorf("a revoked broker: %v", err)
				}
				return err
			}},
			{"the CA was replaced", func() error {
				pkitest.Write(t, ca.CertFile, pki.EncodeCertificates(otherCA.Cert))
				time.Sleep(textfile.WatchInterval)
				return verify(broker, time.Now())
			}},
		} {
			if err := verify(broker, time.Now()); err != nil {
				t.Fatalf("before %q: %v", c.name, err)
			}
			if c.verify() == nil {
				t.Errorf("a certificate was accepted: %s", c.name)
			}
		}
	})
}
