package protocol

// The questions of enrolment and revocation.
const (
	// OpJoin exchanges a join token for a certificate. A joiner may ask nothing else.
	OpJoin Op[Join, Joined] = "join"
	// OpRenew replaces a node's certificate.
	OpRenew Op[Certificate, Certificate] = "renew"
	// OpRevocations exchanges the callers' revocation lists. A node asks on each
	// connection and after each notice.
	OpRevocations Op[Revocations, Revocations] = "revocations"

	// The rest are for administrators.
	OpTokenCreate Op[NewToken, JoinToken] = "token-create"
	OpTokenList   Op[None, []JoinToken]   = "token-list"
	OpTokenDelete Op[TokenID, None]       = "token-delete"
	OpCertAdd     Op[Certificate, None]   = "cert-add"
	OpCertList    Op[CertQuery, []Holder] = "cert-list"
	OpCertRevoke  Op[Revoke, None]        = "cert-revoke"
)

// CodeRevokedKey refuses a certificate for a key that has had one revoked.
const CodeRevokedKey Code = "revoked_key"

const (
	// MaxBootstrap bounds NewToken.Bootstrap.
	MaxBootstrap = 256 << 10
	// MaxRevocations bounds the PEM of all revocation lists together.
	MaxRevocations = 900 << 10
)

// A NewToken registers a join token. The broker never stores its secret.
type NewToken struct {
	Secret Digest `json:"secret"`
	// Lifetime is in milliseconds, and runs by the broker's clock.
	Lifetime int64 `json:"lifetime"`
	Uses     int   `json:"uses"`
	// Identities are patterns with * and ?. None means any identity.
	Identities []string `json:"identities,omitempty"`
	// Bootstrap is handed to each joiner, who checks it against the token.
	Bootstrap []byte `json:"bundle"`
}

// A TokenID is the start of the digest of a token's secret.
type TokenID string

// TokenIDOf returns the id of the token whose secret has that digest.
func TokenIDOf(secret Digest) TokenID { return TokenID(secret.String()[:12]) }

// A JoinToken is what may be shown of a join token.
type JoinToken struct {
	ID         TokenID  `json:"id"`
	Creator    string   `json:"creator"`
	Created    Millis   `json:"created"`
	Expires    Millis   `json:"expires"`
	Uses       int      `json:"uses"`
	Used       int      `json:"used"`
	Identities []string `json:"identities,omitempty"`
}

// A Join asks for a node's certificate. Asking again with the same key gives
// the same answer, and does not use the token again.
type Join struct {
	Secret   string `json:"secret"`
	Identity string `json:"identity"`
	Key      []byte `json:"key"` // A DER SubjectPublicKeyInfo.
}

// Joined answers a Join.
type Joined struct {
	Certificate
	Bootstrap []byte `json:"bundle"`
}

// A Certificate is an X.509 certificate in DER.
type Certificate struct {
	DER []byte `json:"certificate"`
}

// Revocations are signed lists, or just their digest. Either end merges what it
// receives, so no list undoes another.
type Revocations struct {
	// Digest is that of the sender's lists in PEM.
	Digest Digest `json:"digest"`
	// Lists is that PEM. The broker leaves it out when the digests agree; a node
	// sends it only if the broker lacks something.
	Lists []byte `json:"lists,omitempty"`
}

// A Notice is published on [Notices]. It only tells nodes to ask for the new lists or bundles.
type Notice struct {
	Revocations Digest `json:"revocations,omitzero"`
	// Bundle is the serial of a bundle that has just been released. See [OpCurrentBundles].
	Bundle uint64 `json:"bundle,omitempty"`
}

// A CertQuery lists the holders of one name, in any letter case, or else all.
type CertQuery struct {
	Name string `json:"name,omitempty"`
}

// A Holder is a node or a caller that the broker knows to have a certificate.
type Holder struct {
	Kind Kind   `json:"kind"`
	Name string `json:"name"`
	// Key, the digest of the public key, and Expires are those of the latest
	// certificate. Both are zero if the broker never saw one.
	Key     Digest `json:"key,omitzero"`
	Expires Millis `json:"expires,omitempty"`
	// Revoked is when that certificate was revoked, if it was.
	Revoked Millis `json:"revoked,omitempty"`
}

// Revoke withdraws every certificate issued to a name so far.
type Revoke struct {
	Kind Kind   `json:"kind"`
	Name string `json:"name"`
	// Lists, for a caller, is the caller CA's list that names it, in PEM. The
	// broker signs a node's itself.
	Lists []byte `json:"lists,omitempty"`
}
