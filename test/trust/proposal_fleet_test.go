package trust_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.org/muster/agents"
	"example.org/muster/internal/config"
	"example.org/muster/internal/pki"
	"example.org/muster/internal/testkit/fleettest"
	"example.org/muster/internal/testkit/pkitest"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/security"
)

const node1, node2 = "node1.lab", "node2.lab"

// A governedFleet has two nodes, on which a shell command needs the approval of one member of sre.
// That group holds everyone but dave, and the user twin has the key of alice, who proposes.
type governedFleet struct {
	*fleettest.Fleet
	t      *testing.T
	scheme string
	mark   *fleettest.Mark
}

// forEachScheme runs a test in parallel under the providers that can have approvals. The fleet is
// not yet started.
func forEachScheme(t *testing.T, test func(*testing.T, *governedFleet)) {
	t.Parallel()
	for _, scheme := range []string{"x509", "sshkey"} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			test(t, newGovernedFleet(t, scheme))
		})
	}
}

func newGovernedFleet(t *testing.T, scheme string) *governedFleet {
	flags := []string{"--nodes", "2", "--agents", "shell", "--security", scheme}
	for _, user := range []string{"alice", "bob", "carol", "dave", "twin"} {
		flags = append(flags, "--user", user)
	}
	g := &governedFleet{Fleet: fleettest.New(t, flags...), t: t, scheme: scheme}
	g.mark = g.Mark()
	switch scheme {
	case "x509":
		g.copyCredential("alice.key", "twin.key")
		g.certify("twin", time.Hour)
	case "sshkey":
		g.copyCredential("alice.ssh", "twin.ssh")
		g.copyCredential("alice.ssh.pub", "twin.ssh.pub")
		pkitest.Write(t, g.credential("revoked"), "")
	}
	for _, node := range g.Names {
		g.setGroup(node, g.id("alice"), g.id("bob"), g.id("carol"), g.id("twin"))
		pkitest.Write(t, g.NodeFile(node, "policies", "shell.policy"), "allow with 1 of sre\t*\trun\t*\n")
		if scheme == "sshkey" {
			g.Append(g.NodeFile(node, "server.cfg"), "plugin.sshkey.server.revoked_keys = "+g.credential("revoked"))
		}
	}
	return g
}

func (g *governedFleet) setGroup(node string, members ...string) {
	pkitest.Write(g.t, g.NodeFile(node, "policies", "groups"), "sre "+strings.Join(members, " ")+"\n")
}

func (g *governedFleet) credential(name string) string {
	return filepath.Join(g.Dir, "credentials", "callers", name)
}

func (g *governedFleet) copyCredential(from, to string) {
	pkitest.Write(g.t, g.credential(to), fleettest.Read(g.t, g.credential(from)))
}

// certify gives a user's key a new certificate, as the holder of the caller CA can, and returns its end.
func (g *governedFleet) certify(user string, lifetime time.Duration) time.Time {
	base := filepath.Join(g.Dir, "credentials", "caller-ca")
	ca := pkitest.Must(pki.LoadAuthority(base+".pem", base+".key"))
	key := pkitest.Must(pki.ReadKey(g.credential(user + ".key")))
	cert := pkitest.Must(ca.Issue(pki.Request{Role: pki.Caller, Name: user, Key: key.Public(), Lifetime: lifetime}))
	pkitest.Write(g.t, g.credential(user+".pem"), pki.EncodeCertificates(cert))
	return cert.NotAfter
}

// revoke revokes a user's key, and returns once the running nodes refuse it.
func (g *governedFleet) revoke(user string, running ...string) {
	if g.scheme == "sshkey" {
		g.Append(g.credential("revoked"), fleettest.Read(g.t, g.credential(user+".ssh.pub")))
		return
	}
	g.MCO("cert", "revoke", "cert="+user).Expect(0, "Revoked")
	for _, node := range running {
		g.Nodes[node].AwaitOutput("a new revocation list is in force")
	}
}

// replaceKey revokes a user's key, and gives the user a new one. Nodes may learn of that a moment later.
func (g *governedFleet) replaceKey(user string) {
	g.revoke(user)
	if g.scheme == "sshkey" {
		g.copyCredential("twin.ssh", user+".ssh")
		both := fleettest.Read(g.t, g.credential("twin.ssh.pub")) + fleettest.Read(g.t, g.credential(user+".ssh.pub"))
		pkitest.Write(g.t, g.credential(user+".ssh.pub"), both)
		return
	}
	dir := filepath.Join(g.Dir, "new-"+user)
	g.MCO("cert", "request", user, "--dir", dir).Expect(0)
	issued := g.MCO("cert", "issue", user, filepath.Join(dir, user+".csr"), "--out", dir).Expect(0)
	for _, file := range []string{user + ".key", user + ".pem"} {
		pkitest.Write(g.t, g.credential(file), fleettest.Read(g.t, filepath.Join(dir, file)))
	}
	issued.Expect(0, "key="+g.key(user))
}

