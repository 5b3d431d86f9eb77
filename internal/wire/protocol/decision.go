package protocol

import (
	"context"
	"errors"
	"fmt"
	"unicode/utf8"

	"example.org/muster/security"
)

// A Verdict is what a decision says of a proposal.
type Verdict string

// The verdicts. Only the proposer withdraws.
const (
	Approve  Verdict = "approve"
	Reject   Verdict = "reject"
	Withdraw Verdict = "withdraw"
)

// Past returns "approved", "rejected" or "withdrawn".
func (v Verdict) Past() string {
	return map[Verdict]string{Approve: "approved", Reject: "rejected", Withdraw: "withdrawn"}[v]
}

// MaxDecision bounds an encoded decision.
const MaxDecision = 96 << 10

// A Decision is one caller's verdict on one proposal.
type Decision struct {
	Version int `json:"version"`
	// Proposal is [SignedProposal.Digest].
	Proposal Digest  `json:"proposal"`
	Verdict  Verdict `json:"verdict"`
	By       string  `json:"by"`
	At       Millis  `json:"at"`
	Comment  string  `json:"comment,omitempty"`
}

func (d *Decision) validate() error {
	switch {
	case d.Version != proposalVersion:
		return fmt.Errorf("the decision has version %d; this program knows version %d", d.Version, proposalVersion)
	case d.Verdict != Approve && d.Verdict != Reject && d.Verdict != Withdraw:
		return fmt.Errorf("%.40q is not a verdict", d.Verdict)
	case !ValidCaller(d.By) || d.At <= 0:
		return errors.New("the decision has no valid signer or time")
	case len(d.Comment) > MaxReason || !utf8.ValidString(d.Comment):
		return fmt.Errorf("a comment must be UTF-8 text of at most %d bytes", MaxReason)
	}
	return nil
}

// A SignedDecision is a decision with its signature. Nothing in it can be trusted until Verify has
// passed.
type SignedDecision struct {
	Decision
	signed Signed
}

// SignDecision signs d, whose Version and By it fills in.
func SignDecision(ctx context.Context, by security.Signer, d Decision) (*SignedDecision, error) {
	d.Version, d.By = proposalVersion, by.Name()
	if err := d.validate(); err != nil {
		return nil, err
	}
	signed, err := sign(ctx, by, domainDecision, d)
	if err != nil {
		return nil, err
	}
	return &SignedDecision{d, signed}, nil
}

// Encode returns the decision's envelope.
func (d *SignedDecision) Encode() []byte {
	return encodeEnvelope(kindDecision, d.signed.Payload, d.signed.Credential, d.signed.Value)
}

// DecodeDecision parses an envelope, and checks no signature. The decision shares data's memory.
func DecodeDecision(data []byte) (*SignedDecision, error) {
	if len(data) > MaxDecision {
		return nil, fmt.Errorf("the decision is larger than the limit of %d KiB", MaxDecision>>10)
	}
	var d SignedDecision
	if err := decodeEnvelope(data, kindDecision, &d.signed.Payload, &d.signed.Credential, &d.signed.Value); err != nil {
		return nil, fmt.Errorf("reading the decision: %w", err)
	}
	if err := decodeStrict("decision", d.signed.Payload, &d.Decision); err != nil {
		return nil, err
	}
	if err := d.validate(); err != nil {
		return nil, err
	}
	return &d, nil
}

// Concerns returns an error unless the decision is on this proposal, and is one that its signer may
// make: a proposer cannot approve, and nobody else can withdraw. It checks no signature.
func (d *SignedDecision) Concerns(p *SignedProposal) error {
	switch {
	case d.Proposal != p.Digest:
		return errors.New("it was made for another proposal")
	case d.Verdict == Approve && d.By == p.Proposer:
		return errors.New("a proposer cannot approve their own proposal")
	case d.Verdict == Withdraw && d.By != p.Proposer:
		return errors.New("only the proposer can withdraw a proposal")
	}
	return nil
}

// Verify checks that the decision concerns this proposal, and that By signed it.
func (d *SignedDecision) Verify(p *SignedProposal, callers security.Verifier) (Signatory, error) {
	if err := d.Concerns(p); err != nil {
		return Signatory{}, err
	}
	return VerifySignatory(callers, d.By, domainDecision.message(d.signed.Payload), d.signed.Signature)
}

// A Signatory is a caller whose signature has been verified.
type Signatory struct {
	ID string
	// Key is the fingerprint of the key that signed. It is empty if the provider has no such keys.
	Key string
}

// VerifySignatory verifies a signature, and learns its key if callers is a [security.KeyVerifier].
func VerifySignatory(
	callers security.Verifier, name string, message []byte, sig security.Signature,
) (signer Signatory, err error) {
	if keys, ok := callers.(security.KeyVerifier); ok {
		signer.Key, err = keys.VerifyKey(name, message, sig)
	} else {
		err = callers.Verify(name, message, sig)
	}
	if err != nil {
		return Signatory{}, err
	}
	signer.ID = name
	return signer, nil
}
