//go:build linux

package inventory_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
)

// own is the path under which each node sees the files in its own folder.
const own = "/proc/self/cwd/"

func TestDiff(t *testing.T) {
	onOneBrokerAndOnThree(t, "5", func(t *testing.T, f *fleettest.Fleet, start func()) {
		place := func(name string, mode os.FileMode, contents ...string) {
			for i, content := range contents {
				write(t, f.NodeFile(f.Names[i], name), content, mode)
			}
		}
		const usual, odd = "a\nworkers 4\nz\n", "a\nworkers 8\x1b[2J\r\nz\n"
		place("conf", 0o644, odd, usual, usual, "")
		place("same", 0o644, usual, usual, usual, usual, usual)
		place("some", 0o644, usual, usual)
		place("binary", 0o644, usual, usual, "\x00\x01", strings.Repeat("long\n", 100_000))
		place("secret", 0o600, "hunter2\n", "hunter3\n")
		fleettest.Check(t, os.Mkdir(f.NodeFile(node3, "some"), 0o755))
		setPolicy(t, f, node2, "filemgr", "deny\tcert=bob\t*\t*\nallow\t*\t*\t*")
		start()

		r := f.MCO("diff", own+"conf").Expect(5,
			"2 nodes: 14 B, sha256 ", "node[2-3].lab", "--- node2.lab:"+own+"conf", "+++ node1.lab:",
			"    -workers 4\n    +workers 8\\x1b[2J\\r\n", "1 node: no such file\n    node5.lab",
			"3 versions on 4 nodes, missing on 1 node")
		if strings.Contains(r.Stdout, "\x1b") {
			t.Errorf("a node's text reached the terminal: %v", r)
		}
		// Both nodes of the largest group gave a digest, and only one a copy.
		reads := func(node string) int { return strings.Count(fleettest.Read(t, f.NodeFile(node, "audit.log")), "\n") }
		if reads(node2) != 2*reads(node3) || reads(node3) == 0 {
			t.Errorf("the audit logs have %d and %d lines", reads(node2), reads(node3))
		}

		f.MCO("diff", own+"same").Expect(0, "1 version on 5 nodes")
		f.MCO("diff", own+"some").Expect(5, "not a regular file", "missing on 2 nodes, unknown on 1 node")
		f.MCO("diff", own+"nowhere").Expect(2, "missing on 5 nodes")
		f.MCO("diff", own+"binary").Expect(5, "no diff: not text", "no diff: larger than 256 KiB")
		f.MCO("diff", "/proc/sys/kernel/random/uuid").Expect(5, "does not match its digest")
		if r := f.MCO("diff", own+"secret").Expect(5, "--show-private"); strings.Contains(r.Stdout, "hunter") {
			t.Errorf("a private file was shown: %v", r)
		}
		f.MCO("diff", own+"secret", "--show-private").Expect(5, "+hunter3")
		f.MCO("diff", own+"same", "-F", "role=none").Expect(1, "no node matched")
		f.MCO("jobs", "list").Expect(0, "There are no jobs")

		f.Nodes[node5].Stop()
		f.AwaitOnline(node1, node2, node3, node4)
		f.MCO("diff", own+"same", "-I", node5).Expect(3, "down: not connected")
		f.User = "bob"
		found := decode[client.FileComparison](t, f.MCO("diff", own+"same", "--json").Expect(2).Stdout)
		if len(found.Groups) != 1 || !slices.Equal(found.Groups[0].Nodes, []string{node1, node3, node4}) ||
			len(found.NotOK) != 2 || found.NotOK[0].Outcome != client.Denied || found.NotOK[1].Outcome != client.Down {
			t.Errorf("got %+v", found)
		}
	})
}
