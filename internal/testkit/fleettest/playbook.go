package fleettest

import (
	"fmt"
	"path/filepath"
)

// Playbook writes a playbook of equal steps, and returns its path. step holds their keys in YAML's
// flow style, such as "nodes: fleet, action: rpcutil.ping". The set fleet has every node, by a filter.
func (f *Fleet) Playbook(steps int, step string) string {
	f.t.Helper()
	path := filepath.Join(f.t.TempDir(), "book.yaml")
	f.Append(path, "nodes: {fleet: {identities: [/./]}}", "steps:")
	for i := range steps {
		f.Append(path, fmt.Sprintf("  - {name: step%d, %s}", i, step))
	}
	return path
}
