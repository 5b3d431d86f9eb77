package sshkey_test

import (
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"example.org/muster/internal/testkit/securitytest"
	"example.org/muster/security"
)

func TestOnlyACertificateWithAnEndExpires(t *testing.T) {
	ca, end := newKey(t), time.Now().Add(time.Hour).Truncate(time.Second)
	until := func(before uint64) key {
		return certify(t, ca, ssh.Certificate{
			CertType: ssh.UserCert, ValidPrincipals: []string{"alice"}, ValidBefore: before,
		})
	}
	for name, c := range map[string]struct {
		key  key
		want time.Time
	}{
		"a key":                  {key: newKey(t)},
		"an endless certificate": {key: until(ssh.CertTimeInfinity)},
		"one that has an end":    {until(uint64(end.Unix())), end},
	} {
		p := alice(c.key)
		got := p.(security.Expirer).Expiry(securitytest.Sign(t, p, []byte("message")))
		if !got.At.Equal(c.want) || got.Certain {
			t.Errorf("%s: got %+v, want an uncertain %v", name, got, c.want)
		}
	}
}
