package fleettest

import (
	"fmt"
	"path/filepath"
	"time"
)

// DistantUser is [Fleet.LinkedUser] for a link with the given round trip, on which a new
// connection pays for TCP's handshake.
func (f *Fleet) DistantUser(name string, roundTrip time.Duration, ports ...string) *Link {
	f.t.Helper()
	l := f.LinkedUser(name, ports...)
	l.SetDelay(roundTrip / 2)
	l.DelayHandshakes()
	return l
}

// Playbook writes a playbook whose steps all call one action on every node, and returns its path.
// inputs is a YAML mapping.
func (f *Fleet) Playbook(steps int, action, inputs string) string {
	f.t.Helper()
	path := filepath.Join(f.t.TempDir(), "book.yaml")
	f.Append(path, "nodes: {fleet: {all: true}}", "steps:")
	for i := range steps {
		f.Append(path, fmt.Sprintf("  - {name: step%d, nodes: fleet, action: %s, inputs: %s}", i, action, inputs))
	}
	return path
}
