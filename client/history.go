package client

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"example.org/muster/agents"
	"example.org/muster/filter"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

// ErrNoHistory is the error from a broker of release 1.0, which lists its newest jobs but cannot search.
var ErrNoHistory = transport.ErrNoHistory

// A HistoryQuery asks for one page of the broker's history.
type HistoryQuery struct {
	// Search selects the entries. The run of a playbook matches if one of its steps does.
	Search Search
	// Limit is the most entries on the page. Zero means 1,000, which is also the most.
	Limit int
	// Cursor is the Next of the previous page, or empty for the newest entries.
	Cursor string
	// FoldPolls leaves out polls, except that the first page has the latest calls of a few.
	FoldPolls bool
}

// A HistoryPage holds entries, newest first. It may have fewer than its limit although more follow.
type HistoryPage struct {
	Entries []HistoryEntry
	// Next continues the listing. It is empty on the last page.
	Next string
	// Folded is true if polls were left out.
	Folded bool
}

// CallDetails are what the caller of a stored call signed, besides what its [JobSummary] has.
type CallDetails struct {
	Collective string        `json:"collective"`
	Filter     filter.Spec   `json:"filter"`
	Inputs     agents.Inputs `json:"inputs"`
	// Sensitive names the inputs that were not stored.
	Sensitive []string          `json:"sensitive,omitempty"`
	Secrets   map[string]string `json:"secrets,omitempty"`
	// Run is the id of the playbook's run that made the call, if one did.
	Run string `json:"run,omitempty"`
	// Proposal is the id of the proposal that the call was made under, if any. Approvers approved it.
	Proposal  string   `json:"proposal,omitempty"`
	Approvers []string `json:"approvers,omitempty"`
	// UnverifiedApprovers are named by the call, but their approvals do not verify.
	UnverifiedApprovers []string `json:"unverified_approvers,omitempty"`
}

func newCallDetails(call *protocol.Call, run string, unverified []string) CallDetails {
	d := CallDetails{
		Collective: call.Collective, Filter: call.Filter, Inputs: agents.Inputs{}, Sensitive: call.PrivateNames,
		Secrets: call.Secrets, Run: run, Proposal: call.ProposalID(), UnverifiedApprovers: unverified,
	}
	maps.Copy(d.Inputs, call.Inputs)
	d.Approvers = slices.DeleteFunc(call.Approvers(), func(name string) bool { return slices.Contains(unverified, name) })
	return d
}

// A HistoryEntry says who made a call or ran a playbook, and how that ended. The caller, the action, the
// reason and the details are what the caller signed, unless Unverified is set. The rest is the broker's word.
type HistoryEntry struct {
	JobSummary
	CallDetails
	Changing bool `json:"changing"`
	// Poll is true if the caller had made the same call at least ten times within a day.
	Poll bool `json:"poll,omitempty"`
	// Unverified says why the caller's signature does not verify.
	Unverified string `json:"unverified,omitempty"`
	// Nodes has the outcomes of the nodes that the search names, or of all from [Client.HistoryEntry].
	Nodes map[string]Outcome `json:"node_outcomes,omitempty"`
	// Steps has a run's calls, oldest first. A search gives only those to the nodes that it names: the
	// first 20, and each later one that gives such a node a new outcome.
	Steps []HistoryEntry `json:"steps,omitempty"`

	results []protocol.JobOutcome
}

func newHistoryEntry(stored transport.HistoryEntry, allSteps bool) HistoryEntry {
	item := stored.Item
	e := HistoryEntry{
		JobSummary: newJobSummary(item.JobSummary), CallDetails: CallDetails{Inputs: agents.Inputs{}},
		Changing: item.Changing, Poll: item.Poll, Nodes: map[string]Outcome{}, results: item.Results,
	}
	if stored.Problem != nil {
		e.Unverified = stored.Problem.Error()
	}
	if call := stored.Call; call != nil {
		e.CallDetails = newCallDetails(call, stored.RunID, stored.UnverifiedApprovers)
		e.Caller, e.Agent, e.Action, e.Reason = call.Caller, call.Agent, call.Action, call.Reason
	}
	if start := stored.Start; start != nil {
		e.Agent, e.Action, e.Reason = "playbook", start.Playbook, start.Reason
		e.Inputs, e.Sensitive = start.JSONInputs(), start.Sensitive
	}
	for _, group := range item.Results {
		for _, node := range group.Targets {
			e.Nodes[node] = Outcome(group.Outcome)
		}
	}
	for _, stored := range stored.Steps {
		e.addStep(newHistoryEntry(stored, false), allSteps)
	}
	return e
}

// addStep adds a step's approvers to its run, and the step itself if it has outcomes or always is set.
func (e *HistoryEntry) addStep(step HistoryEntry, always bool) {
	if step.Run != e.ID {
		step.Unverified = cmp.Or(step.Unverified, "it is not a call of this run")
	}
	if e.Proposal == "" && step.Run == e.ID {
		e.Proposal, e.Approvers, e.UnverifiedApprovers = step.Proposal, step.Approvers, step.UnverifiedApprovers
	}
	if always || len(step.Nodes) > 0 {
		e.Steps = append(e.Steps, step)
	}
	for node, outcome := range step.Nodes {
		if outcome != OK || e.Nodes[node] == "" {
			e.Nodes[node] = outcome
		}
	}
}

// History searches the jobs and runs that the caller may see, including those whose records were dropped.
// A broker of release 1.0 answers only a query with no search and no cursor, and gives no details.
func (c *Client) History(ctx context.Context, q HistoryQuery) (HistoryPage, error) {
	broker, err := c.transport.Broker()
	if err := cmp.Or(q.Search.Validate(), err); err != nil {
		return HistoryPage{}, err
	}
	query := protocol.HistoryQuery{Search: q.Search.wire(), Limit: q.Limit, Cursor: q.Cursor, FoldPolls: q.FoldPolls}
	stored, err := broker.History(ctx, query)
	page := HistoryPage{Next: stored.Next, Folded: stored.Folded}
	if errors.Is(err, ErrNoHistory) && q.Cursor == "" && q.Search.IsZero() {
		jobs, err := c.JobsAndRuns(ctx, q.Limit)
		for _, j := range jobs {
			page.Entries = append(page.Entries, HistoryEntry{JobSummary: j, Changing: true})
		}
		return page, err
	}
	for _, e := range stored.Entries {
		page.Entries = append(page.Entries, newHistoryEntry(e, false))
	}
	return page, err
}

// HistoryEntry reads the entry of the job or run whose id starts with id, which has at least four digits.
// It is all that is left once [Client.Job] or [Client.Run] no longer finds the record.
func (c *Client) HistoryEntry(ctx context.Context, id string) (*HistoryEntry, error) {
	broker, err := c.transport.Broker()
	if err != nil {
		return nil, err
	}
	stored, err := broker.HistoryEntry(ctx, id)
	if err != nil {
		return nil, err
	}
	return new(newHistoryEntry(stored, true)), nil
}

// Results returns a job's Nodes as results without data, sorted by identity. No node's signature vouches
// for them.
func (e *HistoryEntry) Results() (results []Result) {
	for _, group := range e.results {
		for _, node := range group.Targets {
			message := cmp.Or(group.Reason, "the node's reply was dropped")
			result := newResult(e.Agent, e.Action, transport.Unanswered(node, group.Outcome, message))
			result.DataDropped = group.Reason == ""
			if result.Outcome == OK {
				result.Status = agents.OK
			}
			results = append(results, result)
		}
	}
	slices.SortFunc(results, func(a, b Result) int { return strings.Compare(a.Sender, b.Sender) })
	return results
}
