//go:build linux

package bench_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"example.org/muster/internal/testkit/fleettest"
)

// A clusterCost is what one size of fleet costs on three brokers, for each node.
type clusterCost struct {
	call, recovery time.Duration
	memory         float64 // The bytes that the three brokers have gained together.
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
	if small.call == 0 || large.call == 0 {
		b.Fatal("the comparison needs both sizes")
	}
	costRow := func(what, unit string, large, small float64) {
		row(b, fmt.Sprintf("%s, for each of %d nodes", what, nodes), fmt.Sprintf("%.0f %s", large, unit),
			fmt.Sprintf("of %d: %.0f %s", nodes/3, small, unit),
			fmt.Sprintf("%.2fx, at most %gx", large/small, limit), large/small <= limit)
	}
	costRow("a call on three brokers", "µs", float64(large.call)/1e3, float64(small.call)/1e3)
	costRow("the loss of a broker", "µs", float64(large.recovery)/1e3, float64(small.recovery)/1e3)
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

func measureCluster(b *testing.B, nodes int) (cost clusterCost) {
	f := writeLab(b, nodes)
	_, brokers := startCluster(f)
	empty := make([]int64, len(brokers))
	for i, broker := range brokers {
		empty[i] = memoryOf(b, broker, private)
	}
	shards := startNodes(b, f)
	work := fmt.Sprintf("%d nodes, three brokers: ", nodes)
	printMemory := func(when string, brokers []*fleettest.Process) {
		var sizes []string
		for _, broker := range brokers {
			sizes = append(sizes, fmt.Sprintf("%d MB", memoryOf(b, broker, private)/1e6))
		}
		printRow(work+when, strings.Join(sizes, ", "), "", "", "")
	}

	awaitStored(b, f)
	awaitAllOK(b, f)
	busy := coresInUse(b, []int{brokers[0].PID(), brokers[1].PID(), brokers[2].PID()}, shards)
	printRow(work+"cores in use at rest", "", fmt.Sprintf("brokers %.2f, nodes %.2f", busy[0], busy[1]), "", "")
	call := timeCalls(b, f, work)
	printMemory("memory in use", brokers)
	for i, broker := range brokers {
		cost.memory += float64(memoryOf(b, broker, private)-empty[i]) / float64(nodes)
	}

	start := time.Now()
	brokers[0].Kill()
	awaitAllOK(b, f)
	recovery := time.Since(start)
	printRow(work+"all ok after a loss", ms(recovery), "", "", "")
	printMemory("the survivors' memory", brokers[1:])

	cost.call, cost.recovery = call/time.Duration(nodes), recovery/time.Duration(nodes)
	return cost
}

// coresInUse returns how many cores each group of processes keeps busy. It watches for as long as
// two of a node's pings take.
func coresInUse(b *testing.B, groups ...[]int) []float64 {
	const watch = 14 * time.Second
	cores := make([]float64, len(groups))
	add := func(sign float64) {
		for i, pids := range groups {
			for _, pid := range pids {
				cores[i] += sign * float64(cpu(b, pid)) / float64(watch)
			}
		}
	}
	add(-1)
	time.Sleep(watch)
	add(+1)
	return cores
}

// timeCalls returns the median time of three calls to the whole fleet.
func timeCalls(b *testing.B, f *fleettest.Fleet, work string) time.Duration {
	var times, inMCO []time.Duration
	whole := true
	for range 3 {
		cmd, start := ping(f, "--timeout", "120")(), time.Now()
		cmd.Stderr = os.Stderr
		whole = cmd.Run() == nil && whole
		times = append(times, time.Since(start))
		inMCO = append(inMCO, cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime())
	}
	row(b, work+"a call to all", ms(median(times)), "processor time in mco: "+ms(median(inMCO)), "all ok", whole)
	return median(times)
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
		cmd := f.Command("mco", "rpc", "rpcutil", "ping", "--jsonl", "--timeout", "120", "--connection-timeout", "60")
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
