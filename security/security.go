// Package security defines how callers sign requests and nodes sign replies.
//
// A provider knows nothing of envelopes: it signs and checks opaque bytes on
// behalf of a name. Callers are named "kind=name", as policy files write them,
// and nodes by their identity. The providers are in the subpackages psk, x509
// and sshkey.
package security

import (
	"context"
	"time"
)

// A Signature proves that a name signed a message.
type Signature struct {
	// Credential is what a verifier needs to find or trust the key, such as a
	// certificate chain. It may be empty, and is never secret.
	Credential []byte
	// Value is the signature or MAC itself.
	Value []byte
}

// A Signer signs as one name. It is safe for concurrent use.
type Signer interface {
	// Name is the caller id or the node identity that signatures prove.
	Name() string
	// Sign signs message. It may block on a passphrase prompt or a touch.
	Sign(ctx context.Context, message []byte) (Signature, error)
}

// A Verifier checks the signatures of one side: either callers or nodes, never
// both. It is safe for concurrent use.
type Verifier interface {
	// Verify returns nil only if name made sig over exactly message and is
	// trusted now. Every argument is untrusted. The error says why not, and
	// may be shown to the sender.
	Verify(name string, message []byte, sig Signature) error
}

// A Provider is one end's use of a security scheme. On a client it signs as a
// caller and verifies nodes; on a node it signs as that node and verifies
// callers.
//
// A provider may also implement [CallerVerifier], [PastVerifier], [Expirer], [KeyVerifier],
// [KeyLearner] and [KeyHolder]. A client's provider that has state to save implements io.Closer, and is
// closed with the client.
type Provider interface {
	// Scheme names the provider on the wire: "x509", "psk" or "sshkey".
	Scheme() string
	Signer
	Verifier
}

// A CallerVerifier is a client's provider that can also verify callers, which a
// client needs in order to read stored jobs. It is optional, and every provider in
// the subpackages implements it.
type CallerVerifier interface {
	// Callers returns a verifier that accepts the client's own signatures, and
	// those of any other callers whose keys or CA the provider was given.
	Callers() Verifier
}

// A PastVerifier is a verifier that can check stored signatures, whose certificates may have
// expired since they were made. It is optional.
type PastVerifier interface {
	// Since returns a verifier that also accepts a certificate that was valid at some time
	// between start and now. It refuses one that has been revoked.
	Since(start time.Time) Verifier
}

// A KeyVerifier is a verifier that can tell which key made a signature. It is optional, and a node
// whose provider is not one accepts no approvals.
type KeyVerifier interface {
	// VerifyKey is like Verify, and also returns the key's fingerprint: "SHA256:" and a digest in
	// base64 without padding. A key has the same fingerprint in every certificate.
	VerifyKey(name string, message []byte, sig Signature) (fingerprint string, err error)
}

// A KeyLearner is a verifier that may trust a key on first use. It is optional.
type KeyLearner interface {
	// LearnsKeys reports whether it does. A signature then does not prove who a new name is.
	LearnsKeys() bool
}

// A KeyHolder is a signer that can name its keys without signing. It is optional.
type KeyHolder interface {
	// Fingerprints returns what a [KeyVerifier] would, for each key that may sign.
	Fingerprints() []string
}

// An Expirer is a provider whose signatures can expire with a certificate. It is optional.
type Expirer interface {
	// Expiry says when verifiers stop accepting sig, which is one of the provider's own.
	Expiry(sig Signature) Expiry
}

// An Expiry is the end of the certificate that a signature carries.
type Expiry struct {
	// At is zero if the signature does not expire.
	At time.Time
	// Certain is false if a verifier that trusts the key itself accepts it after that.
	Certain bool
}
