package console

import (
	"cmp"
	"net/url"
	"strconv"

	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/mco/calltext"
	"example.org/muster/internal/wire/protocol"
)

func (s *Server) addApprovals() {
	s.funcs["ascii"] = printable.ASCII
	s.funcs["assignments"] = calltext.Assignments
	s.funcs["proposedInputs"] = calltext.ProposedInputs
	s.funcs["proposedLimits"] = calltext.Limits
	s.funcs["bundleFilter"] = calltext.BundleFilter
	s.page("/approvals", s.showProposals)
	s.page("/approvals/{id}", s.showProposal)
	s.fragment("/approvals/{id}/changes", s.showProposedChanges)
	s.fragment("/approvals/{id}/confirm/{verb}", s.confirmProposalAction)
	s.action("/approvals/{id}/run", s.runProposal)
	s.action("/approvals/{id}/{verdict}", s.decideProposal)
}

// A proposalSummary is a proposal with the words of mco approvals list.
type proposalSummary struct {
	*client.Proposal
	Action, Progress string
	NodeCount        int
}

func summariseProposal(p *client.Proposal) proposalSummary {
	// The first word of the state is shown as a badge.
	progress := calltext.ProposalState(p)[len(p.State)+len(", "):]
	return proposalSummary{p, calltext.ProposedAction(p), progress, len(calltext.ProposedNodes(p))}
}

type proposalList struct {
	Tab  string
	Rows []proposalSummary
	// Previous and Next are addresses, or empty.
	Previous, Next string
}

func (s *Server) showProposals(r *request) (view, error) {
	const pageSize, mostPages = 50, 1000
	c, err := s.fleet()
	if err != nil {
		return view{}, err
	}
	list := proposalList{Tab: cmp.Or(r.FormValue("tab"), "waiting")}
	query, known := map[string]client.ProposalQuery{
		"waiting": {Waiting: true}, "mine": {Mine: true, All: true}, "all": {All: true},
	}[list.Tab]
	if !known {
		return view{}, notFound("Approvals has the tabs waiting, mine and all.")
	}
	page := min(r.number("page", 1), mostPages)
	query.Limit = page*pageSize + 1
	proposals, err := c.Proposals(r.Context(), query)
	if err != nil {
		return view{}, err
	}
	if len(proposals) == query.Limit {
		proposals = proposals[:query.Limit-1]
		list.Next = withQuery(r.URL, "page", strconv.Itoa(page+1))
	}
	if page > 1 {
		list.Previous = withQuery(r.URL, "page", strconv.Itoa(page-1))
	}
	for _, p := range proposals[min((page-1)*pageSize, len(proposals)):] {
		list.Rows = append(list.Rows, summariseProposal(p))
	}
	return view{Title: "Approvals", Template: "approvals", Data: list}, nil
}

// A proposalPage shows all that a proposal would run, and what this caller can do with it.
type proposalPage struct {
	proposalSummary
	Steps                         []proposedStep
	IsOwn, HasApproved            bool
	CanApprove, CanReject, CanRun bool
	// Obstacle says why another's open proposal cannot be approved.
	Obstacle string
}

// A proposedStep is a call with one page of its nodes.
type proposedStep struct {
	client.ProposedCall
	Number int
	Shown  []string
	Pager  pager
}

func (s *Server) readProposal(r *request) (*client.Client, *client.Proposal, error) {
	c, err := s.fleet()
	if err != nil {
		return nil, nil, err
	}
	p, err := c.Proposal(r.Context(), r.PathValue("id"))
	return c, p, err
}

func (s *Server) showProposal(r *request) (view, error) {
	c, p, err := s.readProposal(r)
	if err != nil {
		return view{}, err
	}
	// Two ids can start alike, so a page at a prefix could show another proposal after each update.
	if p.ID != r.PathValue("id") {
		return view{Redirect: "/approvals/" + p.ID}, nil
	}
	page := proposalPage{
		proposalSummary: summariseProposal(p), Steps: proposedSteps(p, r.URL),
		IsOwn: p.Proposer == c.Caller(), CanRun: p.CheckRun() == nil,
	}
	hasRejected := false
	for _, d := range p.Decisions {
		if d.By == c.Caller() && d.Unverified == "" {
			page.HasApproved = page.HasApproved || d.Verdict == protocol.Approve
			hasRejected = hasRejected || d.Verdict == protocol.Reject
		}
	}
	if !page.IsOwn && !hasRejected && p.State == client.ProposalOpen {
		page.CanReject = true
		err := p.CheckDecision(protocol.Approve)
		page.CanApprove = err == nil && !page.HasApproved
		if err != nil {
			page.Obstacle = err.Error()
		}
	}
	return view{Title: "Proposal: " + page.Action, Template: "proposal", Data: page}, nil
}

// proposedSteps pages the nodes of each call. The address has the page of one call.
func proposedSteps(p *client.Proposal, address *url.URL) (steps []proposedStep) {
	const nodesOnPage, leastOfCall = 500, 24
	size := max(nodesOnPage/len(p.Calls), leastOfCall)
	for i, call := range p.Calls {
		number := strconv.Itoa(i + 1)
		own := address
		if address.Query().Get("call") != number {
			own = &url.URL{Path: address.Path, RawQuery: "call=" + number}
		}
		pages := newPager(own, len(call.Nodes), size)
		steps = append(steps, proposedStep{call, i + 1, call.Nodes[pages.Start:pages.End], pages})
	}
	return steps
}

func (s *Server) showProposedChanges(r *request) (view, error) {
	_, p, err := s.exactProposal(r)
	if err != nil {
		return view{}, err
	}
	diffs, err := p.DiffBundle(r.Context())
	return view{Template: "proposal-changes", Data: diffs}, err
}
