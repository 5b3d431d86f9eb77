//go:build linux

package bench_test

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
)

// BenchmarkBundle times whole pushes, confirmations included. Every node fetches, validates and
// stores each bundle, because no file is the same in two of them.
func BenchmarkBundle(b *testing.B) {
	const rounds, limit = 3, 5
	f := writeLab(b, 1000, "--agents", "bundle")
	f.StartBroker()
	f.AwaitOnline()
	startNodes(b, f)
	timed(b, ping(f)()) // An operator's first call verifies every node's certificate.
	call := sample(b, ping(f))
	var pushes [rounds]time.Duration
	for round := range rounds {
		dir := writeBundle(b)
		flushDisk()
		pushes[round] = timed(b, f.Command("mco", "bundle", "push", dir, "--all", "--json"))
	}
	status, err := f.Client().BundleStatus(b.Context(), client.Selection{})
	fleettest.Check(b, err)
	for _, n := range status.Nodes {
		if n.Serial != rounds {
			b.Fatalf("%s has bundle %d", n.Identity, n.Serial)
		}
	}
	push := median(pushes[:])
	atMost("a bundle of 1 MB to 1000 lab nodes", push, "a call", call, limit)
	if push > limit*call {
		b.Fail()
	}
}

// writeBundle writes 1 MB: six policies, four files of data, and a random module.
func writeBundle(b *testing.B) string {
	dir, left := b.TempDir(), 1_000_000
	write := func(name, text string) {
		fleettest.Check(b, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		fleettest.Check(b, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
		left -= len(text)
	}
	for _, agent := range []string{"bundle", "rpcutil", "service", "package", "shell", "filemgr"} {
		policy := "policy default deny\nallow\tcert=operator\t*\t*\n"
		for range 10 {
			policy += fmt.Sprintf("allow\tcert=%s\t*\trole=web and environment=staging\n", rand.Text())
		}
		write("policies/"+agent+".policy", policy)
	}
	for file := range 4 {
		var data string
		for key := range 50 {
			data += fmt.Sprintf("setting_%d: %s\n", key, rand.Text())
		}
		write(fmt.Sprintf("data/site%d.yaml", file), data)
	}
	module := make([]byte, left)
	_, _ = rand.Read(module) // It never fails.
	write("modules/tool/tool.bin", string(module))
	return dir
}
