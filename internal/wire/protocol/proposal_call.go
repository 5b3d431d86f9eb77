package protocol

import (
	"errors"
	"fmt"
	"slices"
)

// MaxApprovals bounds the approvals that one call carries.
const MaxApprovals = 32

// A ProposalRef is the part of a [Call] that says which proposed call it is, and who approved that.
type ProposalRef struct {
	// Head is the proposal's envelope without its body.
	Head []byte `json:"head"`
	// Index is the call's position in the proposal, from 0. Nodes is the root of a [Tree] of that
	// call's nodes, and Proof leads from the call to [ProposalHead.Calls].
	Index int    `json:"index"`
	Nodes Digest `json:"nodes"`
	Proof []byte `json:"proof,omitempty"`
	// Approvals holds the envelopes of decisions.
	Approvals [][]byte `json:"approvals,omitempty"`
}

// An ApprovedCall is all that a client needs in order to send one call of a proposal.
type ApprovedCall struct {
	Ref ProposalRef
	// Reason and ProposedCall are the proposal's. The call that is sent must agree with both.
	Reason string
	ProposedCall
	// Salt is what [ProposedCall.SetPrivate] returned. The caller sets it if the call has sensitive inputs.
	Salt string
}

// Approved returns the call at an index with its approvals. It leaves out decisions with another
// verdict, and checks no signature.
func (p *Proposal) Approved(index int, decisions []*SignedDecision) (*ApprovedCall, error) {
	if index < 0 || index >= len(p.Body.Calls) {
		return nil, fmt.Errorf("the proposal has no call %d", index+1)
	}
	call := p.Body.Calls[index]
	ref := ProposalRef{
		Head: p.encode(nil), Index: index, Nodes: NewIdentityTree(call.Nodes).Root(), Proof: p.calls.Proof(index),
	}
	for _, d := range decisions {
		if d.Verdict == Approve {
			ref.Approvals = append(ref.Approvals, d.Encode())
		}
	}
	if len(ref.Approvals) > MaxApprovals {
		return nil, fmt.Errorf("a call can carry at most %d approvals", MaxApprovals)
	}
	return &ApprovedCall{Ref: ref, Reason: p.Reason, ProposedCall: call}, nil
}

func (r *ProposalRef) validate(c *Call) error {
	switch {
	case c.Mode == ModeMatch || c.Kill != nil:
		return errors.New("only an action can be run under a proposal")
	case len(r.Approvals) > MaxApprovals:
		return fmt.Errorf("the call carries more than %d approvals", MaxApprovals)
	}
	return nil
}

// Proposed returns the proposal that a call refers to, with an error unless the call is exactly the
// proposed one. The proposal is nil if it cannot be read. The call's Inputs must not yet include the
// private ones. Proposed looks at neither signatures, the clock nor the nodes.
func (c *Call) Proposed() (*SignedProposal, error) {
	ref := c.Proposal
	p, err := DecodeProposalHead(ref.Head)
	if err != nil {
		return nil, err
	}
	sent := ProposedCall{
		Agent: c.Agent, Action: c.Action, Inputs: c.Inputs, Private: c.Private, PrivateNames: c.PrivateNames,
		Secrets: c.Secrets, Attachment: c.Attachment,
	}
	switch {
	case c.Caller != p.Proposer:
		return p, fmt.Errorf("only its proposer, %s, may run it", p.Proposer)
	case c.Collective != p.Collective:
		return p, fmt.Errorf("it is for the collective %s", p.Collective)
	case c.Reason != p.Reason:
		return p, errors.New("the call's reason is not the proposed one")
	case !leadsTo(p.Calls, sent.leaf(ref.Index, ref.Nodes), ref.Proof):
		return p, errors.New("the call's action, inputs, secrets, file or nodes are not the proposed ones")
	}
	return p, nil
}

// Names reports whether a request's ProposalProof shows that the proposed call names this node.
func (r *ProposalRef) Names(identity string, proof []byte) bool {
	return verifyProof(r.Nodes, Target{Identity: identity}, proof)
}

// ProposalID returns the id of the proposal that the call is made under, or "" if there is none
// that can be read.
func (c *Call) ProposalID() string {
	if c.Proposal == nil {
		return ""
	}
	p, err := DecodeProposalHead(c.Proposal.Head)
	if err != nil {
		return ""
	}
	return p.ID()
}

// Approvers returns the sorted ids of those whose approvals the call carries. It checks no
// signature: the list is the caller's claim, and a node's audit log has those that it verified.
func (c *Call) Approvers() []string {
	if c.Proposal == nil {
		return nil
	}
	var ids []string
	for _, envelope := range c.Proposal.Approvals {
		if d, err := DecodeDecision(envelope); err == nil && d.Verdict == Approve {
			ids = append(ids, d.By)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// ProposalProofs gives each node of a proposed call its [Request.ProposalProof]. The zero value
// gives none.
type ProposalProofs struct {
	nodes []string
	tree  Tree
}

// NewProposalProofs takes [ProposedCall.Nodes].
func NewProposalProofs(nodes []string) ProposalProofs {
	return ProposalProofs{nodes, NewIdentityTree(nodes)}
}

// For returns a node's proof, which is empty if the node is not named or is the only one.
func (p ProposalProofs) For(identity string) []byte {
	i, named := slices.BinarySearch(p.nodes, identity)
	if !named {
		return nil
	}
	return p.tree.Proof(i)
}
