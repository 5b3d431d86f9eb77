package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.org/muster/agents"
	"example.org/muster/internal/node/audit"
	"example.org/muster/internal/node/journal"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/policies"
	"example.org/muster/security"
)

// proposalStatusTimeout limits the wait for the broker to say that a proposal still stands. It is
// longer than an election among the brokers.
const proposalStatusTimeout = 15 * time.Second

// A proposal is what the node has established about the proposal that a request is made under.
type proposal struct {
	*protocol.SignedProposal
	call journal.ProposedCall
	// approvers holds those whose approvals verified, and uncounted says why each other one did not.
	approvers []policies.Signer
	uncounted []string
	// rejecter is the signer of the rejection that the policies are being asked about, if any.
	rejecter policies.Signer
	// spent is true once this request has spent the call.
	spent bool
}

// denial returns the refusal of a request because of its proposal.
func (p *proposal) denial(cause error) error {
	denied := deniedError{fmt.Sprintf("proposal %s: %v", p.ID(), cause)}
	if is[journal.SpentError](cause) {
		return spentError{denied}
	}
	return denied
}

// checkProposal verifies the request's proposal, if it has one, and finds its approvers. Whether they
// are enough is for the policies to say.
func (r *request) checkProposal() error {
	if r.Proposal == nil {
		return nil
	}
	signed, err := r.SignedCall.Proposed()
	if signed == nil {
		return deniedError{"the call's proposal cannot be read: " + err.Error()}
	}
	call := journal.ProposedCall{Proposal: signed.Digest, Index: r.Proposal.Index, Expires: signed.Expires}
	r.proposal = &proposal{SignedProposal: signed, call: call}
	if err == nil {
		err = r.verifyProposal()
	}
	if err != nil {
		return r.proposal.denial(err)
	}
	return nil
}

// verifyProposer checks the proposer's signature. callerKey is the key that signed the call.
func (p *proposal) verifyProposer(provider security.Provider, callerKey string) (protocol.Signatory, error) {
	if callerKey == "" {
		return protocol.Signatory{}, fmt.Errorf(
			"the provider %s cannot tell callers apart, so this node accepts no approvals", provider.Scheme())
	}
	if learner, ok := provider.(security.KeyLearner); ok && learner.LearnsKeys() {
		return protocol.Signatory{}, errors.New(
			"with learn_public_keys anyone could be an approver, so this node accepts no approvals")
	}
	proposer, err := p.Verify(provider)
	if err != nil {
		return proposer, fmt.Errorf("its signature could not be verified: %w", err)
	}
	return proposer, nil
}

func (r *request) verifyProposal() error {
	p := r.proposal
	proposer, err := p.verifyProposer(r.provider, r.CallerKey)
	if err != nil {
		return err
	}
	if !r.Proposal.Names(r.node.self.Identity, r.ProposalProof) {
		return errors.New("it does not name this node")
	}
	if err := p.checkTime(); err != nil {
		return err
	}
	if err := r.node.journal.CheckUnspent(p.call); err != nil {
		return err
	}
	for _, envelope := range r.Proposal.Approvals {
		p.addApproval(envelope, r.provider, proposer.Key, r.CallerKey)
	}
	return nil
}

func (p *proposal) checkTime() error {
	if early := time.Until(p.Created.Time()); early > protocol.MaxSkew {
		return fmt.Errorf("it is dated %v in the future by this node's clock", early.Round(time.Second))
	}
	if late := time.Since(p.Expires.Time()); late >= 0 {
		return fmt.Errorf("it expired %v ago by this node's clock", late.Round(time.Millisecond))
	}
	return nil
}

// addApproval verifies one approval. One that fails does not void the others, because anyone who can
// call can add one, and an approver may be unknown on some nodes.
func (p *proposal) addApproval(envelope []byte, callers security.Verifier, proposerKeys ...string) {
	decision, err := protocol.DecodeDecision(envelope)
	if err != nil {
		p.uncounted = append(p.uncounted, fmt.Sprintf("an approval does not count: %.1000v", err))
		return
	}
	approver, err := decision.Verify(p.SignedProposal, callers)
	switch {
	case err != nil:
	case decision.Verdict != protocol.Approve:
		err = fmt.Errorf("its verdict is %q", decision.Verdict)
	case slices.Contains(proposerKeys, approver.Key):
		err = errors.New("it was signed with the proposer's own key")
	default:
		p.approvers = append(p.approvers, policies.Signer(approver))
		return
	}
	p.uncounted = append(p.uncounted, fmt.Sprintf("the approval of %s does not count: %.1000v", decision.By, err))
}

