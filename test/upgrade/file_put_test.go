//go:build upgrade && linux

package upgrade_test

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"testing"

	"example.org/muster/internal/testkit/fleettest"
)

func TestAPrivateFileNeverArrivesReadableOnANodeOfTheLastRelease(t *testing.T) {
	f := newFleet(t, 1, "filemgr")
	f.Bin = f.newBin
	f.StartBroker()
	f.Bin = f.oldBin
	f.startNodes(node1)
	f.Bin = f.newBin

	from, to := filepath.Join(t.TempDir(), "key"), filepath.Join(t.TempDir(), "key")
	fleettest.Check(t, os.WriteFile(from, []byte("private"), 0o600))
	refused := f.MCO("file", "put", from, to, "--all")
	if _, err := os.Stat(to); err == nil || refused.Code == 0 {
		t.Fatalf("the file was sent: %v", refused)
	}
	refused.Expect(refused.Code, "version 1.0.0", "with --mode")
	f.MCO("file", "put", from, to, "--all", "--mode", "0600").Expect(0, "mode 0600")
}

func TestLargeFilesTravelAtEachStepOfAnUpgrade(t *testing.T) {
	for _, step := range []struct {
		name                       string
		newBroker, newNode, newMCO bool
	}{
		{"the broker", true, false, false},
		{"the broker and the node", true, true, false},
		{"the broker and mco", true, false, true},
		{"the node and mco", false, true, true},
	} {
		t.Run(step.name, func(t *testing.T) {
			f := newFleet(t, 1, "filemgr")
			bin := map[bool]string{false: f.oldBin, true: f.newBin}
			f.Bin = bin[step.newBroker]
			f.StartBroker()
			f.Bin = bin[step.newNode]
			f.startNodes(node1)
			f.Bin = bin[step.newMCO]

			dir, content := t.TempDir(), make([]byte, 5<<20+1)
			local, remote := filepath.Join(dir, "local"), filepath.Join(dir, "remote")
			_, _ = rand.Read(content) // It never fails.
			fleettest.Check(t, os.WriteFile(local, content, 0o644))
			f.MCO("file", "put", local, remote, "-I", node1).Expect(0)
			f.MCO("file", "get", remote, dir, "-I", node1).Expect(0)
			if fleettest.Read(t, filepath.Join(dir, node1, "remote")) != string(content) {
				t.Error("the file did not come back as it went")
			}
		})
	}
}
