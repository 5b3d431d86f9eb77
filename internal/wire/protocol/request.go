package protocol

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"maps"
	"slices"

	"example.org/muster/agents"
	"example.org/muster/internal/pki"
	"example.org/muster/security"
)

// A Request is the envelope that one node receives. Trust runs from the
// caller's key to the dispatch, directly or through a grant, and from the
// dispatch by digests to the call, the private inputs and the targets.
type Request struct {
	Call     []byte // A [Call].
	Private  []byte // A [Private], or empty.
	Grant    Signed // A [Grant], or empty if the caller signed the dispatch.
	Dispatch Signed // A [Dispatch].
	Proof    []byte // That the node is one of the dispatch's targets.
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
	// Queued says that the targets are identities without instances.
	Queued bool `json:"queued,omitempty"`
	// Fleet is the [FleetDigest] of every target of the call, sent to or not.
	// A retry stays within it.
	Fleet   Digest `json:"fleet,omitzero"`
	Issued  Millis `json:"issued"`
	Expires Millis `json:"expires"`
}

// A Grant lets a key made for one command sign dispatches for the caller.
type Grant struct {
	Caller  string            `json:"caller"`
	Key     ed25519.PublicKey `json:"key"`
	Issued  Millis            `json:"issued"`
	Expires Millis            `json:"expires"`
	// Calls lists the exact calls that the key may dispatch, and Actions, as
	// "AGENT ACTION", those that it may dispatch with any inputs. Any grant
	// covers ModeMatch, which runs nothing.
	Calls   []Digest `json:"calls,omitempty"`
	Actions []string `json:"actions,omitempty"`
}

// Covers reports whether the grant's key may dispatch the call.
func (g *Grant) Covers(call *Call, digest Digest) bool {
	return g.Caller == call.Caller && (call.Mode == ModeMatch ||
		slices.Contains(g.Calls, digest) || slices.Contains(g.Actions, call.Agent+" "+call.Action))
}

// A Delegate is a command's own key, with the caller's signed grant to it.
type Delegate struct {
	Grant  Grant
	signed Signed
	key    ed25519.PrivateKey
}

// Delegation makes a key and has the caller sign the grant to it. The grant's
// Caller and Key are filled in.
func Delegation(ctx context.Context, caller security.Signer, grant Grant) (*Delegate, error) {
	public, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	grant.Caller, grant.Key = caller.Name(), public
	signed, err := sign(ctx, caller, domainGrant, grant)
	return &Delegate{Grant: grant, signed: signed, key: key}, err
}

// Sign returns req with d as its dispatch, signed by the delegated key. The
// dispatch ends no later than the grant.
func (del *Delegate) Sign(req Request, d Dispatch) (Request, error) {
	if d.Issued >= del.Grant.Expires {
		return req, errors.New("the time that the caller signed for has run out")
	}
	d.Call, d.Expires = Sum(req.Call), min(d.Expires, del.Grant.Expires)
	payload, err := marshal(d)
	req.Grant = del.signed
	req.Dispatch = Signed{payload, security.Signature{Value: ed25519.Sign(del.key, domainDispatch.message(payload))}}
	return req, err
}

// Sign returns the request with d as its dispatch, signed by the caller.
func (r Request) Sign(ctx context.Context, caller security.Signer, d Dispatch) (_ Request, err error) {
	d.Call = Sum(r.Call)
	r.Grant = Signed{}
	r.Dispatch, err = sign(ctx, caller, domainDispatch, d)
	return r, err
}

func sign[T Grant | Dispatch](ctx context.Context, signer security.Signer, d domain, v T) (s Signed, err error) {
	if s.Payload, err = marshal(v); err != nil {
		return s, err
	}
	s.Signature, err = signer.Sign(ctx, d.message(s.Payload))
	return s, err
}

// Encode returns the envelope's bytes.
func (r Request) Encode() []byte {
	return encodeEnvelope(kindRequest, r.Call, r.Private,
		r.Grant.Payload, r.Grant.Credential, r.Grant.Value,
		r.Dispatch.Payload, r.Dispatch.Credential, r.Dispatch.Value, r.Proof)
}

// ErrRequestTooLarge reports a request past MaxRequest.
var ErrRequestTooLarge = errors.New("the request is larger than the limit of 1 MiB")

// DecodeRequest splits an envelope into its parts, which share data's memory.
func DecodeRequest(data []byte) (r Request, err error) {
	if len(data) > MaxRequest {
		return r, ErrRequestTooLarge
	}
	err = decodeEnvelope(data, kindRequest, &r.Call, &r.Private,
		&r.Grant.Payload, &r.Grant.Credential, &r.Grant.Value,
		&r.Dispatch.Payload, &r.Dispatch.Credential, &r.Dispatch.Value, &r.Proof)
	return r, err
}

// Digest identifies all of the request but its proof.
func (r Request) Digest() Digest {
	r.Proof = nil
	return Sum(r.Encode())
}

// Contents are a request's parsed parts. They are mere claims until
// [Request.Verify] has passed.
type Contents struct {
	Call       Call
	CallDigest Digest
	Dispatch   Dispatch
}

// Parse reads the call and the dispatch.
func (r Request) Parse() (c Contents, err error) {
	if c.Call, err = DecodeCall(r.Call); err != nil {
		return c, err
	}
	c.CallDigest = Sum(r.Call)
	if err := decodeStrict(r.Dispatch.Payload, &c.Dispatch); err != nil {
		return c, fmt.Errorf("reading the dispatch: %w", err)
	}
	return c, nil
}

// Verify checks that c, which Parse returned, is what c.Call.Caller signed. It
// looks at neither the clock nor the proof.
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
	if err := decodeStrict(r.Grant.Payload, &grant); err != nil {
		return fmt.Errorf("reading the grant: %w", err)
	}
	switch {
	case !grant.Covers(&c.Call, c.CallDigest):
		return errors.New("the caller's grant does not cover this call")
	case c.Dispatch.Expires > grant.Expires:
		return errors.New("the dispatch outlasts the caller's grant")
	case len(r.Dispatch.Credential) > 0 || pki.Verify(grant.Key, dispatch, r.Dispatch.Value) != nil:
		return errors.New("the dispatch was not signed by the command's key")
	}
	return nil
}

// Inputs returns all of a verified call's inputs, the private ones included.
func (r Request) Inputs(call *Call) (agents.Inputs, error) {
	if len(r.Private) == 0 && call.Private == (Digest{}) {
		return call.Inputs, nil
	}
	var private Private
	if Sum(r.Private) != call.Private || decodeStrict(r.Private, &private) != nil {
		return nil, errors.New("the sensitive inputs are not the ones that were signed")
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
	return proves(d.Targets, node, r.Proof)
}