// explain adds the approvals that did not count to a policy's denial. It accepts a nil proposal.
func (p *proposal) explain(denial error) error {
	if p == nil || len(p.uncounted) == 0 || !is[deniedError](denial) {
		return denial
	}
	return fmt.Errorf("%w; %s", denial, strings.Join(p.uncounted, "; "))
}

// describe adds the proposal to an audit entry. It accepts a nil proposal.
func (p *proposal) describe(entry *audit.Entry) {
	if p == nil {
		return
	}
	entry.Proposal, entry.Uncounted = p.ID(), p.uncounted
	for _, approver := range p.approvers {
		entry.Approvers = append(entry.Approvers, approver.ID)
		entry.ApproverKeys = append(entry.ApproverKeys, approver.Key)
	}
}

// confirmProposal makes the last checks of the request's proposal, if it has one. The broker's answer
// is not signed, so it can only keep the call from running.
func (r *request) confirmProposal(action agents.Action) error {
	p := r.proposal
	if p == nil {
		return nil
	}
	// Otherwise a proposer could hide the command itself from the approvers.
	for _, name := range r.PrivateNames {
		if !action.Sensitive(name) {
			return p.denial(fmt.Errorf("it hides the input %.80q from its approvers, and that is not sensitive", name))
		}
	}
	ctx, cancel := context.WithTimeout(r.ctx, proposalStatusTimeout)
	defer cancel()
	status, err := askUntilAnswered(ctx, r.node.link, protocol.OpProposalStatus, protocol.ProposalQuery{ID: p.ID()})
	switch {
	case err != nil:
		err = fmt.Errorf("the broker did not confirm that it still stands: %.300s", err.Error())
	case status.WithdrawnBy != "":
		err = fmt.Errorf("it was withdrawn by %.300s", status.WithdrawnBy)
	case status.RejectedBy != "":
		err = fmt.Errorf("it was rejected by %.300s", status.RejectedBy)
	default:
		err = p.checkTime()
	}
	if err != nil {
		return cmp.Or(r.notStarted(), p.denial(err))
	}
	for _, envelope := range status.Rejections[:min(len(status.Rejections), protocol.MaxApprovals)] {
		if err := r.checkRejection(envelope); err != nil {
			return err
		}
	}
	return nil
}

// checkRejection denies a request that the policies have allowed, if a rule needs the approval of a
// group and one of its members has signed this rejection.
func (r *request) checkRejection(envelope []byte) error {
	p := r.proposal
	p.rejecter = p.rejecterOf(envelope, r.provider)
	if p.rejecter.ID == "" {
		return nil
	}
	defer func() { p.rejecter = policies.Signer{} }()
	err := r.allowAction()
	if err == nil {
		_, err = r.allowSecrets()
	}
	return p.rejection(p.rejecter, err)
}

// rejection rewords the policies' answer to a request that they allowed without this rejecter.
func (p *proposal) rejection(rejecter policies.Signer, answer error) error {
	if is[needsError](answer) {
		return p.denial(errors.New("it was rejected by " + rejecter.ID))
	}
	return answer
}

// rejecterOf returns the zero Signer unless the envelope holds a rejection of this proposal that verifies.
// A rejection outlasts its signer's certificate, so that a proposer cannot wait for that to expire.
func (p *proposal) rejecterOf(envelope []byte, callers security.Verifier) policies.Signer {
	decision, err := protocol.DecodeDecision(envelope)
	if err != nil || decision.Verdict != protocol.Reject {
		return policies.Signer{}
	}
	if past, ok := callers.(security.PastVerifier); ok {
		callers = past.Since(p.Created.Time())
	}
	signer, _ := decision.Verify(p.SignedProposal, callers) // It is zero after an error.
	return policies.Signer(signer)
}

// spendProposal syncs to the journal that the proposed call has run. With durable, it also does the
// work of persist.
func (r *request) spendProposal(durable bool) error {
	p := r.proposal
	spend := r.node.journal.Spend
	if durable {
		spend = r.node.journal.BeginProposed
	}
	err := spend(r.journalEntry(), p.call)
	switch {
	case err == nil:
		r.persisted, p.spent = r.persisted || durable, true
		return nil
	case is[journal.SpentError](err), errors.Is(err, journal.ErrClockSetBack):
		return p.denial(err)
	}
	return r.notRecorded(err)
}

// refundProposal undoes spendProposal if the action was never started, so that the proposal can be
// run again.
func (r *request) refundProposal() {
	if r.proposal == nil || !r.proposal.spent || !r.started.IsZero() {
		return
	}
	if err := r.node.journal.Unspend(r.proposal.call); err != nil {
		r.node.log.Error().Err(err).Str("proposal", r.proposal.ID()).Msg("cannot update the record of a proposal")
	}
}
