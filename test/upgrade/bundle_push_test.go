//go:build upgrade && linux

package upgrade_test

import (
	"os"
	"path/filepath"
	"testing"

	"example.org/muster/internal/testkit/fleettest"
)

func TestAPushNamesWhatRunsTheLastRelease(t *testing.T) {
	f := newFleet(t, 2, "bundle")
	dir := t.TempDir()
	fleettest.Check(t, os.Mkdir(filepath.Join(dir, "data"), 0o755))
	f.Append(filepath.Join(dir, "data", "site.yaml"), "k: v")
	f.Bin = f.oldBin
	f.StartBroker()
	f.startNodes(node2)
	f.Bin = f.newBin
	f.MCO("bundle", "push", dir, "--all").Expect(1, "upgrade the brokers")
	f.MCO("bundle", "status").Expect(1, "upgrade the brokers")

	f.Broker.Stop()
	f.StartBroker()
	f.AwaitOnline(node2)
	f.MCO("bundle", "push", dir, "--all").Expect(1, "needs Muster 1.1")
	f.startNodes(node1)
	f.MCO("bundle", "push", dir, "--all").Expect(0, "1 of the matching nodes cannot take a bundle", "Current: bundle 1")
	f.MCO("bundle", "status").Expect(2, "runs version 1.0.0", "2 nodes: 1 behind")
}
