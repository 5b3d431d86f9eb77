//go:build unix

package cluster_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.org/muster/internal/testkit/fleettest"
)

func TestProposalsAreSharedAndAnnouncedOnce(t *testing.T) {
	c := newTestCluster(t)
	events, source := filepath.Join(c.Dir, "events"), filepath.Join(c.Dir, "source")
	fleettest.Check(t, os.WriteFile(source, []byte("proposed"), 0o600))
	for i := range 3 {
		c.Append(c.cluster.Config(i), "broker.proposals.hook = tee -a "+events)
	}
	c.cluster.Join()
	c.start(0, 1, 2)
	c.startNodes()
	propose := func(via int, args ...string) string {
		return strings.TrimSpace(c.via(via, append(args, "--propose", "--reason", "why")...).Expect(0).Stdout)
	}
	mark := c.Mark()
	kept := propose(0, mark.Call("--all")...)
	withdrawn := propose(1, "file", "put", source, source+".copy", "--all", "--expires", "3d")
	if left := time.Until(c.storedReservation("proposed").Expires.Time()); left < 72*time.Hour {
		t.Errorf("the proposed file is kept for only %v", left)
	}
	c.via(2, "approvals", "list").Expect(0, kept, withdrawn)
	c.via(2, "approvals", "withdraw", withdrawn[:8]).Expect(0)
	c.via(0, "approvals", "run", withdrawn).Expect(1, "withdrawn")
	fleettest.Eventually(t, "the hook has run", func() bool {
		return strings.Contains(fleettest.Read(t, events), `"withdrawn"`)
	})

	backup := filepath.Join(c.Dir, "proposals.backup")
	c.Run("mcod", "broker", "backup", backup, "--config", c.cluster.Config(1)).Expect(0)
	c.brokers[0].Kill()
	c.awaitOutput(1, kept, "approvals", "list")
	c.AwaitOnline(c.Names...)
	c.via(2, "approvals", "run", kept).Expect(0)
	mark.Expect(c.Names...)

	c.empty(0, 1, 2)
	c.Run("mcod", "broker", "restore", backup, "--config", c.cluster.Config(0)).Expect(0)
	c.start(0, 1, 2)
	c.awaitOutput(1, "withdrawn by", "approvals", "show", withdrawn)
	if got := fleettest.Read(t, events); strings.Count(got, "\n") != 3 {
		t.Errorf("the hook had these events:\n%s", got)
	}
}
