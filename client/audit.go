package client

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.org/muster/agents"
	"example.org/muster/filter"
	"example.org/muster/internal/wire/protocol"
)

// An AuditQuery says which nodes' audit logs to search, and for what.
type AuditQuery struct {
	// Selection selects the nodes, and Search.Nodes narrows it.
	Selection Selection
	Search    Search
	// Limit is the most entries from all nodes together. It is 50 if zero, and at most 5,000.
	Limit int
	// Timeout limits the wait for each node, as in a [Request].
	Timeout time.Duration
}

// An AuditEntry is one request that a node received, with its outcome.
type AuditEntry struct {
	Node string `json:"node"`
	// Time is when the node received the request, by its own clock.
	Time time.Time `json:"time"`
	// ID is the call's, and Run that of the playbook's run that made the call.
	ID     string `json:"id"`
	Run    string `json:"run,omitempty"`
	Caller string `json:"caller"`
	// Unverified is true if the request's signature failed. Its sender could then have made up the
	// caller, the action and the id.
	Unverified bool `json:"unverified,omitempty"`
	// From is the host name in the caller's configuration, and Via the way that the request came.
	From   string `json:"from"`
	Via    string `json:"via"`
	Agent  string `json:"agent"`
	Action string `json:"action"`
	// Changing is false for a dry run, and for an action that the node declares read-only.
	Changing bool `json:"changing"`
	DryRun   bool `json:"dry_run,omitempty"`
	// Inputs has sensitive values masked. It is nil if the log no longer has the request's own line.
	Inputs    agents.Inputs     `json:"inputs"`
	Secrets   map[string]string `json:"secrets,omitempty"`
	Reason    string            `json:"reason,omitempty"`
	Proposal  string            `json:"proposal,omitempty"`
	Approvers []string          `json:"approvers,omitempty"`
	// Outcome is [Running] or [Silent] if the log has no result. Refused is true if the action did not run.
	Outcome Outcome `json:"outcome"`
	Refused bool    `json:"refused,omitempty"`
	Message string  `json:"message,omitempty"`
	// Millis is the time from the request to its result.
	Millis float64 `json:"duration_ms,omitempty"`
	// Shortened is true if the inputs were cut to 4 KiB, or the message to 1 KiB.
	Shortened bool `json:"shortened,omitempty"`
}

// An AuditedNode says how the search of one node's log ended.
type AuditedNode struct {
	Node string `json:"node"`
	// Outcome is [OK] only if all of the log was searched.
	Outcome Outcome `json:"outcome"`
	Message string  `json:"message,omitempty"`
	// TornLines counts the damaged lines that were skipped.
	TornLines int `json:"torn_lines,omitempty"`
}

// An AuditReport is what a search found. Its JSON is that of mco audit --json.
type AuditReport struct {
	// Entries holds the newest matches of all nodes, newest first.
	Entries []AuditEntry `json:"entries"`
	// More is true if older requests match too.
	More bool `json:"more"`
	// Nodes has every selected node, sorted, and Summary counts their outcomes.
	Nodes   []AuditedNode `json:"nodes"`
	Summary Summary       `json:"-"`
}

// Audit searches the nodes' own audit logs. Each node's policy must allow the action read_log of
// the agent audit. Replies are signed, so the broker cannot change them. No job is recorded.
func (c *Client) Audit(ctx context.Context, q AuditQuery) (*AuditReport, error) {
	start := time.Now()
	q.Limit = cmp.Or(q.Limit, protocol.DefaultAuditLimit)
	if q.Limit < 0 || q.Limit > protocol.MaxAuditLimit {
		return nil, fmt.Errorf("the limit of a search of the audit logs is from 1 to %d", protocol.MaxAuditLimit)
	}
	if err := q.Search.Validate(); err != nil {
		return nil, err
	}
	found, err := c.findAudited(ctx, q)
	if err != nil {
		return nil, err
	}
	report := &AuditReport{Entries: []AuditEntry{}}
	for _, r := range found.Unsure {
		report.add(r, q.Limit)
	}
	for _, node := range found.Down {
		message := "it is not connected"
		if slices.Contains(found.Unknown, node) {
			message = "no node has that name"
		}
		report.add(Result{Sender: node, Outcome: Down, Message: message}, q.Limit)
	}
	old := c.nodesOfFirstRelease(ctx, found.Nodes)
	for node, version := range old {
		message := "it runs mcod " + version + ", and searching its log needs mcod 1.1 or later"
		report.add(Result{Sender: node, Outcome: Failed, Message: message}, q.Limit)
	}
	able := slices.DeleteFunc(found.Nodes, func(node string) bool { return old[node] != "" })
	if len(able) > 0 {
		if err := c.callAudited(ctx, q, able, report); err != nil {
			return nil, err
		}
	}
	report.keepNewest(q.Limit)
	slices.SortFunc(report.Nodes, func(a, b AuditedNode) int { return strings.Compare(a.Node, b.Node) })
	report.Summary.sortNotOK()
	report.Summary.Elapsed = time.Since(start)
	return report, nil
}

// findAudited selects a search's nodes. Unlike a call, it keeps those that lack the agent.
func (c *Client) findAudited(ctx context.Context, q AuditQuery) (Found, error) {
	sel := q.Selection
	if len(q.Search.Nodes) > 0 {
		names, err := c.expandShortNames(ctx, q)
		if err != nil {
			return Found{}, err
		}
		sel.Nodes = names
	}
	found, err := c.Find(ctx, sel)
	if err == nil && len(found.Nodes)+len(found.Down)+len(found.Unsure) == 0 {
		err = fmt.Errorf("%w: %s", ErrNoTargets, cmp.Or(found.Explanation, "there is no audit log to search"))
	}
	return found, err
}

