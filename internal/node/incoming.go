package node

import (
	"time"

	"example.org/muster/internal/node/journal"
	"example.org/muster/internal/wire/protocol"
)

// An Incoming is a request as it arrived, from NATS or from MCollective's middleware.
type Incoming interface {
	Size() int
	// Open decodes the request and verifies the caller's signature. If that fails, the
	// result still holds the unverified fields that could be read, for the audit log.
	Open() (Decoded, error)
	// Output sends some of the action's live output.
	Output(stderr bool, data []byte)
	// Reply answers the caller. It is called at most once, and not at all for a
	// request that was seen before or is meant for another node.
	Reply(Answer)
}

// Decoded is the content of a request, in the same form for every transport.
type Decoded struct {
	// Call holds all of the inputs, the private ones included.
	protocol.Call
	// CallerKey is the fingerprint of the key that the caller signed with, if the provider has such keys.
	CallerKey string
	// SignedCall is the call without its private inputs, and ProposalProof is the request's. Both are
	// needed only if the call has a Proposal.
	SignedCall    *protocol.Call
	ProposalProof []byte
	// Run is the id of the playbook's run that the call is part of, if any.
	Run string
	// Via names the transport, for the audit log.
	Via             string
	Issued, Expires time.Time
	// ForMe is true if the request is addressed to this node. Broadcast is true if it
	// is addressed to every node.
	ForMe, Broadcast bool
	// BoundToInstance is true if the request names this process's instance id. Such a
	// request is invalid after a restart.
	BoundToInstance bool
	// Queued is true if the broker stored the request for later delivery.
	Queued bool
	// Immediate is true if a stored request is a detached call's, whose age max_ttl limits.
	Immediate bool
	// Route, if set, lets the result be delivered after a restart.
	Route *journal.Route
	// Refused, if set, reports whether the node refused an earlier copy of the request
	// because it could not verify that copy.
	Refused func() bool
	// Unsupported, if set, names a signed part of the request that this release does
	// not know. Such a request is refused.
	Unsupported error
}

// An Answer is how a request ended.
type Answer struct {
	protocol.ResultHeader
	Data []byte // A JSON object, or nil.
	// Binary is what the action gave to [agents.Request.SendBinary].
	Binary []byte
	// Unverified marks the refusal of a request whose signature failed.
	Unverified bool
	// Key is set if the journal keeps the request open until the result is delivered.
	Key journal.Key
}
