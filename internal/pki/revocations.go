package pki

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/big"
	"os"
	"path/filepath"
	"slices"
	"time"

	"example.org/muster/internal/base/atomicfile"
)

// Revocations is an immutable set of X.509 revocation lists. The zero value revokes
// nothing.
//
// Sets only grow: merging drops a list only when another list revokes everything that
// it does. So lists may arrive from anyone, in any order, and no old or diverging list
// can undo a revocation.
//
// An entry holds either a certificate's serial number or a number derived from a name.
// The second kind revokes every certificate of that name whose validity began by the
// entry's time. So nobody needs a record of what was issued, and a renewal that races
// with the revocation is covered too.
type Revocations struct {
	lists []list
}

type list struct {
	*x509.RevocationList
	entries map[string]time.Time // by serial number
}

func nameSerial(name string) string {
	sum := sha256.Sum256([]byte("muster revoked name v1\x00" + name))
	sum[0] = sum[0]&0x3f | 0x40 // positive, and with no leading zero to lose
	return string(sum[:16])
}

func parseList(der []byte) (list, error) {
	crl, err := x509.ParseRevocationList(der)
	if err != nil {
		return list{}, fmt.Errorf("%w; it must be a version 2 CRL, which openssl makes when crlnumber is set", err)
	}
	l := list{crl, make(map[string]time.Time, len(crl.RevokedCertificateEntries))}
	for _, entry := range crl.RevokedCertificateEntries {
		l.entries[string(entry.SerialNumber.Bytes())] = entry.RevocationTime
	}
	crl.RevokedCertificateEntries, crl.RevokedCertificates = nil, nil //nolint:staticcheck // Only freed.
	return l, nil
}

// covers reports whether l revokes everything that other does.
func (l list) covers(other list) bool {
	if !bytes.Equal(l.RawIssuer, other.RawIssuer) {
		return false
	}
	for serial, at := range other.entries {
		if mine, ok := l.entries[serial]; !ok || mine.Before(at) {
			return false
		}
	}
	return true
}

func (l list) signedBy(ca *x509.Certificate) bool {
	return bytes.Equal(l.RawIssuer, ca.RawSubject) && l.CheckSignatureFrom(ca) == nil
}

// ParseRevocations reads every list in PEM text, and checks no signature.
// Empty text is the empty set.
func ParseRevocations(text []byte) (Revocations, error) {
	if len(text) == 0 {
		return Revocations{}, nil
	}
	return parseRevocations(text)
}

func parseRevocations(text []byte) (Revocations, error) {
	lists, err := parseAll(text, "X509 CRL", parseList)
	return Revocations{lists}, err
}

// ReadRevocations reads a file that [Revocations.Write] keeps. One that does
// not exist yet is the empty set.
func ReadRevocations(path string) (Revocations, error) {
	r, err := read(path, parseRevocations)
	if errors.Is(err, fs.ErrNotExist) {
		return Revocations{}, nil
	}
	return r, err
}

// ReadSiteRevocations reads a site's own file, which must exist.
func ReadSiteRevocations(path string) (Revocations, error) { return read(path, parseRevocations) }

// Write stores a set that is not empty, durably.
func (r Revocations) Write(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return atomicfile.Write(path, r.Encode(), 0o644)
}

// Encode returns the lists as PEM.
func (r Revocations) Encode() []byte {
	var text []byte
	for _, l := range r.lists {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "X509 CRL", Bytes: l.Raw})...)
	}
	return text
}

// Empty reports whether the set has no list.
func (r Revocations) Empty() bool { return len(r.lists) == 0 }

// SignedBy returns the lists that one of cas signed.
func (r Revocations) SignedBy(cas ...*x509.Certificate) Revocations {
	return Revocations{slices.DeleteFunc(slices.Clone(r.lists), func(l list) bool {
		return !slices.ContainsFunc(cas, l.signedBy)
	})}
}

// Merge returns the union of both sets, and whether that is more than r.
func (r Revocations) Merge(other Revocations) (merged Revocations, grew bool) {
	lists := slices.Clone(r.lists)
	for _, l := range other.lists {
		if slices.ContainsFunc(lists, func(have list) bool { return have.covers(l) }) {
			continue
		}
		lists = append(slices.DeleteFunc(lists, l.covers), l)
		grew = true
	}
	return Revocations{lists}, grew
}

// latest returns the latest time at which issuer revoked serial.
func (r Revocations) latest(issuer, serial string) (at time.Time, found bool) {
	for _, l := range r.lists {
		if t, ok := l.entries[serial]; ok && string(l.RawIssuer) == issuer && (!found || t.After(at)) {
			at, found = t, true
		}
	}
	return at, found
}

// Revoked returns when ca last revoked name.
func (r Revocations) Revoked(ca *x509.Certificate, name string) (time.Time, bool) {
	return r.latest(string(ca.RawSubject), nameSerial(name))
}

// Earliest returns the first moment at which a new certificate from ca for name
// can begin without falling under a past revocation.
func (r Revocations) Earliest(ca *x509.Certificate, name string) time.Time {
	if at, ok := r.Revoked(ca, name); ok {
		return at.Add(time.Second)
	}
	return time.Time{}
}

// Revokes reports whether cert itself is revoked.
func (r Revocations) Revokes(cert *x509.Certificate) bool { return r.revokes(certIDOf(cert)) }

func (r Revocations) revokes(c certID) bool {
	if r.Empty() {
		return false
	}
	if _, ok := r.latest(c.issuer, c.serial); ok {
		return true
	}
	at, ok := r.latest(c.issuer, nameSerial(c.name))
	return ok && !c.notBefore.After(at)
}

// Revoke returns one list that revokes every certificate issued to name so
// far, and all that the authority's lists in known revoke.
func (a *Authority) Revoke(known Revocations, name string) (Revocations, error) {
	known = known.SignedBy(a.Cert)
	now := time.Now()
	entries := map[string]time.Time{nameSerial(name): now}
	if earliest := known.Earliest(a.Cert, name); earliest.After(now) {
		entries[nameSerial(name)] = earliest
	}
	template := &x509.RevocationList{Number: new(big.Int), ThisUpdate: now, NextUpdate: a.Cert.NotAfter}
	for _, l := range known.lists {
		for serial, at := range l.entries {
			if at.After(entries[serial]) {
				entries[serial] = at
			}
		}
		if l.Number != nil && l.Number.Cmp(template.Number) > 0 {
			template.Number.Set(l.Number)
		}
	}
	template.Number.Add(template.Number, big.NewInt(1))
	for _, serial := range slices.Sorted(maps.Keys(entries)) {
		template.RevokedCertificateEntries = append(
			template.RevokedCertificateEntries,
			x509.RevocationListEntry{
				SerialNumber:   new(big.Int).SetBytes([]byte(serial)),
				RevocationTime: entries[serial],
			},
		)
	}
	der, err := x509.CreateRevocationList(rand.Reader, template, a.Cert, a.Key)
	if err != nil {
		return Revocations{}, fmt.Errorf("signing the revocation list: %w", err)
	}
	l, err := parseList(der)
	return Revocations{[]list{l}}, err
}
