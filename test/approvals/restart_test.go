//go:build unix

package approvals_test

import (
	"testing"

	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
)

func TestAReadOnlyCallStaysSpentAfterACrash(t *testing.T) {
	m := newTeam(t, "x509")
	const policy = "policy default deny\nallow with 1 of sre\tdevelopers\tstatus\t*\n"
	m.write(m.NodeFile(web2, "policies/filemgr.policy"), policy)
	m.StartAll()
	id := m.approved("rpc", "filemgr", "status", "file="+m.Dir, "-I", web2)
	alice := m.clientOf("alice")
	p, err := alice.Proposal(t.Context(), id)
	fleettest.Check(t, err)
	// A run that is planned before the first one does not leave the node out, so the node must refuse it.
	again, err := p.PlanRun(t.Context())
	fleettest.Check(t, err)
	m.MCO("approvals", "run", id, "--json").Expect(0).ExpectOutcomes(outcomes{web2: client.OK})
	first := m.NewestJob()

	m.Nodes[web2].Kill()
	m.AwaitOnline(dev1, web1)
	m.startWeb2()
	var got client.Result
	_, err = alice.Call(t.Context(), again.Request, client.Observer{Result: func(r client.Result) { got = r }})
	if err != nil || got.Outcome != client.Denied || !got.Spent {
		t.Errorf("the second run gave %+v, %v", got, err)
	}
	m.MCO("jobs", "show", first).Expect(0, "1 ok")
}
