//go:build linux

package bench_test

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"example.org/muster/internal/testkit/fleettest"
)

// newContent writes a file that no broker or node has yet, and returns its content.
func newContent(b *testing.B, path string, size int) []byte {
	content := make([]byte, size)
	_, _ = rand.Read(content) // It never fails.
	fleettest.Check(b, os.WriteFile(path, content, 0o644))
	return content
}

// putAndGet returns the median times to put a new file on a fleet's only node, and to get it back.
func putAndGet(b *testing.B, f *fleettest.Fleet, size, rounds int) (put, get time.Duration) {
	dir := b.TempDir()
	local, remote := filepath.Join(dir, "local"), filepath.Join(dir, "remote")
	fetched := filepath.Join(dir, f.Names[0], "remote")
	puts, gets := make([]time.Duration, rounds), make([]time.Duration, rounds)
	for round := range rounds {
		content := newContent(b, local, size)
		flushDisk()
		puts[round] = timed(b, f.Command("mco", "file", "put", local, remote, "--all"))
		gets[round] = timed(b, f.Command("mco", "file", "get", remote, dir, "--all"))
		copied, err := os.ReadFile(fetched)
		fleettest.Check(b, err)
		if !bytes.Equal(copied, content) {
			b.Fatal("the file did not come back as it went")
		}
		for _, path := range []string{local, remote, fetched} {
			fleettest.Check(b, os.Remove(path))
		}
	}
	return median(puts), median(gets)
}

func BenchmarkFilesFarAway(b *testing.B) {
	const size, rounds, roundTrip, limit = 64 << 20, 3, 100 * time.Millisecond, 35
	distant := func(link *fleettest.Link) *fleettest.Link {
		link.Widen()
		link.SetDelay(roundTrip / 2)
		return link
	}
	trips := func(d time.Duration) float64 { return float64(d) / float64(roundTrip) }
	for _, far := range []string{"operator", "node"} {
		b.Run(far, func(b *testing.B) {
			f := fleettest.New(b, "--nodes", "1", "--agents", "filemgr")
			f.StartBroker()
			if far == "node" {
				distant(f.Link(f.NodeFile(f.Names[0], "server.cfg")))
			}
			f.StartNode(f.Names[0])
			f.AwaitOnline(f.Names...)
			if far == "operator" {
				distant(f.LinkedUser("distant"))
				f.User = "distant"
			}
			bare := bareTransferOver(b, f, distant(fleettest.NewLink(b)), size, rounds)
			put, get := putAndGet(b, f, size, rounds)
			report := func(command string, took time.Duration) {
				row(b, fmt.Sprintf("file %s of 64 MiB, the %s 100 ms away", command, far),
					fmt.Sprintf("%.1f trips", trips(took)), fmt.Sprintf("bare TLS: %.1f trips", trips(bare)),
					fmt.Sprintf("at most %d", limit), trips(took) <= limit)
			}
			report("put", put)
			report("get", get)
		})
	}
}

func BenchmarkFilesOnLoopback(b *testing.B) {
	const size, rounds, limit = 500 << 20, 3, 3
	f := fleettest.Up(b, "--nodes", "1", "--agents", "filemgr")
	bare := bareTransfer(b, f, size, rounds)
	put, get := putAndGet(b, f, size, rounds)
	atMost(b, "file put of 500 MiB", put, "bare TLS", bare, limit)
	atMost(b, "file get of 500 MiB", get, "bare TLS", bare, limit)
	for name, p := range map[string]*fleettest.Process{"broker": f.Broker, "node": f.Nodes[f.Names[0]]} {
		fmt.Printf("%-52s %8.1f MB\n", "the "+name+"'s peak memory meanwhile", float64(memoryOf(b, p, "VmHWM"))/1e6)
	}
}
