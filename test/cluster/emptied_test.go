//go:build unix

package cluster_test

import (
	"crypto/rand"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
	"example.org/muster/internal/wire/protocol"
)

const (
	storeIsOpen = "the cluster's store is open"
	// A broker copies a small file entry by entry from the cluster's log. For a large
	// one, JetStream has replaced the log by a snapshot.
	smallFile, largeFile = 4 << 20, 16 << 20
)

// storeBulk stores a job with a file, which takes a while to copy, and returns the job.
func (c *testCluster) storeBulk(size int64) string {
	source, content := filepath.Join(c.Dir, "bulk"), make([]byte, size)
	_, _ = rand.Read(content)
	fleettest.Check(c.t, os.WriteFile(source, content, 0o600))
	c.MCO("file", "put", source, source+".copy", "-I", one).Expect(0)
	return c.NewestJob()
}

// copied returns the size of the buckets on a broker's own disk.
func (c *testCluster) copied(i int) int64 { return c.accountSize(i, "brokers") }

// logged returns the size of the Raft logs on a broker's own disk.
func (c *testCluster) logged(i int) int64 { return c.accountSize(i, "system") }

func (c *testCluster) accountSize(i int, account string) (size int64) {
	dir := filepath.Join(c.stateDir(i), "broker", "cluster", "jetstream", account)
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error { // Files come and go.
		if err == nil {
			if info, err := entry.Info(); err == nil {
				size += info.Size()
			}
		}
		return nil
	})
	return size
}

func (c *testCluster) expectBulk(job string, bulkSize int64) {
	c.t.Helper()
	for i := range 3 {
		c.via(i, "jobs", "show", job, "--json").Expect(0).ExpectOutcomes(outcomes{one: client.OK})
		if size := c.copied(i); size < bulkSize {
			c.t.Errorf("broker %d has only %d bytes", i, size)
		}
	}
}

// launchManaged starts a broker as systemd does. The function that it returns waits for a
// notification, and returns those that came before it.
func (c *testCluster) launchManaged(i int) (await func(state string) string) {
	dir, err := os.MkdirTemp("", "notify") // A socket's path must be short.
	fleettest.Check(c.t, err)
	c.t.Cleanup(func() { os.RemoveAll(dir) })
	socket, err := net.ListenPacket("unixgram", filepath.Join(dir, "socket"))
	fleettest.Check(c.t, err)
	c.t.Cleanup(func() { socket.Close() })
	cmd := c.Command("mcod", "broker", "--config", c.cluster.Config(i))
	cmd.Env = append(cmd.Env, "NOTIFY_SOCKET="+socket.LocalAddr().String())
	c.brokers[i] = fleettest.Start(c.t, cmd)
	return func(state string) (before string) {
		c.t.Helper()
		fleettest.Check(c.t, socket.SetDeadline(time.Now().Add(fleettest.Patience)))
		for buf := make([]byte, 1024); ; {
			n, _, err := socket.ReadFrom(buf)
			if err != nil {
				c.t.Fatalf("waiting for %s after %q: %v", state, before, err)
			}
			if strings.HasPrefix(string(buf[:n]), state) {
				return before
			}
			before += string(buf[:n]) + "\n"
		}
	}
}

func TestEmptyingEachBrokerInTurn(t *testing.T) {
	c := startTestCluster(t)
	const bulkSize = largeFile
	job := c.storeBulk(bulkSize)
	// An operator may wait for any of three signals.
	for i, await := range []func(i int){
		func(i int) { c.start(i) },
		func(i int) { c.launchManaged(i)("READY=1") },
		func(i int) { c.launch(i); c.monitors[i].Await("/healthz", "200 ok") },
	} {
		c.empty(i)
		await(i)
		if size := c.copied(i); size < bulkSize {
			t.Errorf("broker %d was said to be ready with %d bytes", i, size)
		}
	}
	c.expectBulk(job, bulkSize)
}

func TestEmptiedBrokersDoNotOutvoteTheOneWithData(t *testing.T) {
	c := startTestCluster(t)
	const bulkSize = smallFile
	job := c.storeBulk(bulkSize)
	fleettest.Eventually(t, "the first broker has the file", func() bool { return c.copied(0) >= bulkSize })
	c.brokers[0].Kill()
	c.empty(1, 2)
	c.launch(1, 2)
	c.via(1, "jobs", "list").Expect(1, "store") // It tries for longer than an election takes.
	c.monitors[1].Await("/healthz", "503")

	// The broker with the data is lost again when the others have copied only a part.
	c.launch(0)
	begun := func(i int) bool { return c.logged(i)+c.copied(i) >= protocol.ChunkSize }
	for deadline := time.Now().Add(fleettest.Patience); !begun(1) || !begun(2); {
		if time.Now().After(deadline) {
			t.Fatal("the copying does not begin")
		}
		time.Sleep(time.Millisecond)
	}
	c.brokers[0].Kill()
	t.Logf("the emptied brokers have %d and %d bytes", c.logged(1), c.logged(2))
	c.brokers[2].Kill()
	c.launch(2)
	// If they elect a leader, this write replaces the part of the log that they lack.
	c.Append(filepath.Join(c.Dir, "small"), "small")
	c.via(1, "file", "put", filepath.Join(c.Dir, "small"), filepath.Join(c.Dir, "small.copy"), "-I", one)
	for i := 1; i < 3; i++ {
		if strings.HasPrefix(c.monitors[i].Get("/healthz"), "200") && c.copied(i) < bulkSize {
			t.Errorf("broker %d is healthy with a part of the store", i)
		}
	}

	c.start(0)
	c.brokers[1].AwaitOutput(storeIsOpen)
	c.brokers[2].AwaitOutput(storeIsOpen)
	c.expectBulk(job, bulkSize)
}

func TestReadinessWaitsOnlyForWhatCanCome(t *testing.T) {
	c := newTestCluster(t)
	c.cluster.Join()
	// A new cluster can be started one broker after another.
	first, second := c.launchManaged(0), c.launchManaged(1)
	first("READY=1")
	second("READY=1")
	c.monitors[0].Await("/healthz", "503")
	if before := c.launchManaged(2)("READY=1"); !strings.Contains(before, "EXTEND_TIMEOUT_USEC=") {
		t.Errorf("the start's timeout was not extended: %q", before)
	}
	for _, broker := range c.brokers {
		broker.AwaitOutput(storeIsOpen)
	}

	// An emptied broker that has met one with data is not ready without its copy.
	c.empty(1, 2)
	c.brokers[0].Kill()
	c.launch(0)
	emptied := c.launchManaged(1)
	for range 3 { // The extensions are 10 s apart, unless the reason changes.
		if before := emptied("EXTEND_TIMEOUT_USEC="); strings.Contains(before, "READY=1") {
			t.Fatal("an emptied broker was ready without a copy")
		}
	}
	c.launch(2)
	emptied("READY=1")
	c.monitors[1].Await("/healthz", "200 ok")
}
