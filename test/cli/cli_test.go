// Package cli_test runs mco's core commands as users do.
package cli_test

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"example.org/muster/internal/testkit/conformance"
	"example.org/muster/internal/testkit/fleettest"
)

func TestScripts(t *testing.T) { fleettest.Scripts(t, testscript.Params{}) }

func TestFilterConformance(t *testing.T) {
	dir := conformance.Dir(t)
	f := fleettest.Up(t, "--fleet", filepath.Join(dir, "fleet"))
	for i, c := range conformance.Cases[struct {
		Args, Match []string
		Error       bool
	}](t, "filters.jsonl") {
		r := f.MCO(append([]string{"find"}, c.Args...)...)
		code := 0
		if len(c.Match) == 0 {
			code = 1
		}
		refused := r.Code != 0 && !strings.Contains(r.Stderr, "no connected node matched")
		if r.Code != code || refused != c.Error || !slices.Equal(strings.Fields(r.Stdout), c.Match) {
			t.Errorf("line %d: want %q, refusal %v; got %s", i+1, c.Match, c.Error, r)
		}
	}
}

func TestMCOLinksNoServerOrAgent(t *testing.T) {
	heavy := func(program string) []string {
		cmd := exec.Command("go", "list", "-deps", "./cmd/"+program)
		cmd.Dir = fleettest.Root(t)
		out, err := cmd.Output()
		if err != nil {
			t.Fatal(err)
		}
		return slices.DeleteFunc(strings.Fields(string(out)), func(path string) bool {
			return !strings.Contains(path, "/nats-server/") && !strings.HasPrefix(path, "example.org/muster/agents/")
		})
	}
	if linked := heavy("mco"); len(linked) > 0 {
		t.Errorf("mco must start quickly, but links %q", linked)
	}
	if !slices.Contains(heavy("mcod"), "github.com/nats-io/nats-server/v2/server") {
		t.Error("this test would not see nats-server")
	}
}

func TestDownNodesInTheRoster(t *testing.T) {
	f := fleettest.Up(t, "--nodes", "2", "--user", "admin", "--user", "guest")
	f.Nodes["node2.lab"].Kill()
	f.AwaitOnline("node1.lab")
	f.MCO("nodes").Expect(0, "node2.lab  down", "2 nodes: 1 up, 1 down")
	f.MCO("nodes", "list", "--down").Expect(0, "node2.lab", "1 node: 0 up, 1 down")
	f.MCO("ping").Expect(2, "1 replies", "down", "node2.lab")
	f.MCO("ping", "--online").Expect(0)
	f.MCO("facts", "kernel").Expect(2, "found 1 times", "node2.lab")
	f.MCO("inventory", "node2.lab").Expect(3, "down")
	if r := f.MCO("find").Expect(0); r.Stdout != "node1.lab\n" {
		t.Errorf("got %s", r)
	}

	f.MCO("nodes", "forget", "node2.lab", "--config", f.UserConfig("guest")).Expect(1, "administrator")
	f.MCO("nodes", "forget", "node1.lab", "node2.lab", "node9.lab").
		Expect(2, "Forgot node2.lab", "node1.lab is connected", "node9.lab is not in the roster")
	f.MCO("ping").Expect(0)
	f.MCO("nodes", "--down", "--json").Expect(0, "[]")
}
