//go:build linux

package bench_test

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
)

// governedPolicy allows an action to one caller outright, to one by a rule on an input, and to one
// with an approval.
const governedPolicy = `policy default deny
allow	cert=operator	*	*
allow	cert=limited	%[1]s	input('%[2]s').value=%[3]s
allow with 1 of sre	cert=proposer	%[1]s	*
`

// BenchmarkGovernance compares calls under a rule on inputs, and with one approval, with the same
// call under a plain rule. The three take turns, so that a change in the machine's load affects all.
func BenchmarkGovernance(b *testing.B) {
	const rounds, limit = 7, 1.25
	f := writeLab(b, 1000, "--agents", "filemgr", "--user", "operator", "--user", "limited", "--user", "proposer")
	calls := []struct{ kind, agent, action, input, value string }{
		{"a changing call", "filemgr", "touch", "file", filepath.Join(b.TempDir(), "touched")},
		{"a read-only call", "rpcutil", "get_fact", "fact", "picked"},
	}
	for _, node := range f.Names {
		f.Append(f.NodeFile(node, "policies", "groups"), "sre cert=operator")
		for _, c := range calls {
			policy := fmt.Appendf(nil, governedPolicy, c.action, c.input, c.value)
			fleettest.Check(b, os.WriteFile(f.NodeFile(node, "policies", c.agent+".policy"), policy, 0o600))
		}
	}
	f.StartBroker()
	f.AwaitOnline()
	startNodes(b, f)
	connect := func(user string) *client.Client {
		f.User = user
		return f.Client()
	}
	operator, limited, proposer := connect("operator"), connect("limited"), connect("proposer")

	for _, c := range calls {
		req := client.Request{
			Selection: client.Selection{All: true}, Agent: c.agent, Action: c.action, Timeout: time.Minute,
			Inputs: agents.Inputs{c.input: agents.Text(c.value)}, Reason: "benchmark",
		}
		var plain, tested, approved []time.Duration
		// The first round is left out, because each client then verifies every node's certificate.
		for range 1 + rounds {
			plain = append(plain, timedCall(b, operator, req))
			tested = append(tested, timedCall(b, limited, req))
			approved = append(approved, timedCall(b, proposer, approve(b, proposer, operator, req)))
		}
		baseline := median(plain[1:])
		for _, r := range []struct {
			with  string
			times []time.Duration
		}{{"a rule on inputs", tested}, {"one approval", approved}} {
			took := median(r.times[1:])
			atMost(b, c.kind+" to 1000, with "+r.with, took, "without", baseline, limit)
		}
		if c.agent == "rpcutil" {
			least := baseline + bareApproval(b, len(f.Names), rounds)
			compare("that call, two signature checks and a synced write", least, "without", baseline)
		}
	}
}

// bareApproval returns the median time for each of many nodes to do what no approval can do without:
// to verify the proposer's and the approver's signatures, and to sync a small file once.
func bareApproval(b *testing.B, nodes, rounds int) time.Duration {
	public, private, err := ed25519.GenerateKey(nil)
	fleettest.Check(b, err)
	message := make([]byte, 256)
	signature := ed25519.Sign(private, message)
	times, dir := make([]time.Duration, rounds), b.TempDir()
	spend := func() error {
		for range 2 {
			if !ed25519.Verify(public, message, signature) {
				return errors.New("the signature does not verify")
			}
		}
		file, err := os.CreateTemp(dir, "")
		if err != nil {
			return err
		}
		_, err = file.Write(message)
		return errors.Join(err, file.Sync(), file.Close())
	}
	for round := range times {
		var group errgroup.Group
		start := time.Now()
		for range nodes {
			group.Go(spend)
		}
		fleettest.Check(b, group.Wait())
		times[round] = time.Since(start)
	}
	return median(times)
}

// approve returns the request that runs a new proposal, once it is approved.
func approve(b *testing.B, proposer, approver *client.Client, req client.Request) client.Request {
	ctx := b.Context()
	p, err := proposer.Propose(ctx, req, client.ProposeOptions{})
	fleettest.Check(b, err)
	p, err = approver.Proposal(ctx, p.ID)
	fleettest.Check(b, err)
	fleettest.Check(b, p.Approve(ctx, ""))
	p, err = proposer.Proposal(ctx, p.ID)
	fleettest.Check(b, err)
	run, err := p.PlanRun(ctx)
	fleettest.Check(b, err)
	return run.Request
}

// timedCall times a call that must be ok on every node, once the work of the one before has ended.
func timedCall(b *testing.B, c *client.Client, req client.Request) time.Duration {
	time.Sleep(300 * time.Millisecond)
	start := time.Now()
	summary, err := c.Call(b.Context(), req, client.Observer{})
	took := time.Since(start)
	fleettest.Check(b, err)
	if len(summary.NotOK) > 0 {
		b.Fatalf("%d nodes are not ok, such as %+v", len(summary.NotOK), summary.NotOK[0])
	}
	return took
}
