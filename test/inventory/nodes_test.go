//go:build linux

package inventory_test

import (
	"encoding/csv"
	"slices"
	"strings"
	"testing"

	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
)

// expectRoles checks each node's state, role and the start of its problem, as "up|web|". The
// exit code must be 2 if any has a problem.
func expectRoles(t *testing.T, r fleettest.Result, want ...string) {
	t.Helper()
	code := 0
	if slices.ContainsFunc(want, func(row string) bool { return !strings.HasSuffix(row, "|") }) {
		code = 2
	}
	rows, err := csv.NewReader(strings.NewReader(r.Expect(code).Stdout)).ReadAll()
	fleettest.Check(t, err)
	matches := func(row []string, want string) bool {
		got := row[1] + "|" + row[3] + "|" + row[4]
		return got == want || !strings.HasSuffix(want, "|") && strings.HasPrefix(got, want)
	}
	if !slices.EqualFunc(rows[1:], want, matches) {
		t.Errorf("want %q: %v", want, r)
	}
}

func TestWhoGetsWhichFacts(t *testing.T) {
	onOneBrokerAndOnThree(t, "5", func(t *testing.T, f *fleettest.Fleet, start func()) {
		setPolicy(t, f, node2, "rpcutil", "")
		setPolicy(t, f, node3, "rpcutil", "allow\t*\tget_facts\t*")
		f.Append(f.NodeFile(node5, "server.cfg"), "collectives = other", "main_collective = other")
		start()
		f.Nodes[node4].Stop()
		fleettest.Eventually(t, "the roster has every node's facts, and one is down", func() bool {
			r := f.MCO("nodes", "--facts", "role")
			return r.Stderr == "" && strings.Contains(r.Stdout, "4 up, 1 down")
		})
		roles := func(flags ...string) fleettest.Result {
			return f.MCO(append([]string{"nodes", "--facts", "role", "--format", "csv"}, flags...)...)
		}

		for _, f.User = range []string{"alice", "carol"} {
			expectRoles(t, roles(), "up|web|", "up|db|", "up|web|", "down|cache|", "up|web|")
			expectRoles(t, roles("--down"), "down|cache|")
			n, err := f.Client().NodeInventory(t.Context(), node4)
			fleettest.Check(t, err)
			family, _ := n.Facts.Lookup("os.family")
			if family.String() != "Debian" || !slices.Contains(n.Classes, "role::cache") ||
				!slices.Contains(n.Agents, "filemgr") || n.Connected || n.Since.IsZero() {
				t.Errorf("%s got %+v", f.User, n)
			}
		}
		if log := fleettest.Read(t, f.NodeFile(node1, "audit.log")); strings.Contains(log, "get_facts") {
			t.Errorf("a node was asked for what the roster has: %s", log)
		}

		f.User = "bob"
		expectRoles(t, roles().Expect(2, "incomplete for node2.lab node4.lab"),
			"up|web|", "up||denied: ", "up|web|",
			"down||not connected, and the roster gives no facts except to administrators and auditors", "up|web|")
		for format, code := range map[string]int{"table": 2, "json": 2, "ansible": 0, "prometheus": 0} {
			roles("--format", format).Expect(code, node4, "incomplete")
		}
		nodes, err := f.Client().Inventory(t.Context(), client.InventoryQuery{Facts: []string{"role"}, Classes: true})
		fleettest.Check(t, err)
		if n := nodes[0]; n.Facts.Len() != 1 || !slices.Contains(n.Classes, "role::web") || n.Problem != "" {
			t.Errorf("a node that allows everything gave %+v", n)
		}
		if n := nodes[1]; n.Facts.Len() != 0 || n.Classes != nil || !strings.HasPrefix(n.Problem, "denied") {
			t.Errorf("a node that allows nothing gave %+v", n)
		}
		if n := nodes[2]; n.Facts.Len() != 1 || n.Classes != nil || !strings.HasPrefix(n.Problem, "no classes: denied") {
			t.Errorf("a node that allows only get_facts gave %+v", n)
		}

		// Without the roster, an administrator too gets only what the nodes allow.
		f.User = "alice"
		list := f.NodeFile(node1, "list")
		f.Append(list, node1, node2)
		expectRoles(t, roles("--dm", "mc", "--dt", "60", "--nodes", list), "up|web|", "up||denied: ")
	})
}

func TestLargeFactsComeInSeveralPages(t *testing.T) {
	t.Parallel()
	f := fleettest.New(t, "--nodes", "5")
	large := strings.Repeat("x", 2<<20)
	for _, node := range f.Names {
		f.Append(f.NodeFile(node, "facts.yaml"), "large: "+node+large)
	}
	f.StartAll()
	nodes, err := f.Client().Inventory(t.Context(), client.InventoryQuery{AllFacts: true})
	fleettest.Check(t, err)
	for i, node := range f.Names {
		if value, _ := nodes[i].Facts.Lookup("large"); value.String() != node+large {
			t.Errorf("%s has %.20q, and the problem %q", node, value, nodes[i].Problem)
		}
	}
}
