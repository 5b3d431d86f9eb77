package sshkey

import (
	"crypto/sha1"
	"errors"
	"fmt"
	"math/big"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/ssh"
)

// These are the constants of a key revocation list (KRL), from OpenSSH's PROTOCOL.krl.
const (
	krlMagic   = "SSHKRL\n\x00"
	krlVersion = 1

	krlCertificates = 1
	krlKeys         = 2
	krlSHA1         = 3
	krlSignature    = 4
	krlSHA256       = 5
	krlExtension    = 255

	krlSerialList    = 0x20
	krlSerialRange   = 0x21
	krlSerialBitmap  = 0x22
	krlKeyIDs        = 0x23
	krlCertExtension = 0x39
)

var errMalformedKRL = errors.New("the KRL is cut short or malformed")

// parseKRL reads what follows a KRL's magic number. It refuses all that it does not
// understand, since that could be a revocation.
func parseKRL(in cryptobyte.String) (*revocationList, error) {
	const serialDateAndFlags = 3 * 8
	var version uint32
	var reserved, comment cryptobyte.String
	if !in.ReadUint32(&version) || !in.Skip(serialDateAndFlags) ||
		!readString(&in, &reserved) || !readString(&in, &comment) {
		return nil, errMalformedKRL
	}
	if version != krlVersion {
		return nil, fmt.Errorf("the KRL has format version %d, which is not supported", version)
	}
	list := newRevocationList()
	for !in.Empty() {
		var kind uint8
		var section cryptobyte.String
		if !in.ReadUint8(&kind) || !readString(&in, &section) {
			return nil, errMalformedKRL
		}
		// A signature has a second string. It is not verified, because the file is local.
		if kind == krlSignature && !readString(&in, &section) {
			return nil, errMalformedKRL
		}
		if err := list.addSection(kind, section); err != nil {
			return nil, err
		}
	}
	return list, nil
}

func (l *revocationList) addSection(kind uint8, section cryptobyte.String) error {
	switch kind {
	case krlCertificates:
		return l.addCertificates(section)
	case krlKeys:
		return eachString(section, func(blob []byte) bool {
			l.sha256[fingerprintOfBlob(blob)] = true
			return true
		})
	case krlSHA1:
		return eachString(section, func(hash []byte) bool {
			if len(hash) != sha1.Size {
				return false
			}
			l.sha1[[sha1.Size]byte(hash)] = true
			return true
		})
	case krlSHA256:
		return eachString(section, func(hash []byte) bool {
			if len(hash) != len(fingerprint{}) {
				return false
			}
			l.sha256[fingerprint(hash)] = true
			return true
		})
	case krlSignature:
		return nil
	case krlExtension:
		return skipExtension(section)
	}
	return fmt.Errorf("the KRL has a section of the unknown type %d", kind)
}

func (l *revocationList) addCertificates(in cryptobyte.String) error {
	var authority, reserved cryptobyte.String
	if !readString(&in, &authority) || !readString(&in, &reserved) {
		return errMalformedKRL
	}
	certs := revokedCertificates{keyIDs: map[string]bool{}}
	if !authority.Empty() {
		certs.authority = new(fingerprintOfBlob(authority))
	}
	for !in.Empty() {
		var kind uint8
		var section cryptobyte.String
		if !in.ReadUint8(&kind) || !readString(&in, &section) {
			return errMalformedKRL
		}
		if err := certs.addSection(kind, section); err != nil {
			return err
		}
	}
	l.certificates = append(l.certificates, certs)
	return nil
}

// revokedCertificates are the certificates of one authority that a KRL revokes.
type revokedCertificates struct {
	// authority is nil if the section applies to every authority.
	authority *fingerprint
	ranges    []serialRange
	bitmaps   []serialBitmap
	keyIDs    map[string]bool
}

type serialRange struct{ first, last uint64 }

// In a serialBitmap, bit N stands for the serial number offset+N.
type serialBitmap struct {
	offset uint64
	bits   *big.Int
}

func (c *revokedCertificates) addSection(kind uint8, in cryptobyte.String) error {
	var first, last uint64
	switch kind {
	case krlSerialList:
		for in.ReadUint64(&first) {
			c.ranges = append(c.ranges, serialRange{first, first})
		}
	case krlSerialRange:
		if !in.ReadUint64(&first) || !in.ReadUint64(&last) || first > last {
			return errMalformedKRL
		}
		c.ranges = append(c.ranges, serialRange{first, last})
	case krlSerialBitmap:
		var bits cryptobyte.String
		if !in.ReadUint64(&first) || !readString(&in, &bits) {
			return errMalformedKRL
		}
		c.bitmaps = append(c.bitmaps, serialBitmap{first, new(big.Int).SetBytes(bits)})
	case krlKeyIDs:
		return eachString(in, func(id []byte) bool {
			c.keyIDs[string(id)] = true
			return true
		})
	case krlCertExtension:
		return skipExtension(in)
	default:
		return fmt.Errorf("the KRL has a certificate section of the unknown type %d", kind)
	}
	if !in.Empty() {
		return errMalformedKRL
	}
	return nil
}

func (c *revokedCertificates) contains(cert *ssh.Certificate) bool {
	if c.authority != nil && *c.authority != fingerprintOf(cert.SignatureKey) {
		return false
	}
	for _, r := range c.ranges {
		if r.first <= cert.Serial && cert.Serial <= r.last {
			return true
		}
	}
	for _, b := range c.bitmaps {
		index := cert.Serial - b.offset
		if cert.Serial >= b.offset && index < uint64(b.bits.BitLen()) && b.bits.Bit(int(index)) == 1 {
			return true
		}
	}
	return c.keyIDs[cert.KeyId]
}

// skipExtension refuses a critical extension, since none is known.
func skipExtension(in cryptobyte.String) error {
	var name, contents cryptobyte.String
	var critical uint8
	if !readString(&in, &name) || !in.ReadUint8(&critical) || !readString(&in, &contents) || !in.Empty() {
		return errMalformedKRL
	}
	if critical != 0 {
		return fmt.Errorf("the KRL has the critical extension %.40q, which is not supported", string(name))
	}
	return nil
}

// readString reads SSH's string: a 32-bit length, then that many bytes.
func readString(in, out *cryptobyte.String) bool {
	var length uint32
	return in.ReadUint32(&length) && in.ReadBytes((*[]byte)(out), int(length))
}

// eachString passes a series of strings to add, which reports whether each is valid.
func eachString(in cryptobyte.String, add func([]byte) bool) error {
	for !in.Empty() {
		var item cryptobyte.String
		if !readString(&in, &item) || !add(item) {
			return errMalformedKRL
		}
	}
	return nil
}