// expandShortNames returns the identities that Search.Nodes stands for. A name that no node has
// stays as it is, and so becomes a down target.
func (c *Client) expandShortNames(ctx context.Context, q AuditQuery) ([]string, error) {
	candidates := q.Selection.Nodes
	if candidates == nil {
		everywhere := q.Selection
		everywhere.Filter, everywhere.Online = filter.Spec{}, new(false)
		all, err := c.Find(ctx, everywhere)
		if err != nil {
			return nil, err
		}
		candidates = slices.Concat(all.Nodes, all.Down)
	}
	names := []string{}
	for _, name := range q.Search.Nodes {
		one := protocol.Search{Nodes: []string{name}}
		matching := slices.DeleteFunc(slices.Clone(candidates), func(node string) bool { return !one.MatchesNode(node) })
		if len(matching) == 0 && q.Selection.Nodes == nil {
			matching = []string{name}
		}
		names = append(names, matching...)
	}
	return names, nil
}

// nodesOfFirstRelease returns the versions of those among some sorted nodes that run release 1.0. Asked to
// search, such a node would say that it lacks a policy, and adding one would not help.
func (c *Client) nodesOfFirstRelease(ctx context.Context, names []string) map[string]string {
	// Where there is no roster, the nodes answer for themselves.
	nodes, _ := c.Nodes(ctx, Selection{Nodes: append([]string{}, names...)})
	versions := map[string]string{}
	for _, n := range nodes {
		_, selected := slices.BinarySearch(names, n.Identity)
		if selected && strings.HasPrefix(n.Version, "1.0.") {
			versions[n.Identity] = n.Version
		}
	}
	return versions
}

// callAudited adds a result to the report for each of some connected nodes. They are called by name,
// so one that lacks the agent is a target too.
func (c *Client) callAudited(ctx context.Context, q AuditQuery, nodes []string, report *AuditReport) error {
	req := Request{
		Selection: q.Selection, Agent: protocol.AuditAgent, Action: protocol.AuditAction, Inputs: q.inputs(),
		Timeout: q.Timeout, NoRecord: true,
	}
	req.Nodes, req.Filter, req.Online = nodes, filter.Spec{}, new(false)
	_, err := c.Call(ctx, req, Observer{Result: func(r Result) { report.add(r, q.Limit) }})
	return err
}

func (q AuditQuery) inputs() agents.Inputs {
	s := q.Search
	encoded, _ := json.Marshal(struct { // Strings, numbers and times of these years always encode.
		Callers  []string  `json:"callers,omitempty"`
		Actions  []string  `json:"actions,omitempty"`
		Outcomes []Outcome `json:"outcomes,omitempty"`
		Changing bool      `json:"changing,omitempty"`
		Since    time.Time `json:"since,omitzero"`
		Until    time.Time `json:"until,omitzero"`
		Search   string    `json:"search,omitempty"`
		Limit    int       `json:"limit"`
	}{s.Callers, s.Actions, s.Outcomes, s.Changing, encodable(s.Since), encodable(s.Until), s.Text, q.Limit})
	var inputs agents.Inputs
	_ = json.Unmarshal(encoded, &inputs) // It is an object.
	return inputs
}

// encodable moves a time into the years that RFC 3339 has.
func encodable(t time.Time) time.Time {
	t = t.UTC()
	return t.AddDate(min(max(t.Year(), 1), 9999)-t.Year(), 0, 0)
}

// A loggedRequest is an entry as a node sends it, under the names of the audit log.
type loggedRequest struct {
	AuditEntry
	Timestamp  time.Time     `json:"timestamp"`
	Event      string        `json:"event"`
	RequestID  string        `json:"request_id"`
	Sender     string        `json:"sender"`
	Data       agents.Inputs `json:"data"`
	CallReason string        `json:"call_reason"`
}

func (l loggedRequest) entry(node string) AuditEntry {
	e := l.AuditEntry
	e.Node, e.Time, e.ID, e.From, e.Inputs = node, l.Timestamp, l.RequestID, l.Sender, l.Data
	e.Message, e.Reason, e.Refused = e.Reason, l.CallReason, l.Event == "refusal"
	return e
}

// add takes one node's result. A node that failed may still have sent entries.
func (a *AuditReport) add(r Result, limit int) {
	var reply struct {
		Entries   []loggedRequest `json:"entries"`
		More      bool            `json:"more"`
		TornLines int             `json:"torn_lines"`
	}
	err := json.Unmarshal(r.Data, &reply)
	if r.Outcome == OK && (err != nil || reply.Entries == nil) {
		r.Outcome, r.Message = Failed, "its reply is not that of the agent audit"
	}
	if err != nil {
		reply.Entries = nil
	}
	for _, l := range reply.Entries {
		a.Entries = append(a.Entries, l.entry(r.Sender))
	}
	a.More = a.More || reply.More
	if len(a.Entries) > 4*limit {
		a.keepNewest(limit)
	}
	node := AuditedNode{Node: r.Sender, Outcome: r.Outcome, TornLines: reply.TornLines}
	if r.Outcome != OK {
		node.Message = r.Message
	}
	a.Nodes = append(a.Nodes, node)
	a.Summary.Add(r)
}

func (a *AuditReport) keepNewest(limit int) {
	slices.SortStableFunc(a.Entries, func(x, y AuditEntry) int {
		return cmp.Or(y.Time.Compare(x.Time), strings.Compare(x.Node, y.Node))
	})
	if len(a.Entries) > limit {
		a.Entries, a.More = slices.Delete(a.Entries, limit, len(a.Entries)), true
	}
}
