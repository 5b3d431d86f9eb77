//go:build linux

package bench_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.org/muster/internal/testkit/fleettest"
)

// BenchmarkFrozen times the move from a frozen broker, after two cases in which nothing may move.
func BenchmarkFrozen(b *testing.B) {
	f := writeLab(b, 999, "--agents", "shell,filemgr")
	cluster, brokers := startCluster(f)
	narrow := f.Link(f.NodeFile(f.Names[0], "server.cfg"), cluster.Ports[:]...)
	f.Env = append(f.Env, fleettest.NodeVariable+"=lab") // The nodes share a process, and so their marks' name.
	startNodes(b, f)
	connections := func() int {
		return strings.Count(fleettest.Read(b, filepath.Join(f.Dir, "lab.log")), " INF connected ")
	}
	expectNoMove := func(work string, run func()) {
		before := connections()
		run()
		moved := connections() - before
		row(b, work, fmt.Sprint(moved, " moved"), "", "none", moved == 0)
	}
	expectNoMove("300 KB each way at 100 kbit/s", func() {
		narrow.SetRate(12_500)
		defer narrow.SetRate(0)
		source, copied := filepath.Join(f.Dir, "source"), filepath.Join(f.Dir, "copy")
		f.Append(source, strings.Repeat("0123456789", 30_000))
		timed(b, f.Command("mco", "file", "put", source, copied, "-I", f.Names[0]))
		timed(b, f.Command("mco", "shell", "run", "cat "+copied, "-I", f.Names[0]))
	})
	expectNoMove("a broker that runs a tenth of the time", func() {
		for range 10 {
			brokers[0].Signal(syscall.SIGSTOP)
			time.Sleep(2700 * time.Millisecond)
			brokers[0].Signal(syscall.SIGCONT)
			time.Sleep(300 * time.Millisecond)
		}
	})

	// A node that has just heard from its broker is the last to notice.
	held := f.Mark()
	waiting := f.StartMCO(held.Hold("-I", f.Names[3])...)
	held.Await("lab")
	call := timed(b, ping(f)())
	brokers[0].Signal(syscall.SIGSTOP)
	defer brokers[0].Kill()
	frozen, before := time.Now(), connections()
	held.Release()
	all := f.StartMCO("rpc", "rpcutil", "ping", "--only-errors")
	report := func(work string, p *fleettest.Process) {
		p.Wait().Expect(0)
		took := time.Since(frozen)
		row(b, work, ms(took), "a call before: "+ms(call), "at most 15 s", took <= 15*time.Second)
	}
	report("mco and its target, both on a frozen broker", waiting)
	report("999 nodes answer, a third on that broker", all)
	moved := connections() - before
	row(b, "the nodes that left a broker", fmt.Sprint(moved, " moved"), "", "its own 333", moved == 333)
}
