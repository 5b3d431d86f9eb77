//go:build linux

package bench_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"example.org/muster/internal/testkit/fleettest"
)

func BenchmarkVersion(b *testing.B) {
	dir := b.TempDir()
	fleettest.Check(b, os.WriteFile(filepath.Join(dir, "go.mod"), []byte("module empty\n"), 0o600))
	fleettest.Check(b, os.WriteFile(filepath.Join(dir, "main.go"), []byte("package main\n\nfunc main() {}\n"), 0o600))
	empty, mco := build(b, dir), filepath.Join(fleettest.Bin(b), "mco")
	var ours, theirs []time.Duration
	for range 301 {
		ours = append(ours, timed(b, exec.Command(mco, "version")))
		theirs = append(theirs, timed(b, exec.Command(empty)))
	}
	atMost(b, "mco version", median(ours), "empty Go program", median(theirs), 3)
}

// BenchmarkIdle watches a node of a cluster, once it has taken a bundle of tasks and answered a call.
// It has every agent, its built-in facts and its metrics.
func BenchmarkIdle(b *testing.B) {
	f := fleettest.New(b, "--nodes", "1", "--agents", "bundle,task")
	path := f.NodeFile(f.Names[0], "server.cfg")
	limits := regexp.MustCompile(`(?m)^(agents|facts\.builtin) = .*\n`)
	fleettest.Check(b, os.WriteFile(path, []byte(limits.ReplaceAllString(fleettest.Read(b, path), "")), 0o600))
	f.Monitor(path)
	startCluster(f)
	f.StartNode(f.Names[0])
	f.AwaitOnline(f.Names...)
	bundle := b.TempDir()
	for module := range 10 {
		tasks := filepath.Join(bundle, "modules", fmt.Sprint("module", module), "tasks")
		fleettest.Check(b, os.MkdirAll(tasks, 0o755))
		for _, task := range []string{"init", "status", "restart"} {
			f.Append(filepath.Join(tasks, task+".sh"), "#!/bin/sh")
			f.Append(filepath.Join(tasks, task+".json"), `{"parameters": {"name": {"type": "String"}}}`)
		}
	}
	f.MCO("bundle", "push", bundle, "--all").Expect(0)
	f.MCO("task", "list", "--all").Expect(0, "module9::status")
	timed(b, ping(f)())
	const watch = time.Minute
	node := f.Nodes[f.Names[0]]
	before := cpu(b, node.PID())
	time.Sleep(watch)
	share := 100 * float64(cpu(b, node.PID())-before) / float64(watch)
	size := float64(memoryOf(b, node, private)) / 1e6
	withExecutable := fmt.Sprintf("resident: %.1f MB", float64(memoryOf(b, node, resident))/1e6)
	row(b, "an idle mcod, private memory", fmt.Sprintf("%.1f MB", size), withExecutable, "at most 8 MB", size <= 8)
	row(b, "an idle mcod, processor", fmt.Sprintf("%.3f%%", share), "", "at most 0.1%", share <= 0.1)
}

// BenchmarkProcesses needs Debian's mcollective, mcollective-client and activemq.
func BenchmarkProcesses(b *testing.B) {
	const nodes = 100
	f := fleettest.Up(b, "--nodes", fmt.Sprint(nodes))
	flushDisk()
	ours := sample(b, ping(f))
	for _, p := range f.Nodes {
		p.Kill()
	}
	f.Broker.Kill()

	mcollective := exec.Command("python3", "mcollective-fleet", fmt.Sprint(nodes), "sh", "-c", `echo "$CLIENT_CFG"; cat`)
	config, _ := startUntilEOF(b, mcollective)
	list := filepath.Join(b.TempDir(), "nodes")
	for i := range nodes {
		f.Append(list, fmt.Sprintf("node%d.example.com", i))
	}
	for _, c := range []struct {
		name  string
		flags []string
		want  float64
	}{{"MCollective", nil, 30}, {"MCollective, listed", []string{"--nodes", list}, 6}} {
		theirs := sample(b, func() *exec.Cmd {
			return exec.Command("/usr/bin/mco", append([]string{"rpc", "rpcutil", "ping", "--json", "--config", config}, c.flags...)...)
		})
		ratio := float64(theirs) / float64(ours)
		row(b, "100 mcod processes", ms(ours), c.name+": "+ms(theirs), fmt.Sprintf("%.1fx faster, of %gx", ratio, c.want), ratio >= c.want)
	}
}