func (g *governedFleet) signer(user string) security.Provider {
	return provider(load(config.Client, g.UserConfig(user)))
}

func (g *governedFleet) id(user string) string { return g.signer(user).Name() }

func (g *governedFleet) key(user string) string {
	return g.signer(user).(security.KeyHolder).Fingerprints()[0]
}

func (g *governedFleet) as(user string, args ...string) fleettest.Result {
	return g.MCO(append(args, "--config", g.UserConfig(user))...)
}

// tell sends a signed proposal or decision to the broker, as a user.
func (g *governedFleet) tell(user string, op protocol.Op[[]byte, protocol.None], envelope []byte) {
	g.t.Helper()
	link := dial(g.t, load(config.Client, g.UserConfig(user)), claim(protocol.KindCaller, user))
	defer link.Close()
	_, err := bus.Ask(g.t.Context(), link, op, envelope)
	fleettest.Check(g.t, err)
}

func (g *governedFleet) injector(node string) *injector {
	return newInjector(g.t, load(config.Client, g.UserConfig("alice")), load(config.Node, g.NodeFile(node, "server.cfg")))
}

// markCall returns the proposed call that leaves the fleet's mark.
func (g *governedFleet) markCall(nodes ...string) protocol.ProposedCall {
	command := strings.TrimPrefix(g.mark.Call()[3], "command=")
	return protocol.ProposedCall{
		Agent: "shell", Action: "run", Inputs: agents.Inputs{"command": agents.Text(command)}, Nodes: nodes,
	}
}

// sign makes a proposal that lasts an hour, and does not store it.
func (g *governedFleet) sign(user string, created time.Time, calls ...protocol.ProposedCall) *protocol.Proposal {
	head := protocol.ProposalHead{
		Collective: "mcollective", Reason: "ticket 7",
		Created: protocol.At(created), Expires: protocol.At(created.Add(time.Hour)),
	}
	return pkitest.Must(protocol.SignProposal(g.t.Context(), g.signer(user), head, protocol.ProposalBody{Calls: calls}))
}

// propose stores a proposal of alice's.
func (g *governedFleet) propose(calls ...protocol.ProposedCall) *protocol.Proposal {
	p := g.sign("alice", time.Now(), calls...)
	g.tell("alice", protocol.OpPropose, p.Encode())
	return p
}

func (g *governedFleet) decide(user string, p *protocol.Proposal, verdict protocol.Verdict) *protocol.SignedDecision {
	d := protocol.Decision{Proposal: p.Digest, Verdict: verdict, At: protocol.At(time.Now())}
	return pkitest.Must(protocol.SignDecision(g.t.Context(), g.signer(user), d))
}

// An attempt is what a caller is about to sign and send in order to run a proposed call.
type attempt struct {
	protocol.Call
	caller    security.Provider
	sensitive agents.Inputs
	salt      string
	proofs    protocol.ProposalProofs
}

// attempt returns alice's honest attempt at a proposal's call, with the approvals of some users.
func (g *governedFleet) attempt(p *protocol.Proposal, index int, approvers ...string) *attempt {
	var approvals []*protocol.SignedDecision
	for _, user := range approvers {
		approvals = append(approvals, g.decide(user, p, protocol.Approve))
	}
	a := pkitest.Must(p.Approved(index, approvals))
	return &attempt{caller: g.signer("alice"), proofs: protocol.NewProposalProofs(a.Nodes), Call: protocol.Call{
		Mode: protocol.ModeRun, Collective: p.Collective, Inbox: "alice", Agent: a.Agent, Action: a.Action,
		Inputs: a.Inputs, Secrets: a.Secrets, Reason: a.Reason, Proposal: &a.Ref,
	}}
}

// request signs the attempt as a new call to an injector's node.
func (a *attempt) request(c *injector) protocol.Request {
	call, now := a.Call, time.Now()
	call.ID, call.Scheme, call.Caller = protocol.NewID(), a.caller.Scheme(), a.caller.Name()
	req := pkitest.Must(protocol.PackSalted(call, a.sensitive, a.salt))
	req.ProposalProof = a.proofs.For(c.target.Identity)
	return pkitest.Must(req.Sign(c.t.Context(), a.caller, protocol.Dispatch{
		Targets: protocol.NewTree([]protocol.Target{c.target}).Root(),
		Issued:  protocol.At(now), Expires: protocol.At(now.Add(time.Minute)),
	}))
}

// An approvalLine holds what an audit line says of a proposal.
type approvalLine struct {
	Event, Proposal string
	CallReason      string `json:"call_reason"`
	Approvers       []string
	Keys            []string `json:"approver_keys"`
	Uncounted       []string `json:"uncounted_approvals"`
}

// lastLine returns the last audit line of an event.
func (c *injector) lastLine(event string) (last approvalLine) {
	for text := range bytes.Lines(pkitest.Must(os.ReadFile(c.audit))) {
		var line approvalLine
		fleettest.Check(c.t, json.Unmarshal(text, &line))
		if line.Event == event {
			last = line
		}
	}
	return last
}
