package protocol

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"example.org/muster/agents"
	"example.org/muster/internal/pki"
	"example.org/muster/security"
)

// A Request is the envelope that one node receives. The caller's key signs the
// dispatch, or signs a grant to a key that does. The dispatch holds the digests of the
// call and of the targets, and the call holds the digest of the private inputs.
type Request struct {
	Call     []byte // A [Call].
	Private  []byte // A [Private], or empty.
	Grant    Signed // A [Grant], or empty if the caller signed the dispatch.
	Dispatch Signed // A [Dispatch].
	Proof    []byte // A Merkle proof that the node is one of the dispatch's targets.
	// ProposalProof is a Merkle proof that the call's proposal names the node. The envelope has
	// this field only if it is not empty.
	ProposalProof []byte
}

// Signed is a payload's exact bytes and their signature.
type Signed struct {
	Payload []byte
	security.Signature
}

// A Dispatch sends a call to one set of targets, for a limited time.
type Dispatch struct {
	Call Digest `json:"call"`
	// Targets is the root of a [Tree]. It is zero in a dispatch that is only
	// for the job record, and in a broadcast.
	Targets Digest `json:"targets,omitzero"`
	// Broadcast addresses the whole collective. It is valid only in ModeMatch.
	Broadcast bool `json:"broadcast,omitempty"`
	// Queued is true if the targets are identities without instance ids.
	Queued bool `json:"queued,omitempty"`
	// Immediate, with Queued, makes the node run the call at once, and not in turn with other
	// queued calls. Only a node that sets Hello.Instances is sent such a dispatch.
	Immediate bool `json:"immediate,omitempty"`
	// Fleet is the [FleetDigest] of all the call's targets, including those that this
	// dispatch is not sent to. A retry may only use targets from that list.
	Fleet   Digest `json:"fleet,omitzero"`
	Issued  Millis `json:"issued"`
	Expires Millis `json:"expires"`
}

// Sign returns the request with d as its dispatch, signed by the caller.
func (r Request) Sign(ctx context.Context, caller security.Signer, d Dispatch) (_ Request, err error) {
	d.Call = Sum(r.Call)
	r.Grant = Signed{}
	r.Dispatch, err = sign(ctx, caller, domainDispatch, d)
	return r, err
}

func sign[T Grant | Dispatch | ProposalHead | Decision | BundleHeader | BundleRelease](
	ctx context.Context, signer security.Signer, d domain, v T,
) (s Signed, err error) {
	s.Payload, err = marshal(v)
	if err != nil {
		return s, err
	}
	s.Signature, err = signer.Sign(ctx, d.message(s.Payload))
	return s, err
}

// Encode returns the envelope's bytes.
func (r Request) Encode() []byte {
	fields := [][]byte{
		r.Call, r.Private, r.Grant.Payload, r.Grant.Credential, r.Grant.Value,
		r.Dispatch.Payload, r.Dispatch.Credential, r.Dispatch.Value, r.Proof, r.ProposalProof,
	}
	if len(r.ProposalProof) == 0 {
		fields = fields[:len(fields)-1]
	}
	return encodeEnvelope(kindRequest, fields...)
}

// ErrRequestTooLarge reports a request past MaxRequest.
var ErrRequestTooLarge = errors.New("the request is larger than the limit of 1 MiB")

// DecodeRequest splits an envelope into its parts, which share data's memory.
func DecodeRequest(data []byte) (r Request, err error) {
	if len(data) > MaxRequest {
		return r, ErrRequestTooLarge
	}
	fields := []*[]byte{
		&r.Call, &r.Private, &r.Grant.Payload, &r.Grant.Credential, &r.Grant.Value,
		&r.Dispatch.Payload, &r.Dispatch.Credential, &r.Dispatch.Value, &r.Proof, &r.ProposalProof,
	}
	err = decodeEnvelope(data, kindRequest, fields[:len(fields)-1]...)
	if err != nil && decodeEnvelope(data, kindRequest, fields...) == nil && len(r.ProposalProof) > 0 {
		return r, nil
	}
	return r, err
}

