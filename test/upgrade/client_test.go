//go:build upgrade && linux

package upgrade_test

import (
	"os"
	"path/filepath"
	"testing"

	"example.org/muster/internal/testkit/fleettest"
)

// mco rewrites its cache when it verifies a certificate that the cache lacks, and
// leaves alone a file that it does not recognise. So the old cache is in use if a
// call to a known node leaves the file alone, and a call to another node extends it.
func TestTheCertificateCacheIsUsed(t *testing.T) {
	f := newFleet(t, 3, "shell")
	cache := filepath.Join(f.Dir, "certificate-cache")
	f.Append(f.UserConfig(f.User), "plugin.x509.cache = "+cache)
	f.StartBroker()
	f.startNodes(f.Names...)
	callAndStat := func(filter ...string) os.FileInfo {
		f.MCO(append([]string{"rpc", "rpcutil", "ping"}, filter...)...).Expect(0)
		info, err := os.Stat(cache)
		fleettest.Check(t, err)
		return info
	}
	written := callAndStat("-I", node1, "-I", node2)

	f.Bin = f.newBin
	afterKnown := callAndStat("-I", node1, "-I", node2)
	if !os.SameFile(written, afterKnown) || !written.ModTime().Equal(afterKnown.ModTime()) {
		t.Error("mco rewrote the cache after a call to nodes that the last release had cached")
	}
	afterUnknown := callAndStat("-I", node3)
	if afterUnknown.Size() <= written.Size() {
		t.Errorf("the cache went from %d to %d bytes after a call to another node", written.Size(), afterUnknown.Size())
	}
}
