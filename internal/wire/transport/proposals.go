package transport

import (
	"context"
	"errors"

	"example.org/muster/internal/wire/protocol"
)

// ErrNoProposals is wrapped by the error of a server that does not store proposals.
var ErrNoProposals = errors.New("proposals cannot be stored here")

// Proposals is the part of a [Broker] that deals with proposals.
type Proposals interface {
	// CheckProposals returns an error if this server or this security provider allows no proposals.
	CheckProposals(ctx context.Context) error
	// Propose signs a proposal and stores it; see [protocol.SignProposal].
	Propose(ctx context.Context, head protocol.ProposalHead, body protocol.ProposalBody) (*Proposal, error)
	// Decide signs a verdict on exactly this proposal, and stores it.
	Decide(ctx context.Context, p *Proposal, verdict protocol.Verdict, comment string) error
	// NoteProposalRun tells the broker of a job that is about to run a proposal.
	NoteProposalRun(ctx context.Context, run protocol.ProposalRun) error
	// Proposal reads the proposal whose id starts with id, and verifies it.
	Proposal(ctx context.Context, id string) (*Proposal, error)
	// ListProposals returns a page of proposals, and the cursor of the next one if there is one. It
	// leaves out those that cannot be verified, with a warning.
	ListProposals(ctx context.Context, q protocol.ProposalListQuery) (page []*Proposal, cursor string, err error)
}

// A Proposal is a stored proposal whose proposer's signature has been verified.
type Proposal struct {
	*protocol.Proposal
	// Key is the fingerprint of the proposer's key.
	Key string
	// ProposerExpired is set if the proposer's certificate has expired since Created.
	ProposerExpired bool
	Decisions       []Decision
	// Ended is true if the broker says that the last decision has ended the proposal.
	Ended bool
	// Runs holds the ids of its jobs. It comes from the broker, and is not signed.
	Runs []string
}

// A Decision is a verdict on the proposal that holds it.
type Decision struct {
	*protocol.SignedDecision
	// Key is the fingerprint of the key that signed. Doubt is nil unless this client could not verify
	// the signature, and then says why.
	Key   string
	Doubt error
}
