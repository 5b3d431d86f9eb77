package protocol

// The questions about stored proposals. Any caller may read them, and each question is safe to repeat.
const (
	// OpPropose stores the envelope of a [Proposal], and OpProposalDecide that of a [SignedDecision].
	// Only the login that stored a proposal can store its withdrawal.
	OpPropose        Op[[]byte, None] = "propose"
	OpProposalDecide Op[[]byte, None] = "proposal-decide"
	// OpProposalRun notes a job that is about to run a proposal. It fails unless the proposal is open.
	OpProposalRun Op[ProposalRun, None] = "proposal-run"
	// OpProposalGet refuses with [CodeNotFound] if no proposal has the id.
	OpProposalGet Op[ProposalQuery, StoredProposal] = "proposal-get"
	// OpProposalList returns proposals, newest first.
	OpProposalList Op[ProposalListQuery, ProposalPage] = "proposal-list"
)

// OpProposalStatus is the question by which a node learns whether a proposal was withdrawn or
// rejected. The broker refuses with [CodeNotFound] if it does not have the proposal. The answer is
// not signed, so it may only ever keep a call from running.
const OpProposalStatus Op[ProposalQuery, ProposalStatus] = "proposal-status"

// A ProposalStatus says who has withdrawn or rejected a proposal.
type ProposalStatus struct {
	// WithdrawnBy names the proposer, and RejectedBy an administrator. Either ends the proposal.
	WithdrawnBy string `json:"withdrawn_by,omitempty"`
	RejectedBy  string `json:"rejected_by,omitempty"`
	// Rejections holds the envelopes of other callers' rejections. A node heeds those whose signer
	// could have approved.
	Rejections [][]byte `json:"rejections,omitempty"`
}

// A ProposalQuery names a proposal by its id. For [OpProposalGet] the start of the id is enough.
type ProposalQuery struct {
	ID string `json:"id"`
}

// A ProposalRun names a proposal and a job. For a playbook, Job is the id of its run.
type ProposalRun struct {
	ID  string `json:"id"`
	Job string `json:"job"`
}

// A StoredProposal holds the envelopes of a proposal and its decisions, and the ids of its latest jobs.
type StoredProposal struct {
	Proposal  []byte   `json:"proposal"`
	Decisions [][]byte `json:"decisions,omitempty"`
	Runs      []string `json:"runs,omitempty"`
	// Ended is true if the last decision has ended the proposal.
	Ended bool `json:"ended,omitempty"`
}

// A ProposalListQuery asks for one page of proposals.
type ProposalListQuery struct {
	// Open leaves out those that were withdrawn or rejected, or have expired.
	Open bool `json:"open,omitempty"`
	// Limit is the most proposals that are wanted. The page may hold fewer.
	Limit int `json:"limit"`
	// Cursor is that of the page before.
	Cursor string `json:"cursor,omitempty"`
}

// A ProposalPage is a part of a listing. Cursor is empty in the last one.
type ProposalPage struct {
	Proposals []StoredProposal `json:"proposals,omitempty"`
	Cursor    string           `json:"cursor,omitempty"`
}
