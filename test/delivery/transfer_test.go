//go:build unix

package delivery_test

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"testing"

	"example.org/muster/internal/testkit/fleettest"
)

func TestACopyGoesOnAfterItsLinkIsCut(t *testing.T) {
	t.Parallel()
	const size = 12 << 20
	f := fleettest.New(t, "--nodes", "1", "--agents", "filemgr")
	f.StartBroker()
	node := f.Link(f.NodeFile(f.Names[0], "server.cfg"))
	f.StartNode(f.Names[0])
	f.AwaitOnline(f.Names...)
	operator := f.LinkedUser("linked")
	f.User = "linked"
	node.SetRate(8 << 20)
	operator.SetRate(8 << 20)

	// interrupt runs mco, and cuts a link when a third of the file has passed it.
	interrupt := func(link *fleettest.Link, d fleettest.Direction, args ...string) {
		t.Helper()
		before := link.Delivered(d)
		mco := f.StartMCO(append(args, "--all")...)
		fleettest.Eventually(t, "the copy is under way", func() bool { return link.Delivered(d)-before > size/3 })
		link.Cut()
		link.Restore()
		mco.Wait().Expect(0)
		if passed := link.Delivered(d) - before; passed > 2*size {
			t.Errorf("%v: %d bytes passed for a file of %d", args, passed, size)
		}
	}
	for _, far := range []struct {
		link     *fleettest.Link
		put, get fleettest.Direction
	}{{operator, fleettest.Upstream, fleettest.Downstream}, {node, fleettest.Downstream, fleettest.Upstream}} {
		dir, content := t.TempDir(), make([]byte, size)
		local, remote := filepath.Join(dir, "local"), filepath.Join(dir, "remote")
		_, _ = rand.Read(content) // It never fails.
		fleettest.Check(t, os.WriteFile(local, content, 0o644))
		interrupt(far.link, far.put, "file", "put", local, remote)
		interrupt(far.link, far.get, "file", "get", remote, dir)
		if fleettest.Read(t, filepath.Join(dir, f.Names[0], "remote")) != string(content) {
			t.Error("the file did not come back as it went")
		}
	}
}
