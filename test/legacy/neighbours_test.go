//go:build legacy

package legacy

import (
	"path/filepath"
	"strings"
	"testing"

	"example.org/muster/internal/testkit/fleettest"
)

func TestABadPluginDoesNotFailAnotherAgent(t *testing.T) {
	t.Parallel()
	f := fleettest.New(t, "--nodes", "1")
	node, libdir := f.Names[0], t.TempDir()
	plugins := filepath.Join(libdir, "mcollective")
	site := testdata(t, "site/mcollective")
	for _, name := range []string{"agent/stock.rb", "agent/shelf.rb", "agent/shelf.ddl", "data/shelf_data.rb", "data/shelf_data.ddl"} {
		write(t, filepath.Join(plugins, name), read(filepath.Join(site, name)))
	}
	// The action keeps half of this limit, which must be enough on a busy machine.
	ddl := strings.Replace(read(filepath.Join(site, "agent/stock.ddl")), ":timeout => 10", ":timeout => 30", 1)
	write(t, filepath.Join(plugins, "agent/stock.ddl"), ddl)
	write(t, filepath.Join(plugins, "data/a_data.rb"), "at_exit { exit 1 }; sleep")
	f.Append(f.NodeFile(node, "server.cfg"), "libdir = "+libdir)
	f.Append(f.NodeFile(node, "policies", "stock.policy"), "policy default allow")
	f.StartAll()
	fleettest.Eventually(t, "the agents are active", func() bool {
		return strings.Contains(f.MCO("find", "-A", "stock", "-A", "shelf").Stdout, node)
	})
	f.MCO("rpc", "stock", "ask", "-I", node, "--json").Expect(0, `"n":3`)
}
