package client_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func TestTheClientLinksNoNodeAgentOrBrokerCode(t *testing.T) {
	const module = "example.org/muster/"
	// Each entry forbids a package and all below it.
	forbidden := []string{
		module + "internal/node/", module + "internal/agent/", module + "internal/data/factsource/",
		module + "internal/legacy/listener/", module + "internal/legacy/rubyagent/",
		module + "agents/", module + "daemon/", module + "broker/", "github.com/nats-io/nats-server/",
	}
	// These hold no agent. They describe agents and check their files, which validating a bundle needs.
	allowed := []string{
		module + "agents", module + "internal/agent/catalog", module + "internal/agent/ddl",
		module + "internal/agent/external", module + "internal/agent/puppettask",
	}
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	linked := strings.Fields(string(out))
	if !slices.Contains(linked, module+"internal/caller") {
		t.Fatalf("go list did not list the client's imports: %q", linked)
	}
	for _, pkg := range linked {
		for _, prefix := range forbidden {
			if strings.HasPrefix(pkg+"/", prefix) && !slices.Contains(allowed, pkg) {
				t.Errorf("the client links %s", pkg)
			}
		}
	}
}
