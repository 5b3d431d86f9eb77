package protocol

// OpProposalStatus is the question by which a node learns whether a proposal was withdrawn or
// rejected. The broker refuses with [CodeNotFound] if it does not have the proposal. The answer is
// not signed, so it may only ever keep a call from running.
const OpProposalStatus Op[ProposalQuery, ProposalStatus] = "proposal_status"

// A ProposalQuery names a proposal by its id.
type ProposalQuery struct {
	ID string `json:"id"`
}

// A ProposalStatus says who has ended a proposal. Both fields are empty if nobody has.
type ProposalStatus struct {
	WithdrawnBy string `json:"withdrawn_by,omitempty"`
	RejectedBy  string `json:"rejected_by,omitempty"`
}
