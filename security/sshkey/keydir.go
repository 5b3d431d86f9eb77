package sshkey

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/crypto/ssh"

	"example.org/muster/internal/base/atomicfile"
)

// A keyDir trusts the keys in each name's NAME_pub.pem file. It may also store the key
// that a new name presents, which is called learning.
type keyDir struct {
	dir              string
	ofHosts          bool
	strict           bool // It applies sshd's StrictModes.
	learn, overwrite bool
	warn             func(string)

	learning sync.Mutex
}

func (d *keyDir) path(name string) string { return filepath.Join(d.dir, name+"_pub.pem") }

func (d *keyDir) read(path string) ([]entry, error) {
	file, entries, err := readEntries(path)
	if err != nil {
		return nil, err
	}
	if d.strict {
		return entries, file.CheckStrict(nil)
	}
	return entries, file.CheckNotPublic()
}

func (d *keyDir) accept(name string, p proof, signed []byte) error {
	entries, err := d.read(d.path(name))
	if err != nil {
		return err
	}
	return keyList{path: d.path(name), entries: entries, ofHosts: d.ofHosts}.accept(name, p, signed)
}

func (d *keyDir) acceptOrLearn(name string, proofs []proof, signed []byte) (fingerprint, error) {
	signer, refusal := acceptAny(d, name, proofs, signed)
	if refusal == nil {
		return signer, nil
	}
	i := slices.IndexFunc(proofs, func(p proof) bool { return p.sent != nil && p.verify(plain(p.sent), signed) == nil })
	if i < 0 {
		return signer, refusal
	}
	return proofs[i].signer, d.offer(name, proofs[i], signed, refusal)
}

// offer stores the key of a proof that verifies but was refused, if the settings allow that.
func (d *keyDir) offer(name string, offered proof, signed []byte, refusal error) error {
	d.learning.Lock()
	defer d.learning.Unlock()
	path := d.path(name)
	stored, err := d.read(path)
	cert, _ := offered.sent.(*ssh.Certificate)
	switch {
	case errors.Is(err, fs.ErrNotExist) && d.learn:
		if err := d.store(path, offered); err != nil {
			return err
		}
		d.warn(fmt.Sprintf("learned the key %s for %s, in %s", offered.signer, name, path))
		return d.accept(name, offered, signed) // The folder may turn out not to be trusted.
	case err != nil:
		return refusal
	case slices.ContainsFunc(stored, func(e entry) bool {
		return fingerprintOf(e.key) == offered.signer || cert != nil && fingerprintOf(e.key) == fingerprintOf(cert.SignatureKey)
	}):
		// Either another request has just stored the key, or the options on its line
		// refuse it. Learning must not lift that restriction.
		return d.accept(name, offered, signed)
	}

	changed := fmt.Sprintf("THE KEY OF %s HAS CHANGED: it signed with %s, which is not in %s", name, offered.signer, path)
	if !d.learn || !d.overwrite {
		d.warn(changed + "; someone may be posing as it. If the change is expected, replace that file")
		return errors.New(changed)
	}
	if err := d.store(path, offered); err != nil {
		return err
	}
	d.warn(changed + "; overwrite_stored_keys is on, so the new key is now trusted")
	return nil
}

func (d *keyDir) store(path string, p proof) error {
	err := os.MkdirAll(d.dir, 0o700)
	if err == nil {
		err = atomicfile.Write(path, ssh.MarshalAuthorizedKey(plain(p.sent)), 0o644)
	}
	if err != nil {
		return fmt.Errorf("storing a learned key: %w", err)
	}
	return nil
}
