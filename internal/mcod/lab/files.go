// Package lab runs a broker and a fleet of nodes on one host. [Write] makes its
// files, which are ordinary configurations, and [Start] runs what they describe.
package lab

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// A Spec describes a lab. An empty field takes its value from the existing files in
// Dir, or else from the default.
type Spec struct {
	Dir      string
	Nodes    int
	Fleet    string
	Security string
	Users    []string
	Agents   []string
	// Known names the compiled agents, to catch a mistyped one.
	Known []string
}

// Files are a lab on disk.
type Files struct {
	Dir   string
	Nodes []string
	// User is the user whose configuration MCO_CONFIG points to.
	User string
}

// BrokerConfig returns the path of the broker's configuration.
func (f *Files) BrokerConfig() string { return filepath.Join(f.Dir, "broker.cfg") }

// UserConfig returns the path of a user's configuration.
func (f *Files) UserConfig(name string) string { return filepath.Join(f.Dir, "users", name+".cfg") }

// NodeConfig returns the path of a node's configuration.
func (f *Files) NodeConfig(identity string) string {
	return filepath.Join(f.Dir, "nodes", identity, "server.cfg")
}

// readNodes lists the nodes that have a configuration.
func (f *Files) readNodes() error {
	folders, err := os.ReadDir(filepath.Join(f.Dir, "nodes"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	f.Nodes = nil
	for _, folder := range folders {
		if exists(f.NodeConfig(folder.Name())) {
			f.Nodes = append(f.Nodes, folder.Name())
		}
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
