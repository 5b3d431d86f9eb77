//go:build linux

package bench_test

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.org/muster/internal/testkit/fleettest"
)

// A clusterCost is what one size of fleet costs on three brokers, for each node.
type clusterCost struct {
	call, recovery usage
	atRest         time.Duration // The brokers' processor time in a second.
	memory         float64       // The bytes that the three brokers have gained together.
}

// A usage is the time that some work took, and the processor time that was spent meanwhile.
type usage struct{ elapsed, inBrokers, inMCO time.Duration }

func (u usage) forEachOf(nodes int) usage {
	n := time.Duration(nodes)
	return usage{u.elapsed / n, u.inBrokers / n, u.inMCO / n}
}

// beyond leaves out the processor time that the brokers would have spent at rest.
func (u usage) beyond(cores float64) usage {
	u.inBrokers -= time.Duration(cores * float64(u.elapsed))
	return u
}

// BenchmarkCluster compares 30,000 lab nodes on three brokers with a third as many. It needs
// about 20 GB of memory, and more ephemeral ports than Linux has by default.
// MUSTER_CLUSTER_NODES sets another size.
func BenchmarkCluster(b *testing.B) {
	const limit = 1.3
	nodes := fleetSize(b, "MUSTER_CLUSTER_NODES", 30000, 30)
	var small, large clusterCost
	b.Run("small", func(b *testing.B) { small = measureCluster(b, nodes/3) })
	b.Run("large", func(b *testing.B) { large = measureCluster(b, nodes) })
	if small.memory == 0 || large.memory == 0 {
		b.Fatal("the comparison needs both sizes")
	}
	costRow := func(what, unit string, large, small float64) {
		row(b, fmt.Sprintf("%s, for each of %d nodes", what, nodes), fmt.Sprintf("%.0f %s", large, unit),
			fmt.Sprintf("of %d: %.0f %s", nodes/3, small, unit),
			fmt.Sprintf("%.2fx, at most %gx", large/small, limit), large/small <= limit)
	}
	micros := func(d time.Duration) float64 { return float64(d) / 1e3 }
	workRow := func(what string, large, small time.Duration) {
		printRow("  "+what, fmt.Sprintf("%.0f µs", micros(large)), fmt.Sprintf("of %d: %.0f µs", nodes/3, micros(small)),
			fmt.Sprintf("%.2fx", float64(large)/float64(small)), "")
	}
	costRow("a call on three brokers", "µs", micros(large.call.elapsed), micros(small.call.elapsed))
	workRow("the brokers' processor time, beyond that at rest", large.call.inBrokers, small.call.inBrokers)
	workRow("mco's processor time", large.call.inMCO, small.call.inMCO)
	costRow("the loss of a broker", "µs", micros(large.recovery.elapsed), micros(small.recovery.elapsed))
	workRow("the brokers' processor time, beyond that at rest", large.recovery.inBrokers, small.recovery.inBrokers)
	workRow("the brokers' processor time in a second at rest", large.atRest, small.atRest)
	costRow("three brokers' memory", "KB", large.memory/1e3, small.memory/1e3)
}

// fleetSize returns the number in an environment variable, or the usual size if that is not set.
func fleetSize(b *testing.B, variable string, usual, least int) int {
	text := os.Getenv(variable)
	if text == "" {
		return usual
	}
	nodes, err := strconv.Atoi(text)
	if err != nil || nodes < least {
		b.Fatalf("%s is %q, not a number of at least %d", variable, text, least)
	}
	return nodes
}

// startCluster starts three brokers, and gives each node a pool of all three. A third of the
// nodes prefer each broker, and half of those prefer each of the others next. So after a loss,
// each survivor has half of the fleet. The operator prefers the first broker.
func startCluster(f *fleettest.Fleet) (*fleettest.Cluster, []*fleettest.Process) {
	cluster := f.Cluster()
	cluster.Join()
	cluster.Pool(f.UserConfig(f.User), 0, 1)
	for i, node := range f.Names {
		cluster.Pool(f.NodeFile(node, "server.cfg"), i%3, 1+i%2)
	}
	brokers := []*fleettest.Process{cluster.Launch(0), cluster.Launch(1), cluster.Launch(2)}
	for _, broker := range brokers {
		broker.AwaitOutput("the cluster's store is open")
	}
	return cluster, brokers
}

