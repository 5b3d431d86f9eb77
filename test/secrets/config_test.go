package secrets_test

import (
	"crypto/rand"
	"path/filepath"
	"testing"

	"example.org/muster/internal/testkit/fleettest"
)

func TestThePSKMayBeAReference(t *testing.T) {
	f := fleettest.New(t, "--nodes", "1", "--security", "psk")
	store, psk := t.TempDir(), rand.Text()
	f.Append(filepath.Join(store, "psk"), psk)
	profile := []string{
		"plugin.sdb.local.driver = file", "plugin.sdb.local.dir = " + store, "plugin.psk = sdb://local/psk",
	}
	f.Append(f.NodeFile("node1.lab", "server.cfg"), profile...)
	// The two ends agree only if the node has resolved its reference.
	f.Append(f.UserConfig(f.User), "plugin.psk = "+psk)
	f.StartAll()
	f.MCO("ping").Expect(0, "1 replies")

	f.Append(f.UserConfig(f.User), profile...)
	f.MCO("ping").Expect(0, "1 replies")
	f.MCO("config", "show", "plugin.psk").Expect(0, "plugin.psk = sdb://local/psk")
}
