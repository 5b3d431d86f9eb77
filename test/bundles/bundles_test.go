//go:build unix

// Package bundles_test uses mco bundle as docs/bundles.md describes it, on separate processes.
package bundles_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
)

const node1, node2, node3, node4 = "node1.lab", "node2.lab", "node3.lab", "node4.lab"

type outcomes = map[string]client.Outcome

func TestScripts(t *testing.T) { fleettest.Scripts(t, testscript.Params{}) }

// A team is a lab whose users are alice, who administers it, bob and carol, and a bundle's folder.
// The nodes' own policies let only alice push.
type team struct {
	*fleettest.Fleet
	t      *testing.T
	kind   string // Of the callers' ids.
	bundle string
}

func newTeam(t *testing.T, security, nodes string) *team {
	f := fleettest.New(t, "--security", security, "--nodes", nodes, "--agents", "bundle",
		"--user", "alice", "--user", "bob", "--user", "carol", "--user", "dave")
	m := &team{Fleet: f, t: t, kind: strings.Replace(security, "x509", "cert", 1), bundle: t.TempDir()}
	for _, node := range f.Names {
		fleettest.Check(t, os.WriteFile(f.NodeFile(node, "policies", "bundle.policy"), m.allowing("alice"), 0o600))
	}
	m.write("policies/bundle.policy", m.allowing("alice"))
	m.write("policies/rpcutil.policy", m.allowing("alice"))
	return m
}

func underEachProvider(t *testing.T, test func(t *testing.T, security string)) {
	t.Parallel()
	for _, security := range []string{"x509", "sshkey"} {
		t.Run(security, func(t *testing.T) {
			t.Parallel()
			test(t, security)
		})
	}
}

func (m *team) id(user string) string { return m.kind + "=" + user }

// allowing returns a policy that allows some users everything.
func (m *team) allowing(users ...string) []byte {
	text := "policy default deny\n"
	for _, user := range users {
		text += "allow\t" + m.id(user) + "\t*\t*\n"
	}
	return []byte(text)
}

func (m *team) write(name string, data []byte) {
	m.t.Helper()
	path := filepath.Join(m.bundle, name)
	fleettest.Check(m.t, os.MkdirAll(filepath.Dir(path), 0o755))
	fleettest.Check(m.t, os.WriteFile(path, data, 0o644))
}

func (m *team) as(user string, args ...string) fleettest.Result {
	m.t.Helper()
	return m.MCO(append(args, "--config", m.UserConfig(user))...)
}

func (m *team) push(user string, flags ...string) fleettest.Result {
	m.t.Helper()
	return m.as(user, append([]string{"bundle", "push", m.bundle}, flags...)...)
}

func (m *team) start(nodes ...string) {
	m.t.Helper()
	m.StartBroker()
	for _, node := range nodes {
		m.StartNode(node)
	}
	m.AwaitOnline(nodes...)
}

func (m *team) status() (status client.BundleStatus) {
	m.t.Helper()
	r := m.MCO("bundle", "status", "--json")
	if err := json.Unmarshal([]byte(r.Stdout), &status); err != nil {
		m.t.Fatalf("%v in %v", err, r)
	}
	return status
}

// awaitSerial waits until a number of nodes are in the roster, and all have the bundle with a serial.
func (m *team) awaitSerial(serial uint64, nodes int) {
	m.t.Helper()
	fleettest.Eventually(m.t, "every node has the bundle", func() bool {
		have := 0
		for _, n := range m.status().Nodes {
			if n.Serial == serial && n.Connected {
				have++
			}
		}
		return have == nodes
	})
	m.MCO("bundle", "status").Expect(0, ": 0 behind")
}

// shown returns text, which the manual must show too.
func (m *team) shown(text string) string {
	m.t.Helper()
	if !strings.Contains(fleettest.Read(m.t, "../../docs/bundles.md"), text) {
		m.t.Fatalf("the manual does not show %q", text)
	}
	return text
}
