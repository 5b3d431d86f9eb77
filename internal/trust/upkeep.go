package trust

import (
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"example.org/muster/internal/base/atomicfile"
	"example.org/muster/internal/base/retry"
	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/config"
	"example.org/muster/internal/pki"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

// An Upkeep keeps a node's revocation lists and certificate current. It only
// writes their files; the provider and the TLS settings reread them.
type Upkeep struct {
	cfg  *config.Config
	log  zerolog.Logger
	link *bus.Link

	exchanging sync.Mutex
}

// NewUpkeep must be called before the link starts. It returns nil, which is
// usable, where the provider is not x509.
func NewUpkeep(cfg *config.Config, log zerolog.Logger, link *bus.Link) *Upkeep {
	if config.SecurityProvider.Get(cfg) != "x509" {
		return nil
	}
	u := &Upkeep{cfg: cfg, log: log, link: link}
	link.Subscribe(protocol.Notices, 64<<10, func(_ string, data []byte) {
		var notice protocol.Notice
		if conn, err := link.Current(); err == nil && json.Unmarshal(data, &notice) == nil && notice.Revocations != (protocol.Digest{}) {
			u.CatchUp(conn)
		}
	})
	if config.X509Renew.Get(cfg) {
		link.OnConnect(u.keepRenewed)
	}
	return u
}

// CatchUp fetches the revocation lists, and returns once they are in force or
// have failed to come. A node calls it before it registers, so that no job waiting
// for it is run for a caller who was revoked while it was away.
func (u *Upkeep) CatchUp(conn *bus.Conn) {
	if u == nil || !conn.IsBroker() {
		return
	}
	u.exchanging.Lock()
	defer u.exchanging.Unlock()
	for attempt := 1; ; attempt++ {
		err := u.exchange(conn)
		if err == nil || conn.Context().Err() != nil {
			return
		}
		if refusal, ok := errors.AsType[*protocol.Refusal](err); attempt == 3 || ok && refusal.Code == protocol.CodeForbidden {
			u.log.Error().Err(err).Msg("cannot update the revocation lists")
			return
		}
		retry.Sleep(conn.Context(), time.Second)
	}
}

func (u *Upkeep) exchange(conn *bus.Conn) error {
	file := RevokedFile(u.cfg)
	have, err := pki.ReadRevocations(file)
	if err != nil {
		return err
	}
	digest := protocol.Sum(have.Encode())
	answer, err := bus.Ask(conn.Context(), conn, protocol.OpRevocations, protocol.Revocations{Digest: digest})
	if err != nil || answer.Digest == digest {
		return err
	}
	theirs, err := pki.ParseRevocations(answer.Lists)
	if err != nil {
		return fmt.Errorf("the broker's lists: %w", err)
	}
	cas, err := pki.ReadCertificates(config.X509CallerCA.Get(u.cfg))
	if err != nil {
		return err
	}
	have, grew := have.Merge(theirs.SignedBy(cas...))
	if grew {
		if err := have.Write(file); err != nil {
			return err
		}
		retry.Sleep(conn.Context(), textfile.WatchInterval) // By then the provider has looked.
		u.log.Info().Msg("a new revocation list is in force")
	}
	// A broker that was restored from a backup relearns what it has lost.
	if _, lacks := theirs.Merge(have); lacks {
		text := have.Encode()
		_, err = bus.Ask(conn.Context(), conn, protocol.OpRevocations, protocol.Revocations{Digest: protocol.Sum(text), Lists: text})
	}
	return err
}

func (u *Upkeep) keepRenewed(conn *bus.Conn) {
	for conn.IsBroker() && conn.Context().Err() == nil {
		wait, err := u.renewIfDue(conn)
		if err != nil && conn.Context().Err() == nil {
			u.log.Error().Err(err).Msg("cannot renew this node's certificate")
		}
		// Timers stand still while a machine is suspended; certificates do not.
		wait = min(max(wait, time.Second), time.Hour)
		retry.Sleep(conn.Context(), wait+rand.N(wait/10))
	}
}

// renewIfDue returns how long to wait before the next look.
func (u *Upkeep) renewIfDue(conn *bus.Conn) (time.Duration, error) {
	file := config.X509Cert.Get(u.cfg)
	chain, err := pki.ReadCertificates(file)
	if err != nil {
		return time.Minute, err
	}
	old := chain[0]
	if wait := time.Until(pki.RenewAt(old)); wait > 0 {
		return wait, nil
	}
	retry := time.Until(old.NotAfter) / 20
	answer, err := bus.Ask(conn.Context(), conn, protocol.OpRenew, protocol.Certificate{DER: old.Raw})
	if err != nil {
		return retry, fmt.Errorf("it expires at %s: %w", old.NotAfter.Format(time.RFC3339), err)
	}
	if chain[0], err = x509.ParseCertificate(answer.DER); err != nil || !chain[0].NotAfter.After(old.NotAfter) {
		return retry, err
	}
	nodes, err := pki.NewTrust(pki.TrustFiles{NodeCA: config.X509NodeCA.Get(u.cfg)})
	if err != nil {
		return retry, err
	}
	holder, err := nodes.Verify(pki.Node, chain)
	if err != nil {
		return retry, err
	}
	if holder.Name != old.Subject.CommonName || !pki.SameKey(holder.Key, old.PublicKey) {
		return retry, errors.New("the broker's answer is for another name or key")
	}
	if file == config.X509Key.Get(u.cfg) {
		return retry, fmt.Errorf("%s holds the key too; give each a file of its own", file)
	}
	if err := atomicfile.Write(file, pki.EncodeCertificates(chain...), 0o644); err != nil {
		return retry, err
	}
	u.log.Info().Time("expires", holder.NotAfter).Msg("renewed this node's certificate")
	return retry, nil
}
