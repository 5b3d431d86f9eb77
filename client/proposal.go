package client

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"example.org/muster/agents"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

// ErrNoProposals is wrapped by the error of a server that does not store proposals.
var ErrNoProposals = transport.ErrNoProposals

// A ProposalState says whether a proposal can still be approved and run. Only the nodes know whether
// an open one has enough approvals, or a rejection that counts.
type ProposalState string

// The states of a proposal.
const (
	ProposalOpen      ProposalState = "open"
	ProposalWithdrawn ProposalState = "withdrawn"
	ProposalRejected  ProposalState = "rejected"
	ProposalExpired   ProposalState = "expired"
)

// A Proposal is a set of calls that waits for approvals, as it was when it was read. Its proposer signed
// every field except State, Decisions and Jobs. Its methods use the signed bytes, so changing a field has
// no effect on them. Its text is not escaped for display.
type Proposal struct {
	ID       string `json:"id"`
	Proposer string `json:"proposer"`
	// Key is the fingerprint of the proposer's key.
	Key        string         `json:"key"`
	Reason     string         `json:"reason"`
	Created    time.Time      `json:"created"`
	Expires    time.Time      `json:"expires"`
	Collective string         `json:"collective"`
	Calls      []ProposedCall `json:"calls"`
	// Lock names the lock that whoever runs the proposal takes first, with [Client.Lock].
	Lock string `json:"lock,omitempty"`
	// Playbook is set if the calls are steps of a playbook, which only mco can run.
	Playbook *ProposedPlaybook `json:"playbook,omitempty"`

	State     ProposalState `json:"state"`
	Decisions []Decision    `json:"decisions"`
	// Jobs holds the ids of the jobs that ran the proposal, or of the playbook's runs.
	Jobs []string `json:"jobs"`

	client *Client
	broker transport.Broker
	stored *transport.Proposal
}

// A ProposedCall is one exact call, which each of its nodes may run once.
type ProposedCall struct {
	// Step names the step of a playbook that makes the call.
	Step    string            `json:"step,omitempty"`
	Agent   string            `json:"agent"`
	Action  string            `json:"action"`
	Inputs  agents.Inputs     `json:"inputs"`
	Secrets map[string]string `json:"secrets,omitempty"`
	// Hidden names the inputs of which the proposal has only a digest. This package proposes none.
	Hidden []string      `json:"hidden,omitempty"`
	File   *ProposedFile `json:"file,omitempty"`
	// Bundle is set if the call pushes a bundle; see [Proposal.DiffBundle].
	Bundle *ProposedBundle `json:"bundle,omitempty"`
	Nodes  []string        `json:"nodes"`
	// Limits are kept by the client that runs the call. Nodes cannot enforce them.
	Limits ProposalLimits `json:"limits"`
}

// A ProposedFile identifies the attachment of a proposed call.
type ProposedFile struct {
	SHA256 string `json:"sha256"`
	Size   int64  `json:"size"`
}

type (
	// ProposalLimits say how a proposed call is rolled out.
	ProposalLimits = protocol.ProposalLimits
	// A ProposedPlaybook identifies a playbook and its inputs.
	ProposedPlaybook = protocol.ProposedPlaybook
	// A Verdict is "approve", "reject" or "withdraw".
	Verdict = protocol.Verdict
)

// A Decision is one caller's verdict on a proposal.
type Decision struct {
	Verdict Verdict   `json:"verdict"`
	By      string    `json:"by"`
	Key     string    `json:"key,omitempty"`
	At      time.Time `json:"at,omitzero"`
	Comment string    `json:"comment,omitempty"`
	// Unverified says why this client could not verify the signature. Verdict and By are then only
	// the broker's word, and the other fields are empty.
	Unverified string `json:"unverified,omitempty"`
}

func (c *Client) newProposal(broker transport.Broker, stored *transport.Proposal) *Proposal {
	p := &Proposal{
		ID: stored.ID(), Proposer: stored.Proposer, Key: stored.Key, Reason: stored.Reason,
		Created: stored.Created.Time(), Expires: stored.Expires.Time(), Collective: stored.Collective,
		Lock: stored.Body.Lock, State: stateOf(stored), Decisions: []Decision{}, Jobs: append([]string{}, stored.Runs...),
		client: c, broker: broker, stored: stored,
	}
	if book := stored.Body.Playbook; book != nil {
		p.Playbook = new(*book)
	}
	for _, call := range stored.Body.Calls {
		shown := ProposedCall{
			Step: call.Step, Agent: call.Agent, Action: call.Action, Inputs: agents.Inputs{},
			Secrets: maps.Clone(call.Secrets), Hidden: slices.Clone(call.PrivateNames), Nodes: slices.Clone(call.Nodes),
			Limits: call.Limits, Bundle: installedBundle(call.Agent, call.Action, call.Inputs),
		}
		maps.Copy(shown.Inputs, call.Inputs)
		if a := call.Attachment; a != nil {
			shown.File = &ProposedFile{SHA256: a.Digest.String(), Size: a.Size}
		}
		p.Calls = append(p.Calls, shown)
	}
	for _, d := range stored.Decisions {
		shown := Decision{Verdict: d.Verdict, By: d.By}
		if d.Doubt != nil {
			shown.Unverified = d.Doubt.Error()
		} else {
			shown.Key, shown.At, shown.Comment = d.Key, d.At.Time(), d.Comment
		}
		p.Decisions = append(p.Decisions, shown)
	}
	return p
}

