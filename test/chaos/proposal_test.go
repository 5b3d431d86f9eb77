//go:build chaos && linux

package chaos_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
)

// approver is the user whose approval the action named approved needs.
const approver = "approver"

// requireApproval puts the rule for that action first in a node's policy.
func (s *site) requireApproval(node string) {
	s.Append(s.NodeFile(node, "policies", "groups"), "approvers cert="+approver)
	policy := s.NodeFile(node, "policies", "mark.policy")
	rules := "allow with 1 of approvers\t*\tapproved\t*\t*\n" + fleettest.Read(s.t, policy)
	fleettest.Check(s.t, os.WriteFile(policy, []byte(rules), 0o600))
}

func (c *call) asProposal(targets []string) {
	c.targets, c.steps, c.lines = targets, []string{onlyStep}, 1
}

func (c *call) isProposal() bool { return c.kind == proposed || c.kind == unapproved }

// runProposal proposes a call and, unless its kind is unapproved, has it approved. It then runs the
// proposal twice at once, and a third time detached and queued. It uses the Go API, because mco
// leaves out the nodes that it knows to have spent a proposal, and here they must refuse by themselves.
func (s *site) runProposal(ctx context.Context, c *call) {
	c.began = time.Now()
	ctx, cancel := context.WithTimeout(ctx, 3*fleettest.Patience)
	defer cancel()
	proposer, err := client.Connect(ctx, client.Options{ConfigFile: s.UserConfig(s.User)})
	if err != nil {
		c.stderr = err.Error()
		return
	}
	defer proposer.Close()
	req, err := s.planProposal(ctx, proposer, c)
	if err != nil {
		c.stderr = err.Error() // A fault can keep a proposal from being stored or read.
		return
	}
	c.attempts = []map[run]result{{}, {}, {}}
	attempt := func(n int, req client.Request) {
		// After an error nothing was sent, and the attempt has no results.
		_, _ = proposer.Call(ctx, req, client.Observer{Result: func(r client.Result) {
			c.attempts[n][run{c.tag(onlyStep), r.Sender}] = newResult(r)
		}})
	}
	var both sync.WaitGroup
	both.Go(func() { attempt(0, req) })
	both.Go(func() { attempt(1, req) })
	both.Wait()
	req.Detach, req.Queue = true, time.Hour
	attempt(2, req)
	if ctx.Err() != nil {
		c.problem = "it hung"
	}
}

// planProposal returns the request that runs a new proposal.
func (s *site) planProposal(ctx context.Context, proposer *client.Client, c *call) (client.Request, error) {
	p, err := proposer.Propose(ctx, client.Request{
		Selection: client.Selection{Nodes: c.targets}, Agent: "mark", Action: "approved", Reason: c.name,
		Inputs: agents.Inputs{"tag": agents.Text(c.tag(onlyStep))}, Timeout: 3 * time.Second,
	}, client.ProposeOptions{})
	if err == nil && c.kind != unapproved {
		err = s.approve(ctx, p.ID)
	}
	if err == nil {
		p, err = proposer.Proposal(ctx, p.ID)
	}
	if err != nil {
		return client.Request{}, err
	}
	planned, err := p.PlanRun(ctx)
	return planned.Request, err
}

func (s *site) approve(ctx context.Context, id string) error {
	c, err := client.Connect(ctx, client.Options{ConfigFile: s.UserConfig(approver)})
	if err != nil {
		return err
	}
	defer c.Close()
	p, err := c.Proposal(ctx, id)
	if err != nil {
		return err
	}
	return p.Approve(ctx, "")
}

// checkProposal judges the attempts at a proposal. That none ran twice is for checkRuns to see.
func (k *checker) checkProposal(c *call) {
	for _, r := range c.runs() {
		if c.kind == unapproved && k.started[r] > 0 {
			k.report(c, "ran unapproved", "%v ran", r)
		}
		var ok, denied int
		for n, attempt := range c.attempts {
			said := attempt[r]
			if said.outcome == client.OK {
				ok++
				k.checkResult(c, r, fmt.Sprint("attempt ", n), said)
			} else if said.deniesRunning() {
				denied++
			}
		}
		if ok > 1 || denied == len(c.attempts) && k.started[r] > 0 {
			k.report(c, "false outcome", "the attempts at %v say %v", r, c.attempts)
		}
	}
}

// refusedAs reports whether a node that ran the proposal this often denied an attempt with this text.
func (k *checker) refusedAs(c *call, runs int, text string) bool {
	return slices.ContainsFunc(c.runs(), func(r run) bool {
		return k.ended[r] == runs && slices.ContainsFunc(c.attempts, func(attempt map[run]result) bool {
			return attempt[r].outcome == client.Denied && strings.Contains(attempt[r].message, text)
		})
	})
}
