//go:build upgrade && linux

package upgrade_test

import (
	"path/filepath"
	"testing"
)

func TestABrokerOfTheLastReleaseStoresNoProposal(t *testing.T) {
	f := newFleet(t, 1, "shell")
	f.Bin = f.oldBin
	f.StartBroker()
	f.Bin = f.newBin
	f.startNodes(node1)
	m := f.Mark()
	const message = "proposals cannot be stored here: the broker runs an earlier release"
	f.MCO(m.Call("--all", "--propose", "--reason", "why")...).Expect(1, message)
	f.MCO("approvals", "list").Expect(1, message)
	m.Expect()
}

func TestAPlaybookForNodesOfTheLastReleaseIsNotProposed(t *testing.T) {
	f := newFleet(t, 1, "shell")
	f.Bin = f.newBin
	f.StartBroker()
	f.Bin = f.oldBin
	f.startNodes(node1)
	f.Bin = f.newBin
	book := filepath.Join(f.Dir, "book.yaml")
	f.Append(book, "steps: [{nodes: {all: true}, action: shell.run, inputs: {command: id}}]")
	f.MCO("playbook", "run", book, "--propose", "--reason", "why").Expect(1, "not sent", "upgrade")
}
