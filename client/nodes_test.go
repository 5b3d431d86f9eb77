package client

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.org/muster/filter"
	"example.org/muster/internal/config"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

// A fixedRoster answers every listing with one entry.
type fixedRoster struct {
	transport.Broker
	entry protocol.Entry
}

func (r fixedRoster) Nodes(context.Context, protocol.Query) (protocol.RosterAnswer, error) {
	return protocol.RosterAnswer{Nodes: []protocol.Entry{r.entry}}, nil
}

type rosterTransport struct {
	transport.Transport
	roster fixedRoster
}

func (t rosterTransport) Broker() (transport.Broker, error) { return t.roster, nil }

// A real broker lacks a registration only for moments, so its answer is given here.
func TestListingANodeThatTheRosterCannotMatch(t *testing.T) {
	file := filepath.Join(t.TempDir(), "client.cfg")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	cfg, err := config.Load(config.Options{Role: config.Client, File: file, Getenv: func(string) string { return "" }})
	if err != nil {
		t.Fatal(err)
	}
	const byFact, byFunction = "role=web", "service('nginx').status=running"
	for _, c := range []struct{ filter, instance, want string }{
		{byFact, "", "a, connected: false"},
		{byFact, protocol.NewID(), `cannot tell whether "a" matches`},
		{byFunction, "", "cannot answer a filter with data functions"},
		{byFunction, protocol.NewID(), "cannot answer a filter with data functions"},
	} {
		entry := protocol.Entry{Identity: "a", Instance: c.instance, Undecided: true, Detail: &protocol.Detail{}}
		client := &Client{cfg: cfg, transport: rosterTransport{roster: fixedRoster{entry: entry}}}
		nodes, err := client.Nodes(t.Context(), Selection{Filter: filter.Spec{Select: []string{c.filter}}})
		got := fmt.Sprint(err)
		for _, n := range nodes {
			got = fmt.Sprintf("%s, connected: %v", n.Identity, n.Connected)
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s, instance %q: got %q, want %q", c.filter, c.instance, got, c.want)
		}
	}
}