// ending returns the decision that ended a proposal, or nil. One that cannot be verified counts too,
// because nodes take the broker's word for it.
func ending(p *transport.Proposal) *transport.Decision {
	for i, d := range p.Decisions {
		final := p.Ended && i == len(p.Decisions)-1
		if d.Verdict == protocol.Withdraw || d.Verdict == protocol.Reject && final {
			return &p.Decisions[i]
		}
	}
	return nil
}

func stateOf(p *transport.Proposal) ProposalState {
	if d := ending(p); d != nil {
		return ProposalState(d.Verdict.Past())
	}
	if !time.Now().Before(p.Expires.Time()) {
		return ProposalExpired
	}
	return ProposalOpen
}

// checkOpen returns an error if the proposal had ended when it was read, or has expired by now.
func (p *Proposal) checkOpen() error {
	if d := ending(p.stored); d != nil {
		return fmt.Errorf("proposal %s was %s by %s", p.stored.ID(), d.Verdict.Past(), d.By)
	}
	if stateOf(p.stored) == ProposalExpired {
		return fmt.Errorf("proposal %s expired at %s", p.stored.ID(), p.stored.Expires.Time().Format(time.RFC3339))
	}
	return nil
}

// minProposalPrefix is the fewest digits by which a proposal can be named.
const minProposalPrefix = 8

// Proposal reads the proposal with the given id, and verifies its proposer's signature. The first 8 or
// more digits are enough to find it, but only a whole id proves that it is the one that was meant.
func (c *Client) Proposal(ctx context.Context, id string) (*Proposal, error) {
	id = strings.ToLower(strings.TrimSpace(id))
	if len(id) < minProposalPrefix || strings.Trim(id, "0123456789abcdef") != "" {
		return nil, fmt.Errorf("%.80q is not a proposal's id, or its first %d or more digits", id, minProposalPrefix)
	}
	broker, err := c.transport.Broker()
	if err != nil {
		return nil, err
	}
	stored, err := broker.Proposal(ctx, id)
	if err != nil {
		return nil, err
	}
	return c.newProposal(broker, stored), nil
}

// A ProposalQuery selects proposals. The zero value selects the open ones.
type ProposalQuery struct {
	// All includes those that were withdrawn or rejected, or have expired.
	All bool
	// Waiting keeps only the open proposals of others that this caller has not decided. Only the nodes'
	// policies say whose approval counts.
	Waiting bool
	// Mine keeps only this caller's proposals.
	Mine bool
	// Limit, unless zero, is the most proposals that are returned.
	Limit int
}

func (q ProposalQuery) matches(p *Proposal, caller string) bool {
	decided := slices.ContainsFunc(p.Decisions, func(d Decision) bool { return d.By == caller && d.Unverified == "" })
	switch {
	case p.State != ProposalOpen && (!q.All || q.Waiting):
		return false
	case q.Waiting && (decided || p.Proposer == caller):
		return false
	}
	return !q.Mine || p.Proposer == caller
}

// Proposals lists proposals, newest first. It leaves out any that it cannot verify, with a warning.
func (c *Client) Proposals(ctx context.Context, q ProposalQuery) ([]*Proposal, error) {
	broker, err := c.transport.Broker()
	if err != nil {
		return nil, err
	}
	const pageSize = 50
	found := []*Proposal{}
	for ask := (protocol.ProposalListQuery{Open: !q.All || q.Waiting, Limit: pageSize}); ; {
		page, cursor, err := broker.ListProposals(ctx, ask)
		if err != nil {
			return nil, err
		}
		for _, stored := range page {
			p := c.newProposal(broker, stored)
			if q.matches(p, c.Caller()) {
				found = append(found, p)
			}
			if q.Limit > 0 && len(found) == q.Limit {
				return found, nil
			}
		}
		if cursor == "" {
			return found, nil
		}
		ask.Cursor = cursor
	}
}

// CheckDecision returns the error with which a verdict of this caller would be refused, as far as that
// is known without signing it.
func (p *Proposal) CheckDecision(verdict Verdict) error {
	own := p.stored.Proposer == p.client.Caller()
	switch {
	case verdict == protocol.Approve && own:
		return errors.New("you cannot approve your own proposal")
	case verdict == protocol.Approve && p.stored.ProposerExpired:
		return errors.New("the certificate that signed the proposal has expired, so no node would run it")
	case verdict == protocol.Withdraw && !own:
		return fmt.Errorf("only its proposer, %s, can withdraw the proposal; others can reject it", p.stored.Proposer)
	}
	return p.checkOpen()
}

// Approve signs an approval of exactly the proposal that was read, and stores it. The comment may be
// empty. Read the proposal again to see the decision.
func (p *Proposal) Approve(ctx context.Context, comment string) error {
	return p.decide(ctx, protocol.Approve, comment)
}

// Reject stops a proposal, whatever approvals it has, on the nodes where this caller's approval would
// count. An administrator's rejection ends it on all. A rejection cannot be undone.
func (p *Proposal) Reject(ctx context.Context, comment string) error {
	return p.decide(ctx, protocol.Reject, comment)
}

// Withdraw ends one of this caller's own proposals. It does not stop an action that has started.
func (p *Proposal) Withdraw(ctx context.Context, comment string) error {
	return p.decide(ctx, protocol.Withdraw, comment)
}

func (p *Proposal) decide(ctx context.Context, verdict Verdict, comment string) error {
	if err := p.CheckDecision(verdict); err != nil {
		return err
	}
	return p.broker.Decide(ctx, p.stored, verdict, strings.TrimSpace(comment))
}