// Digest returns the digest of the request without its proofs.
func (r Request) Digest() Digest {
	r.Proof, r.ProposalProof = nil, nil
	return Sum(r.Encode())
}

// Contents are a request's parsed parts. Nothing in them can be trusted until
// [Request.Verify] has passed.
type Contents struct {
	Call       Call
	CallDigest Digest
	Dispatch   Dispatch
}

// Parse reads the call and the dispatch. The error may be an [UnsupportedError].
func (r Request) Parse() (Contents, error) {
	call, callErr := DecodeCall(r.Call)
	c := Contents{Call: call, CallDigest: Sum(r.Call)}
	if Invalid(callErr) {
		return c, callErr
	}
	dispatchErr := decodeStrict("dispatch", r.Dispatch.Payload, &c.Dispatch)
	return c, cmp.Or(dispatchErr, callErr)
}

// Verify checks that c, which Parse returned, is what c.Call.Caller signed. It
// looks at neither the clock nor the proof. The error may be an [UnsupportedError].
func (r Request) Verify(c *Contents, callers security.Verifier) error {
	if c.Dispatch.Call != c.CallDigest {
		return errors.New("the call is not the one that was signed")
	}
	if c.Dispatch.Broadcast && c.Call.Mode != ModeMatch {
		return errors.New("only discovery may be broadcast")
	}
	dispatch := domainDispatch.message(r.Dispatch.Payload)
	if len(r.Grant.Payload) == 0 {
		if len(r.Grant.Credential)+len(r.Grant.Value) > 0 {
			return errMalformed
		}
		return callers.Verify(c.Call.Caller, dispatch, r.Dispatch.Signature)
	}

	if err := callers.Verify(c.Call.Caller, domainGrant.message(r.Grant.Payload), r.Grant.Signature); err != nil {
		return err
	}
	var grant Grant
	grantErr := decodeStrict("grant", r.Grant.Payload, &grant)
	if Invalid(grantErr) {
		return grantErr
	}
	switch {
	case !grant.Covers(&c.Call, c.CallDigest):
		return errors.New("the caller's grant does not cover this call")
	case c.Dispatch.Expires > grant.Expires:
		return errors.New("the dispatch outlasts the caller's grant")
	case len(r.Dispatch.Credential) > 0 || pki.Verify(grant.Key, dispatch, r.Dispatch.Value) != nil:
		return errors.New("the dispatch was not signed by the command's key")
	}
	return grantErr
}

// Inputs returns all of a verified call's inputs, the private ones included. The
// error may be an [UnsupportedError].
func (r Request) Inputs(call *Call) (agents.Inputs, error) {
	if len(r.Private) == 0 && call.Private == (Digest{}) {
		return call.Inputs, nil
	}
	if Sum(r.Private) != call.Private {
		return nil, errors.New("the sensitive inputs are not the ones that were signed")
	}
	var private Private
	err := decodeStrict("private part", r.Private, &private)
	if Invalid(err) {
		// The parser's own error could quote a sensitive value.
		return nil, errors.New("the sensitive inputs cannot be read")
	}
	if err != nil {
		return nil, err
	}
	// Job records and proposals show only the names, so those must be the whole truth.
	if !slices.Equal(slices.Sorted(maps.Keys(private.Inputs)), call.PrivateNames) {
		return nil, errors.New("the sensitive inputs are not the ones that the call names")
	}
	all := make(agents.Inputs, len(call.Inputs)+len(private.Inputs))
	maps.Copy(all, call.Inputs)
	maps.Copy(all, private.Inputs)
	return all, nil
}

// Addresses reports whether the request is meant for the running node.
func (r Request) Addresses(d *Dispatch, node Target) bool {
	if d.Broadcast {
		return len(r.Proof) == 0
	}
	if d.Queued {
		node.Instance = ""
	}
	return verifyProof(d.Targets, node, r.Proof)
}
