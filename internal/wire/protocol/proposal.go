package protocol

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.org/muster/security"
)

// The limits of a proposal.
const (
	// DefaultProposalLife and MaxProposalLife are times from a proposal's creation to its expiry.
	DefaultProposalLife = 24 * time.Hour
	MaxProposalLife     = 30 * 24 * time.Hour
	// MaxProposal bounds an encoded proposal with its body.
	MaxProposal = 8 << 20
)

// proposalVersion is the version of a [ProposalHead], its [ProposalBody] and a [Decision].
const proposalVersion = 1

// A ProposalHead is the part of a proposal that its proposer signs and that nodes receive. It holds
// the calls and their nodes only as digests, so its size does not depend on them.
type ProposalHead struct {
	Version    int    `json:"version"`
	Proposer   string `json:"proposer"`
	Collective string `json:"collective"`
	Reason     string `json:"reason"`
	Created    Millis `json:"created"`
	Expires    Millis `json:"expires"`
	Nonce      string `json:"nonce"`
	// Body is the digest of the [ProposalBody]. Calls is the root of a [Tree] of that body's calls.
	Body  Digest `json:"body"`
	Calls Digest `json:"calls"`
}

func (h *ProposalHead) validate() error {
	switch {
	case h.Version != proposalVersion:
		return fmt.Errorf("the proposal has version %d; this program knows version %d", h.Version, proposalVersion)
	case !ValidCaller(h.Proposer) || !ValidName(h.Collective) || !ValidID(h.Nonce):
		return errors.New("the proposal has no valid proposer, collective or nonce")
	case strings.TrimSpace(h.Reason) == "":
		return errors.New("a proposal needs a reason")
	case h.Created <= 0 || h.Expires <= h.Created:
		return errors.New("a proposal must expire after it is made")
	case int64(h.Expires-h.Created) > MaxProposalLife.Milliseconds():
		return fmt.Errorf("a proposal can last at most %d days", MaxProposalLife/(24*time.Hour))
	}
	return CheckReason(h.Reason)
}

// A SignedProposal is a proposal's head with its signature. Nothing in it can be trusted until
// Verify has passed.
type SignedProposal struct {
	ProposalHead
	// Digest is that of the signed bytes. Decisions and nodes' journals name the proposal by it.
	Digest Digest
	signed Signed
}

// ProposalID returns the id of the proposal with this digest. It has the form of [NewID].
func ProposalID(digest Digest) string { return hex.EncodeToString(digest[:idLength/2]) }

// ID returns the name by which operators and the broker know the proposal.
func (p *SignedProposal) ID() string { return ProposalID(p.Digest) }

// Verify checks that the proposer signed the proposal. It does not look at the clock.
func (p *SignedProposal) Verify(callers security.Verifier) (Signatory, error) {
	return VerifySignatory(callers, p.Proposer, domainProposal.message(p.signed.Payload), p.signed.Signature)
}

func (p *SignedProposal) encode(body []byte) []byte {
	return encodeEnvelope(kindProposal, p.signed.Payload, p.signed.Credential, p.signed.Value, body)
}

// DecodeProposalHead parses the envelope of a proposal, and neither reads nor checks its body.
func DecodeProposalHead(data []byte) (*SignedProposal, error) {
	p, _, err := splitProposal(data)
	return p, err
}

func splitProposal(data []byte) (_ *SignedProposal, body []byte, err error) {
	if len(data) > MaxProposal {
		return nil, nil, fmt.Errorf("the proposal is larger than the limit of %d MiB", MaxProposal>>20)
	}
	var p SignedProposal
	err = decodeEnvelope(data, kindProposal, &p.signed.Payload, &p.signed.Credential, &p.signed.Value, &body)
	if err != nil {
		return nil, nil, fmt.Errorf("reading the proposal: %w", err)
	}
	if err := decodeStrict("proposal", p.signed.Payload, &p.ProposalHead); err != nil {
		return nil, nil, err
	}
	if err := p.validate(); err != nil {
		return nil, nil, err
	}
	p.Digest = Sum(domainProposal.message(p.signed.Payload))
	return &p, body, nil
}

// A Proposal is a signed head with the body that it stands for. Do not change its fields.
type Proposal struct {
	SignedProposal
	// Body matches the head's digests, so Verify covers it too.
	Body ProposalBody

	body  []byte
	calls Tree
}

// SignProposal makes a proposal. The head needs only Collective, Reason, Created and Expires.
func SignProposal(
	ctx context.Context, proposer security.Signer, head ProposalHead, body ProposalBody,
) (*Proposal, error) {
	body.Calls = slices.Clone(body.Calls)
	for i := range body.Calls {
		body.Calls[i].Nodes = slices.Compact(slices.Sorted(slices.Values(body.Calls[i].Nodes)))
	}
	encoded, err := marshal(body)
	if err != nil {
		return nil, err
	}
	// The tree is made from the decoded body, which is what readers and nodes will have.
	body, err = decodeProposalBody(encoded)
	if err != nil {
		return nil, err
	}
	head.Version, head.Proposer, head.Nonce = proposalVersion, proposer.Name(), NewID()
	head.Body, head.Calls = Sum(encoded), body.tree().Root()
	if err := head.validate(); err != nil {
		return nil, err
	}
	signed, err := sign(ctx, proposer, domainProposal, head)
	if err != nil {
		return nil, err
	}
	return DecodeProposal((&SignedProposal{signed: signed}).encode(encoded))
}

// Encode returns the proposal's envelope, which is what the broker stores.
func (p *Proposal) Encode() []byte { return p.encode(p.body) }

// DecodeProposal parses an envelope, and checks that its body is the one that its head names. It
// checks no signature. The proposal shares data's memory.
func DecodeProposal(data []byte) (*Proposal, error) {
	head, encoded, err := splitProposal(data)
	if err != nil {
		return nil, err
	}
	if Sum(encoded) != head.Body {
		return nil, errors.New("the proposal's calls are not the ones that were signed")
	}
	body, err := decodeProposalBody(encoded)
	if err != nil {
		return nil, err
	}
	p := &Proposal{SignedProposal: *head, Body: body, body: encoded, calls: body.tree()}
	if p.calls.Root() != head.Calls {
		return nil, errors.New("the proposal lists other calls or nodes than those that it would let run")
	}
	return p, nil
}
