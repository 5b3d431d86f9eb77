// Package protocol defines Muster's wire format: the signed envelopes between callers
// and nodes, the subjects that they travel on, and the questions that a broker
// answers. It does no I/O. docs/protocol.md describes the same for other
// implementations.
//
// Start at [Request], which a caller builds and a node verifies, and at [Frame], which
// is one message of a reply.
package protocol

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"time"
)

// Version is the first byte of every envelope.
const Version = 1

// The limits of the wire.
const (
	// MaxRequest bounds a request as one node receives it.
	MaxRequest = 1 << 20
	// MaxResult bounds a result's data, and separately a reply's live output.
	MaxResult = 64 << 20
	// PieceSize is the most data that one frame carries.
	PieceSize = 256 << 10
	// MaxFrame bounds an encoded frame: a piece, its header and its signature.
	MaxFrame = PieceSize + 128<<10
	// MaxMessage bounds the text of a result's message.
	MaxMessage = 8 << 10
	// MaxSkew is how far a caller's clock may be ahead of a node's.
	MaxSkew = 30 * time.Second
)

// A Digest is a SHA-256 sum. Its JSON form is hexadecimal.
type Digest [sha256.Size]byte

// Sum returns the digest of data.
func Sum(data []byte) Digest { return sha256.Sum256(data) }

func (d Digest) String() string { return hex.EncodeToString(d[:]) }

// MarshalText implements encoding.TextMarshaler.
func (d Digest) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, d[:]), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Digest) UnmarshalText(text []byte) error {
	if len(text) != hex.EncodedLen(len(d)) {
		return errors.New("a digest has 64 hexadecimal digits")
	}
	_, err := hex.Decode(d[:], text)
	return err
}

const idLength = 32

// NewID returns a random id for a call or an instance: 32 hexadecimal digits.
func NewID() string {
	var b [idLength / 2]byte
	_, _ = rand.Read(b[:]) // Documented never to fail.
	return hex.EncodeToString(b[:])
}

// ValidID reports whether s has the form of NewID's results, and so is safe in
// a subject or a file name.
func ValidID(s string) bool {
	for _, c := range []byte(s) {
		if (c < '0' || c > '9') && (c < 'a' || c > 'f') {
			return false
		}
	}
	return len(s) == idLength
}

// Millis is a time on the wire: milliseconds since the Unix epoch.
type Millis int64

// At returns t as Millis.
func At(t time.Time) Millis { return Millis(t.UnixMilli()) }

// Time returns m as a time.
func (m Millis) Time() time.Time { return time.UnixMilli(int64(m)) }
