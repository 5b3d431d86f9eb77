//go:build upgrade && linux

package upgrade_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
)

const node1, node2, node3, node4 = "node1.lab", "node2.lab", "node3.lab", "node4.lab"

type outcomes = map[string]client.Outcome

// A fleet is a lab that the last release wrote. It starts the last release's
// programs until a test sets Bin to newBin. The tests use only commands, so that
// the version of the client is the one that they choose.
type fleet struct {
	*fleettest.Fleet
	t              *testing.T
	oldBin, newBin string
}

func newFleet(t *testing.T, nodes int, agents string) *fleet {
	t.Parallel()
	f := &fleet{t: t, oldBin: lastReleaseBin(t), newBin: fleettest.Bin(t)}
	f.Fleet = fleettest.NewWithBin(t, f.oldBin, "--nodes", fmt.Sprint(nodes), "--agents", agents)
	f.MCO("version").Expect(0, lastRelease[:12])
	return f
}

// startNodes starts the nodes, and waits until they are connected.
func (f *fleet) startNodes(identities ...string) {
	f.t.Helper()
	for _, identity := range identities {
		f.StartNode(identity)
	}
	f.awaitConnected(true, identities...)
}

// stopNode stops a node, and waits until the broker has noticed.
func (f *fleet) stopNode(identity string) {
	f.t.Helper()
	f.Nodes[identity].Stop().Expect(0)
	f.awaitConnected(false, identity)
}

// awaitConnected waits until the nodes are all connected, or all down.
func (f *fleet) awaitConnected(connected bool, identities ...string) {
	f.t.Helper()
	state := "--down"
	if connected {
		state = "--online"
	}
	fleettest.Eventually(f.t, fmt.Sprintf("mco nodes list %s has %v", state, identities), func() bool {
		listed := f.MCO("nodes", "list", state, "--json").Stdout
		return !slices.ContainsFunc(identities, func(identity string) bool {
			return !strings.Contains(listed, `"`+identity+`"`)
		})
	})
}

// detach starts a call as a detached job, and returns the job's id.
func (f *fleet) detach(args ...string) string {
	f.t.Helper()
	return strings.TrimSpace(f.MCO(append(args, "--detach")...).Expect(0).Stdout)
}

// newestJob returns the id of the last job that was started.
func (f *fleet) newestJob() string {
	f.t.Helper()
	jobs := decode[[]struct{ ID string }](f.t, f.MCO("jobs", "list", "--limit", "1", "--json").Expect(0))
	if len(jobs) != 1 {
		f.t.Fatalf("mco jobs list gave %v, want one job", jobs)
	}
	return jobs[0].ID
}

// join enrols a new node, whose files go in a folder named for it.
func (f *fleet) join(token, identity string) fleettest.Result {
	f.t.Helper()
	return f.Run("mcod", "join", token, "--identity", identity, "--dir", filepath.Join(f.Dir, "nodes", identity))
}

// decode reads the output of a command that was given --json.
func decode[T any](t *testing.T, r fleettest.Result) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(r.Stdout), &value); err != nil {
		t.Fatalf("%v in %v", err, r)
	}
	return value
}
