package sshkey

import (
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"errors"
	"fmt"
	"path"
	"strings"
	"sync/atomic"

	"golang.org/x/crypto/ssh"

	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/base/trustedfile"
)

// knownHosts trusts an OpenSSH known_hosts file. Lines are indexed by key, because
// finding a name among hashed names would cost one hash per line for every reply.
type knownHosts struct {
	path  string
	index *textfile.Watched[*hostIndex]
	warn  func(string)
}

type hostIndex struct {
	keys, authorities map[fingerprint][]hostLine
	revoked           map[fingerprint]bool
	// searched counts the lines that were scanned to tell a changed key from an
	// unknown host. The scan only improves the error message, so it stops at
	// maxSearched.
	searched atomic.Int64
}

const maxSearched = 1 << 20

type hostLine struct {
	number int
	hosts  string
	key    ssh.PublicKey
}

func newKnownHosts(path string, warn func(string)) (*knownHosts, error) {
	k := &knownHosts{path: path, warn: warn}
	k.index = textfile.Watch(func() (*hostIndex, error) { return readKnownHosts(path) }, path)
	_, err := k.index.Get()
	return k, err
}

// readKnownHosts skips lines that it cannot parse, as ssh does, unless they revoke a
// key.
func readKnownHosts(path string) (*hostIndex, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	// A pipe or /dev/null has no modes to check.
	if file, err := trustedfile.Open(path); err == nil {
		if err := file.CheckNotPublic(); err != nil {
			return nil, err
		}
	}
	index := &hostIndex{
		keys:        map[fingerprint][]hostLine{},
		authorities: map[fingerprint][]hostLine{},
		revoked:     map[fingerprint]bool{},
	}
	number := 0
	for line := range strings.Lines(string(text)) {
		number++
		fields, marker := strings.Fields(line), ""
		if len(fields) > 0 && fields[0][0] == '@' {
			marker, fields = strings.ToLower(fields[0]), fields[1:]
		}
		var key ssh.PublicKey
		if len(fields) >= 3 && fields[0][0] != '#' {
			key, _, _, _, _ = ssh.ParseAuthorizedKey([]byte(fields[1] + " " + fields[2]))
		}
		if key == nil && marker == "@revoked" {
			return nil, fmt.Errorf("%s:%d: expected @revoked, hosts, a key type and a key", path, number)
		} else if key == nil {
			continue
		}
		f := fingerprintOf(key)
		l := hostLine{number, fields[0], plain(key)}
		switch marker {
		case "":
			index.keys[f] = append(index.keys[f], l)
		case "@cert-authority":
			index.authorities[f] = append(index.authorities[f], l)
		case "@revoked":
			index.revoked[f] = true
		}
	}
	return index, nil
}

func (k *knownHosts) accept(name string, p proof, signed []byte) error {
	index, err := k.index.Get()
	if err != nil {
		return err
	}
	cert, _ := p.sent.(*ssh.Certificate)
	if index.revoked[p.signer] || cert != nil && index.revoked[fingerprintOf(cert.SignatureKey)] {
		return fmt.Errorf("the host key of %s, or its authority, is revoked in %s", name, k.path)
	}
	host := strings.ToLower(name)
	for _, l := range index.keys[p.signer] {
		if l.matches(host) {
			return p.verify(l.key, signed)
		}
	}
	if cert != nil {
		for _, l := range index.authorities[fingerprintOf(cert.SignatureKey)] {
			if l.matches(host) {
				return p.verifyCertified(cert, true, host, signed)
			}
		}
	}
	if l, found := index.otherKey(host, p); found {
		changed := fmt.Sprintf("THE HOST KEY OF %s HAS CHANGED: it signed with %s, but %s:%d has another",
			name, p.signer, k.path, l.number)
		k.warn(changed + "; someone may be posing as it")
		return errors.New(changed)
	}
	return fmt.Errorf("%s lacks the host key that %s signed with (%.40q, %s)", k.path, name, p.signature.Format, p.signer)
}

// otherKey finds a line that gives host a different key of the same type.
func (x *hostIndex) otherKey(host string, p proof) (hostLine, bool) {
	if x.searched.Add(int64(len(x.keys))) > maxSearched {
		return hostLine{}, false
	}
	keyType := p.signature.Format
	if keyType == ssh.KeyAlgoRSASHA256 || keyType == ssh.KeyAlgoRSASHA512 {
		keyType = ssh.KeyAlgoRSA
	}
	for _, lines := range x.keys {
		for _, l := range lines {
			if l.key.Type() == keyType && l.matches(host) {
				return l, true
			}
		}
	}
	return hostLine{}, false
}

// matches reports whether the line is for host. A line for "[host]:port" does not
// match, because a forwarded port is often another machine.
func (l hostLine) matches(host string) bool {
	if hashed, ok := strings.CutPrefix(l.hosts, "|1|"); ok {
		encodedSalt, want, _ := strings.Cut(hashed, "|")
		salt, err := base64.StdEncoding.DecodeString(encodedSalt)
		mac := hmac.New(sha1.New, salt)
		mac.Write([]byte(host))
		return err == nil && base64.StdEncoding.EncodeToString(mac.Sum(nil)) == want
	}
	matched := false
	for pattern := range strings.SplitSeq(strings.ToLower(l.hosts), ",") {
		pattern, negated := strings.CutPrefix(pattern, "!")
		if ok, _ := path.Match(pattern, host); ok && !strings.ContainsAny(pattern, `[\`) {
			if negated {
				return false
			}
			matched = true
		}
	}
	return matched
}
