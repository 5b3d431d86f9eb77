package sshkey

import (
	"bytes"
	"crypto/sha1"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/base/trustedfile"
)

// A revocationList is the content of a file of revoked keys, as sshd's RevokedKeys names
// it: a KRL, or a list of public keys.
type revocationList struct {
	sha256       map[fingerprint]bool
	sha1         map[[sha1.Size]byte]bool
	certificates []revokedCertificates
}

func newRevocationList() *revocationList {
	return &revocationList{sha256: map[fingerprint]bool{}, sha1: map[[sha1.Size]byte]bool{}}
}

func readRevocationList(path string) (*revocationList, error) {
	file, err := trustedfile.Open(path)
	if err != nil {
		return nil, err
	}
	if err := file.CheckNotPublic(); err != nil {
		return nil, err
	}
	list, err := parseRevocationList(file.Data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return list, nil
}

func parseRevocationList(data []byte) (*revocationList, error) {
	if krl, ok := bytes.CutPrefix(data, []byte(krlMagic)); ok {
		return parseKRL(krl)
	}
	text, err := textfile.ReadFrom(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	list := newRevocationList()
	for i, line := range strings.Split(strings.ReplaceAll(string(text), "\r", "\n"), "\n") {
		words := strings.Fields(line)
		if len(words) > 0 && words[0][0] != '#' && !list.addKeys(words) {
			return nil, fmt.Errorf("line %d is not a public key, such as a .pub file holds", i+1)
		}
	}
	return list, nil
}

// addKeys revokes every key among the words of a line, and reports whether there was one.
// Joining files that lack a final line end puts several keys on a line.
func (l *revocationList) addKeys(words []string) (found bool) {
	for _, word := range words {
		blob, err := base64.StdEncoding.DecodeString(word)
		if err != nil {
			continue
		}
		if key, err := ssh.ParsePublicKey(blob); err == nil {
			l.sha256[fingerprintOf(key)] = true
			found = true
		}
	}
	return found
}

// contains reports whether a key is revoked. A certificate is also revoked with its key,
// and with its authority.
func (l *revocationList) contains(key ssh.PublicKey) bool {
	cert, ok := key.(*ssh.Certificate)
	if !ok {
		return l.sha256[fingerprintOf(key)] || l.sha1[sha1.Sum(key.Marshal())]
	}
	return l.contains(cert.Key) || l.contains(cert.SignatureKey) ||
		slices.ContainsFunc(l.certificates, func(c revokedCertificates) bool { return c.contains(cert) })
}

// revokedKeys refuses the keys that a file revokes, and every key while it cannot be read.
type revokedKeys struct {
	path string
	read func() (*revocationList, error)
}

// revokedKeysIn reads the file for each key, as sshd does.
func revokedKeysIn(path string) revokedKeys {
	return revokedKeys{path, func() (*revocationList, error) { return readRevocationList(path) }}
}

// cached is for clients, which verify thousands of replies a second.
func (r revokedKeys) cached() revokedKeys {
	return revokedKeys{r.path, textfile.Watch(r.read, r.path).Get}
}

func (r revokedKeys) load() (*revocationList, error) {
	list, err := r.read()
	if err != nil {
		return nil, fmt.Errorf("every key is refused until the revoked keys can be read: %w", err)
	}
	return list, nil
}

func (r revokedKeys) check(key ssh.PublicKey) error {
	list, err := r.load()
	if err != nil {
		return err
	}
	if list.contains(key) {
		return fmt.Errorf("the key %s, its certificate or its authority is revoked in %s", fingerprintOf(key), r.path)
	}
	return nil
}
