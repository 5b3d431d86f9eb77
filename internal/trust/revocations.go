package trust

import (
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"example.org/muster/internal/base/retry"
	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/config"
	"example.org/muster/internal/pki"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

// SyncRevocations fetches the revocation lists, and returns once they are in force or
// the fetch has failed. A node calls it before it registers, so that it runs no queued
// job for a caller who was revoked while the node was down.
func (u *Updater) SyncRevocations(conn *bus.Conn) {
	if u == nil || !conn.IsBroker() {
		return
	}
	u.syncing.Lock()
	defer u.syncing.Unlock()
	for attempt := 1; ; attempt++ {
		err := u.exchangeRevocations(conn)
		if err == nil || conn.Context().Err() != nil {
			return
		}
		refusal, refused := errors.AsType[*protocol.Refusal](err)
		if attempt == 3 || refused && refusal.Code == protocol.CodeForbidden {
			u.log.Error().Err(err).Msg("cannot update the revocation lists")
			return
		}
		retry.Sleep(conn.Context(), time.Second)
	}
}

// RevocationsDigest returns the digest of the node's revocation lists, or nil if it keeps none.
func (u *Updater) RevocationsDigest() (*protocol.Digest, error) {
	if u == nil {
		return nil, nil
	}
	u.syncing.Lock()
	defer u.syncing.Unlock()
	have, err := pki.ReadRevocations(RevokedFile(u.cfg))
	if err != nil {
		return nil, err
	}
	return new(protocol.Sum(have.Encode())), nil
}

func (u *Updater) exchangeRevocations(conn *bus.Conn) error {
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
		retry.Sleep(conn.Context(), textfile.WatchInterval) // The provider rereads the file within this time.
		u.log.Info().Msg("a new revocation list is in force")
	}
	// A broker that was restored from a backup gets back the lists that it lost.
	if _, lacks := theirs.Merge(have); lacks {
		text := have.Encode()
		ours := protocol.Revocations{Digest: protocol.Sum(text), Lists: text}
		_, err = bus.Ask(conn.Context(), conn, protocol.OpRevocations, ours)
	}
	return err
}

// RevokedFile is where a node keeps the callers' revocation lists.
func RevokedFile(cfg *config.Config) string {
	return filepath.Join(config.StateDir.Get(cfg), "revoked-callers.pem")
}
