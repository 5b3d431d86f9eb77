package protocol_test

import (
	"testing"

	"example.org/muster/internal/wire/protocol"
)

func TestOnlyAMajorityDeclaresABrokerLost(t *testing.T) {
	for name, c := range map[string]struct {
		peers protocol.Peers
		lost  bool
	}{
		"two of three":        {protocol.Peers{Servers: []string{"b", "c"}, Members: 3}, true},
		"three of five":       {protocol.Peers{Servers: []string{"b", "c", "d"}, Members: 5}, true},
		"still in touch":      {protocol.Peers{Servers: []string{"a", "b"}, Members: 3}, false},
		"one that is cut off": {protocol.Peers{Servers: []string{"b"}, Members: 3}, false},
		"two of five":         {protocol.Peers{Servers: []string{"b", "c"}, Members: 5}, false},
		"a standalone broker": {protocol.Peers{Servers: []string{"b"}, Members: 1}, false},
		"an empty answer":     {protocol.Peers{}, false},
	} {
		if got := c.peers.HasLost("a"); got != c.lost {
			t.Errorf("%s: lost is %v", name, got)
		}
	}
}
