package protocol

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// The second byte of an envelope says what kind it is.
const (
	kindRequest  = 'Q'
	kindReply    = 'R'
	kindRunEntry = 'E'
	kindProposal = 'P'
	kindDecision = 'D'
)

// A domain is a prefix of the signed bytes, so that a signature made for one purpose
// is invalid for any other.
type domain string

const (
	domainGrant    domain = "muster/1 grant\x00"
	domainDispatch domain = "muster/1 dispatch\x00"
	domainFrame    domain = "muster/1 frame\x00"
	domainRunEntry domain = "muster/1 run entry\x00"
	domainProposal domain = "muster/1 proposal\x00"
	domainDecision domain = "muster/1 decision\x00"
)

func (d domain) message(payload []byte) []byte {
	return append(append(make([]byte, 0, len(d)+len(payload)), d...), payload...)
}

const lengthSize = 4

var errMalformed = errors.New("malformed envelope")

// appendFields writes each field after its length. There is one encoding of
// any list of fields.
func appendFields(dst []byte, fields ...[]byte) []byte {
	for _, f := range fields {
		dst = append(binary.BigEndian.AppendUint32(dst, uint32(len(f))), f...)
	}
	return dst
}

// splitFields points each of fields into src, which must hold nothing else.
func splitFields(src []byte, fields ...*[]byte) error {
	for _, f := range fields {
		if len(src) < lengthSize {
			return errMalformed
		}
		n, rest := binary.BigEndian.Uint32(src), src[lengthSize:]
		if uint64(n) > uint64(len(rest)) {
			return errMalformed
		}
		*f, src = rest[:n:n], rest[n:]
	}
	if len(src) > 0 {
		return errMalformed
	}
	return nil
}

func encodeEnvelope(kind byte, fields ...[]byte) []byte {
	size := 2
	for _, f := range fields {
		size += lengthSize + len(f)
	}
	return appendFields(append(make([]byte, 0, size), Version, kind), fields...)
}

func decodeEnvelope(data []byte, kind byte, fields ...*[]byte) error {
	if len(data) < 2 || data[1] != kind {
		return errMalformed
	}
	if data[0] != Version {
		return fmt.Errorf("envelope of version %d; this program knows version %d", data[0], Version)
	}
	return splitFields(data[2:], fields...)
}
