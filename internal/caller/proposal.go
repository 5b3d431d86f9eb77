package caller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.org/muster/internal/trust"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
	"example.org/muster/security"
)

// askOfProposal is [Ask] for a question about proposals, which a broker of release 1.0 does not know.
func askOfProposal[Q, A any](ctx context.Context, c *Caller, op protocol.Op[Q, A], question Q) (A, error) {
	answer, err := Ask(ctx, c, op, question)
	return answer, explainUnknownOp(err, transport.ErrNoProposals)
}

// explainUnknownOp wraps lacking if err shows that the server does not know a question.
func explainUnknownOp(err, lacking error) error {
	switch {
	case errors.Is(err, bus.ErrStockServer):
		return fmt.Errorf("%w: a stock NATS server stores nothing", lacking)
	case protocol.IsRefusal(err, protocol.CodeForbidden):
		return fmt.Errorf("%w: the broker runs an earlier release; upgrade the brokers", lacking)
	}
	return err
}

// CheckProposals implements [transport.Proposals].
func (c *Caller) CheckProposals(ctx context.Context) error {
	_, err := askOfProposal(ctx, c, protocol.OpProposalGet, protocol.ProposalQuery{ID: protocol.NewID()})
	if err != nil && !protocol.IsRefusal(err, protocol.CodeNotFound) {
		return err
	}
	if c.provider.Scheme() == "psk" {
		return errors.New("under psk anyone can sign in any name, so nodes accept no approvals; use x509 or sshkey")
	}
	return nil
}

// Propose implements [transport.Proposals].
func (c *Caller) Propose(
	ctx context.Context, head protocol.ProposalHead, body protocol.ProposalBody,
) (*transport.Proposal, error) {
	signed, err := protocol.SignProposal(ctx, c.provider, head, body)
	if err != nil {
		return nil, err
	}
	p, err := c.verifyProposal(protocol.StoredProposal{Proposal: signed.Encode()})
	if err != nil {
		return nil, err
	}
	_, err = askOfProposal(ctx, c, protocol.OpPropose, signed.Encode())
	return p, err
}

// Decide implements [transport.Proposals].
func (c *Caller) Decide(ctx context.Context, p *transport.Proposal, verdict protocol.Verdict, comment string) error {
	callers, err := trust.Callers(c.provider)
	if err != nil {
		return err
	}
	d, err := protocol.SignDecision(ctx, c.provider, protocol.Decision{
		Proposal: p.Digest, Verdict: verdict, At: protocol.At(time.Now()), Comment: comment,
	})
	if err != nil {
		return err
	}
	signer, err := d.Verify(&p.SignedProposal, callers)
	if err != nil {
		return err
	}
	if verdict == protocol.Approve && signer.Key == p.Key {
		return fmt.Errorf("%s signed the proposal with your own key, and nobody can approve their own", p.Proposer)
	}
	_, err = askOfProposal(ctx, c, protocol.OpProposalDecide, d.Encode())
	return err
}

// NoteProposalRun implements [transport.Proposals].
func (c *Caller) NoteProposalRun(ctx context.Context, run protocol.ProposalRun) error {
	_, err := askOfProposal(ctx, c, protocol.OpProposalRun, run)
	return err
}

// Proposal implements [transport.Proposals].
func (c *Caller) Proposal(ctx context.Context, id string) (*transport.Proposal, error) {
	stored, err := askOfProposal(ctx, c, protocol.OpProposalGet, protocol.ProposalQuery{ID: id})
	if err != nil {
		return nil, err
	}
	p, err := c.verifyProposal(stored)
	if err == nil && !strings.HasPrefix(p.ID(), id) {
		err = errors.New("the broker sent another one")
	}
	if err != nil {
		return nil, fmt.Errorf("proposal %s cannot be trusted: %w", id, err)
	}
	return p, nil
}

// ListProposals implements [transport.Proposals].
func (c *Caller) ListProposals(
	ctx context.Context, q protocol.ProposalListQuery,
) (page []*transport.Proposal, cursor string, err error) {
	listed, err := askOfProposal(ctx, c, protocol.OpProposalList, q)
	if err != nil {
		return nil, "", err
	}
	for _, stored := range listed.Proposals {
		p, err := c.verifyProposal(stored)
		if err != nil {
			c.warn("left out a proposal that cannot be trusted: " + err.Error())
			continue
		}
		page = append(page, p)
	}
	// Cursors only fall, so that a listing ends.
	if q.Cursor != "" && listed.Cursor >= q.Cursor {
		return nil, "", errors.New("the broker's listing does not advance")
	}
	return page, listed.Cursor, nil
}

// verifyProposal decodes a proposal and its decisions, and checks their signatures. It accepts
// certificates that have expired since the proposal was made, so that an old one can be audited.
func (c *Caller) verifyProposal(stored protocol.StoredProposal) (*transport.Proposal, error) {
	decoded, err := protocol.DecodeProposal(stored.Proposal)
	if err != nil {
		return nil, err
	}
	present, err := trust.Callers(c.provider)
	if err != nil {
		return nil, err
	}
	since := present
	if past, ok := present.(security.PastVerifier); ok {
		since = past.Since(decoded.Created.Time())
	}
	p := &transport.Proposal{Proposal: decoded, Ended: stored.Ended}
	proposer, err := decoded.Verify(present)
	if err != nil {
		p.ProposerExpired = true
		proposer, err = decoded.Verify(since)
	}
	if err != nil {
		return nil, fmt.Errorf("the signature of %s: %w", decoded.Proposer, err)
	}
	p.Key = proposer.Key
	p.Runs = slices.DeleteFunc(stored.Runs, func(id string) bool { return !protocol.ValidID(id) })
	for _, envelope := range stored.Decisions {
		d, err := protocol.DecodeDecision(envelope)
		if err == nil {
			err = d.Concerns(&decoded.SignedProposal)
		}
		if err != nil {
			return nil, fmt.Errorf("one of its decisions: %w", err)
		}
		signer, doubt := d.Verify(&decoded.SignedProposal, since)
		p.Decisions = append(p.Decisions, transport.Decision{SignedDecision: d, Key: signer.Key, Doubt: doubt})
	}
	return p, nil
}
