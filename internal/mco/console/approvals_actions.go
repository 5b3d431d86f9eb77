package console

import (
	"errors"
	"fmt"
	"slices"

	"example.org/muster/client"
	"example.org/muster/internal/mco/console/runner"
	"example.org/muster/internal/wire/protocol"
)

var errPartialID = errors.New("this takes the proposal's whole id, of 32 digits")

// exactProposal reads the proposal whose whole id the address has. An id is a digest of the signed
// bytes, so that proposal is the one that the page showed.
func (s *Server) exactProposal(r *request) (*client.Client, *client.Proposal, error) {
	c, p, err := s.readProposal(r)
	if err == nil && p.ID != r.PathValue("id") {
		return nil, nil, errPartialID
	}
	return c, p, err
}

func parseVerdict(word string) (client.Verdict, error) {
	verdict := client.Verdict(word)
	if !slices.Contains([]client.Verdict{protocol.Approve, protocol.Reject, protocol.Withdraw}, verdict) {
		return "", notFound("A proposal can be approved, rejected, withdrawn or run.")
	}
	return verdict, nil
}

type proposalDialog struct {
	proposalSummary
	Verb string
}

// confirmProposalAction returns the dialog that asks before a decision or a run.
func (s *Server) confirmProposalAction(r *request) (view, error) {
	_, p, err := s.exactProposal(r)
	if err != nil {
		return view{}, err
	}
	verb := r.PathValue("verb")
	if verb != "run" {
		_, err = parseVerdict(verb)
	}
	return view{Template: "proposal-confirm", Data: proposalDialog{summariseProposal(p), verb}}, err
}

func (s *Server) decideProposal(r *request) (answer, error) {
	verdict, err := parseVerdict(r.PathValue("verdict"))
	if err != nil {
		return answer{}, err
	}
	c, p, err := s.exactProposal(r)
	if err != nil {
		return answer{}, err
	}
	decide := p.Approve
	switch verdict {
	case protocol.Reject:
		decide = p.Reject
	case protocol.Withdraw:
		decide = p.Withdraw
	}
	if err := decide(r.Context(), r.PostFormValue("comment")); err != nil {
		return answer{}, err
	}
	s.publish(topicProposals)
	toast := fmt.Sprintf("You have %s the proposal.", verdict.Past())
	if verdict == protocol.Reject {
		latest, err := c.Proposal(r.Context(), p.ID)
		if err != nil || latest.State == client.ProposalOpen {
			toast += " Only the nodes where your approval would count will refuse it; an administrator can end it on all."
		}
	}
	return answer{Toast: toast}, nil
}

// runProposal runs a proposal on those of its nodes that have not run it, as mco approvals run does.
// The Run screen has the action for the proposal of a playbook.
func (s *Server) runProposal(r *request) (answer, error) {
	_, p, err := s.exactProposal(r)
	if err == nil {
		err = p.CheckRun()
	}
	if err != nil {
		return answer{}, err
	}
	defer s.publish(topicProposals)
	isDryRun := r.PostFormValue("dry") != ""
	run, err := p.PlanRun(r.Context())
	if err != nil {
		return answer{}, err
	}
	call := runner.Call{Request: run.Request}
	call.Request.DryRun = isDryRun
	if p.Lock != "" && !isDryRun {
		call.Locks = []string{p.Lock}
	}
	started, err := s.startCall(call)
	if len(run.Spent) > 0 {
		started.Toast = "Left out " + countOf(len(run.Spent), "node") + " on which it has run."
	}
	return started, err
}
