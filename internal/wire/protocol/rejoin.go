package protocol

// OpRejoin registers a node that reconnects unchanged, if it has missed nothing. It stands for
// [OpRevocations], [OpCurrentBundles] and [OpHello], which the node asks in turn otherwise.
const OpRejoin Op[Rejoin, Rejoined] = "rejoin"

// A Rejoin says what a node already has.
type Rejoin struct {
	// Hello has only the digest of the registration.
	Hello Hello `json:"hello"`
	// Revocations is the digest of the node's revocation lists, or nil if it keeps none.
	Revocations *Digest `json:"revocations,omitempty"`
	// Bundles is nil if the node takes no bundles.
	Bundles *CurrentBundlesQuery `json:"bundles,omitempty"`
}

// Rejoined answers a Rejoin.
type Rejoined struct {
	// Registered is false if the broker has changed nothing.
	Registered bool `json:"registered,omitempty"`
}
