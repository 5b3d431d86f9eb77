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

const bundleSize = 1_000_000

// BenchmarkBundle times whole pushes, confirmations included. In the first row every node fetches,
// validates and stores each bundle, because no file is the same in two of them. In the last, each
// push changes one line.
func BenchmarkBundle(b *testing.B) {
	const rounds, limit = 3, 5
	f := writeLab(b, 1000, "--agents", "bundle")
	f.StartBroker()
	f.AwaitOnline()
	startNodes(b, f)
	timed(b, ping(f)()) // An operator's first call verifies every node's certificate.
	call := sample(b, ping(f))
	var dir string
	push := func() time.Duration {
		flushDisk()
		return timed(b, f.Command("mco", "bundle", "push", dir, "--all", "--json"))
	}
	var fresh, edited [rounds]time.Duration
	for round := range rounds {
		dir = writeBundle(b)
		fresh[round] = push()
	}
	for round := range rounds {
		f.Append(filepath.Join(dir, "policies", "service.policy"), fmt.Sprintf("allow\tcert=%s\tstatus\t*", rand.Text()))
		edited[round] = push()
	}
	status, err := f.Client().BundleStatus(b.Context(), client.Selection{})
	fleettest.Check(b, err)
	for _, n := range status.Nodes {
		if n.Serial != 2*rounds {
			b.Fatalf("%s has bundle %d", n.Identity, n.Serial)
		}
	}
	bare := bareTransfer(b, f, bundleSize, rounds)
	whole, edit := median(fresh[:]), median(edited[:])
	atMost(b, "a bundle of 1 MB to 1000 lab nodes", whole, "a call", call, limit)
	compare("bare TLS, a hash and a synced write of 1 MB, to 1000", bare, "a call", call)
	compare("the bundle, beside that", whole, "a bare transfer", bare)
	atMost(b, "one edit in a bundle of 1 MB to 1000 lab nodes", edit, "a call", call, limit)
}

// writeBundle writes 1 MB: six policies, four files of data, and a random module.
func writeBundle(b *testing.B) string {
	dir, left := b.TempDir(), bundleSize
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