func measureCluster(b *testing.B, nodes int) clusterCost {
	f := writeLab(b, nodes)
	_, brokers := startCluster(f)
	empty := make([]int64, len(brokers))
	for i, broker := range brokers {
		empty[i] = memoryOf(b, broker, private)
	}
	// On a real fleet, the nodes' own chores and work do not take the brokers' processors.
	shards := startNodes(b, f, "--fixed-files")
	lowerPriority(b, shards)
	pids := []int{brokers[0].PID(), brokers[1].PID(), brokers[2].PID()}
	work := fmt.Sprintf("%d nodes, three brokers: ", nodes)
	printMemory := func(when string, brokers []*fleettest.Process) {
		var sizes []string
		for _, broker := range brokers {
			sizes = append(sizes, fmt.Sprintf("%d MB", memoryOf(b, broker, private)/1e6))
		}
		printRow(work+when, strings.Join(sizes, ", "), "", "", "")
	}

	awaitStored(b, f)
	start := time.Now()
	awaitAllOK(b, f)
	printRow(work+"all ok for the first time", ms(time.Since(start)), "", "", "")
	busy := coresInUse(b, pids, shards)
	printRow(work+"cores in use at rest", "", fmt.Sprintf("brokers %.2f, nodes %.2f", busy[0], busy[1]), "", "")
	call := timeCalls(b, f, work, pids)
	printMemory("memory in use", brokers)
	var memory float64
	for i, broker := range brokers {
		memory += float64(memoryOf(b, broker, private) - empty[i])
	}

	before := cpuOfAll(b, pids[1:])
	start = time.Now()
	brokers[0].Kill()
	awaitAllOK(b, f)
	recovery := usage{elapsed: time.Since(start), inBrokers: cpuOfAll(b, pids[1:]) - before}
	printRow(work+"all ok after a loss", ms(recovery.elapsed), "in the survivors: "+ms(recovery.inBrokers), "", "")
	printMemory("the survivors' memory", brokers[1:])

	return clusterCost{
		call: call.beyond(busy[0]).forEachOf(nodes), recovery: recovery.beyond(busy[0]).forEachOf(nodes),
		atRest: time.Duration(busy[0] * float64(time.Second) / float64(nodes)), memory: memory / float64(nodes),
	}
}

// lowerPriority lets the brokers run before some processes. Otherwise the nodes starve the brokers
// until they lose touch with each other.
func lowerPriority(b *testing.B, pids []int) {
	const niceness = 5
	for _, pid := range pids {
		threads, err := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
		fleettest.Check(b, err)
		for _, thread := range threads {
			id, err := strconv.Atoi(thread.Name())
			fleettest.Check(b, err)
			fleettest.Check(b, syscall.Setpriority(syscall.PRIO_PROCESS, id, niceness))
		}
	}
}

func cpuOfAll(b *testing.B, pids []int) (total time.Duration) {
	for _, pid := range pids {
		total += cpu(b, pid)
	}
	return total
}

// coresInUse returns how many cores each group of processes keeps busy. It watches for as long as
// four of a node's pings take.
func coresInUse(b *testing.B, groups ...[]int) []float64 {
	const watch = 28 * time.Second
	cores := make([]float64, len(groups))
	add := func(sign float64) {
		for i, pids := range groups {
			cores[i] += sign * float64(cpuOfAll(b, pids)) / float64(watch)
		}
	}
	add(-1)
	time.Sleep(watch)
	add(+1)
	return cores
}

// patientPing returns a call to all, whose requests can wait for their turn on a small machine.
func patientPing(f *fleettest.Fleet) *exec.Cmd {
	return f.Command("mco", "rpc", "rpcutil", "ping", "--jsonl", "--timeout", "240", "--ttl", "240", "--connection-timeout", "60")
}

// timeCalls returns the usage of the median of three calls to the whole fleet.
func timeCalls(b *testing.B, f *fleettest.Fleet, work string, brokers []int) usage {
	calls, whole := make([]usage, 3), true
	for i := range calls {
		cmd, before, start := patientPing(f), cpuOfAll(b, brokers), time.Now()
		cmd.Stderr = os.Stderr
		whole = cmd.Run() == nil && whole
		inMCO := cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
		calls[i] = usage{time.Since(start), cpuOfAll(b, brokers) - before, inMCO}
	}
	slices.SortFunc(calls, func(a, b usage) int { return cmp.Compare(a.elapsed, b.elapsed) })
	call := calls[1]
	row(b, work+"a call to all", ms(call.elapsed),
		fmt.Sprintf("brokers: %s, mco: %s", ms(call.inBrokers), ms(call.inMCO)), "all ok", whole)
	return call
}

// awaitStored waits until the lab's brokers have all but stopped writing. They store the nodes'
// registrations in the background, which would slow the calls that are timed.
func awaitStored(b *testing.B, f *fleettest.Fleet) {
	const interval, quiet = 3 * time.Second, 50 << 10
	size := func() (total int64) {
		// A file that the store removes during the walk is left out.
		_ = filepath.Walk(filepath.Join(f.Dir, "state0"), func(_ string, info fs.FileInfo, err error) error {
			if err == nil {
				total += info.Size()
			}
			return nil
		})
		return total
	}
	for before := int64(0); ; time.Sleep(interval) {
		now := size()
		if now == 0 {
			b.Fatal("the first broker has no state")
		}
		if now-before < quiet && before > 0 {
			return
		}
		before = now
	}
}

// awaitAllOK calls the whole fleet until every node's outcome is ok.
func awaitAllOK(b *testing.B, f *fleettest.Fleet) {
	const patience = 10 * time.Minute
	for start := time.Now(); ; time.Sleep(500 * time.Millisecond) {
		cmd := patientPing(f)
		var problems strings.Builder
		cmd.Stderr = &problems
		out, err := cmd.Output()
		ok := strings.Count(string(out), `"outcome":"ok"`)
		if err == nil && ok == len(f.Names) {
			return
		}
		if time.Since(start) > patience {
			b.Fatalf("only %d of %d nodes are ok after %v: %v\n%.2000s", ok, len(f.Names), patience, err, &problems)
		}
	}
}
