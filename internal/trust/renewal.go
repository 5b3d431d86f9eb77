package trust

import (
	"crypto/x509"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"example.org/muster/internal/base/atomicfile"
	"example.org/muster/internal/base/retry"
	"example.org/muster/internal/config"
	"example.org/muster/internal/pki"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

func (u *Updater) keepRenewed(conn *bus.Conn) {
	for conn.IsBroker() && conn.Context().Err() == nil {
		wait, err := u.renewIfDue(conn)
		if err != nil && conn.Context().Err() == nil {
			u.log.Error().Err(err).Msg("cannot renew this node's certificate")
		}
		// Timers stop while a machine is suspended, so the expiry is checked at least
		// hourly.
		wait = min(max(wait, time.Second), time.Hour)
		retry.Sleep(conn.Context(), wait+rand.N(wait/10))
	}
}

// renewIfDue renews the certificate if it is due, and returns how long to wait before
// checking again.
func (u *Updater) renewIfDue(conn *bus.Conn) (time.Duration, error) {
	file := config.X509Cert.Get(u.cfg)
	chain, err := pki.ReadCertificates(file)
	if err != nil {
		return time.Minute, err
	}
	old := chain[0]
	if wait := time.Until(pki.RenewAt(old)); wait > 0 {
		return wait, nil
	}
	retryAfter := time.Until(old.NotAfter) / 20
	answer, err := bus.Ask(conn.Context(), conn, protocol.OpRenew, protocol.Certificate{DER: old.Raw})
	if err != nil {
		return retryAfter, fmt.Errorf("it expires at %s: %w", old.NotAfter.Format(time.RFC3339), err)
	}
	chain[0], err = x509.ParseCertificate(answer.DER)
	if err != nil || !chain[0].NotAfter.After(old.NotAfter) {
		return retryAfter, err
	}
	nodes, err := pki.NewTrust(pki.TrustFiles{NodeCA: config.X509NodeCA.Get(u.cfg)})
	if err != nil {
		return retryAfter, err
	}
	holder, err := nodes.Verify(pki.Node, chain)
	if err != nil {
		return retryAfter, err
	}
	if holder.Name != old.Subject.CommonName || !pki.SameKey(holder.Key, old.PublicKey) {
		return retryAfter, errors.New("the broker's answer is for another name or key")
	}
	if file == config.X509Key.Get(u.cfg) {
		return retryAfter, fmt.Errorf("%s holds the key too; give each a file of its own", file)
	}
	if err := atomicfile.Write(file, pki.EncodeCertificates(chain...), 0o644); err != nil {
		return retryAfter, err
	}
	u.log.Info().Time("expires", holder.NotAfter).Msg("renewed this node's certificate")
	return retryAfter, nil
}
