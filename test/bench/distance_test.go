//go:build linux

package bench_test

import (
	"fmt"
	"io"
	"math"
	"net"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"example.org/muster/internal/testkit/fleettest"
)

const oneWay = 50 * time.Millisecond

// BenchmarkDistance times whole commands of an operator who is 100 ms from the brokers, in round trips.
func BenchmarkDistance(b *testing.B) {
	flags := []string{"--nodes", "6", "--agents", "filemgr"}
	b.Run("1", func(b *testing.B) {
		f := fleettest.Up(b, flags...)
		distantCommands(b, f, "one broker")
	})
	b.Run("3", func(b *testing.B) {
		f := fleettest.New(b, flags...)
		cluster := f.Cluster()
		cluster.Join()
		for _, broker := range []*fleettest.Process{cluster.Launch(0), cluster.Launch(1), cluster.Launch(2)} {
			broker.AwaitOutput("the cluster's store is open")
		}
		for i, node := range f.Names {
			f.Append(f.NodeFile(node, "server.cfg"), "plugin.nats.pool.1.port = "+cluster.Ports[i%3])
			f.StartNode(node)
		}
		f.Append(f.UserConfig(f.User), "plugin.nats.pool.1.port = "+cluster.Ports[0])
		f.AwaitOnline(f.Names...)
		distantCommands(b, f, "three brokers", cluster.Ports[0])
	})
}

func distantCommands(b *testing.B, f *fleettest.Fleet, brokers string, ports ...string) {
	d := distantOperator{b: b, fleet: f, link: f.LinkedUser("distant", ports...), roundTrip: echoTime(b)}
	d.link.SetDelay(oneWay)
	f.User = "distant"
	file := filepath.Join(b.TempDir(), "touched")
	touch := func(flags ...string) []string {
		return slices.Concat([]string{"rpc", "filemgr", "touch", "file=" + file, "--all"}, flags)
	}
	calls := []struct {
		name string
		args []string
		goal float64
	}{
		{"a read-only call", []string{"rpc", "rpcutil", "ping"}, 6.5},
		{"a changing call", touch(), 7.5},
		{"a changing call with a lock", touch("--lock", "bench"), 7.5},
	}
	for _, c := range calls {
		took := d.measure(c.args...).took
		trips := d.inRoundTrips(took)
		row(b, c.name+", "+brokers, ms(took), d.baseline(), fmt.Sprintf("%.2f, at most %g", trips, c.goal), trips <= c.goal)
	}

	batches := func(count int) []string {
		return touch("--batch", fmt.Sprint(len(f.Names)/count), "--batch-sleep", "0")
	}
	steps := func(nodes string) func(int) []string {
		step := fmt.Sprintf("nodes: %s, action: filemgr.touch, inputs: {file: %q}", nodes, file)
		return func(count int) []string { return []string{"playbook", "run", f.Playbook(count, step)} }
	}
	d.further("a further batch, "+brokers, batches, 2)
	d.further("a further step on a set, "+brokers, steps("fleet"), 3)
	d.further("a further step that selects, "+brokers, steps("{all: true}"), 3)
	d.further("a further step with its own filter, "+brokers, steps("{identities: [/./]}"), 3)

	d.link.DelayHandshakes()
	for _, c := range calls[:2] {
		compare(c.name+" with TCP's handshake, "+brokers, d.measure(c.args...).took, "a round trip", d.roundTrip)
	}
}

// A distantOperator runs mco through a delayed link.
type distantOperator struct {
	b         *testing.B
	fleet     *fleettest.Fleet
	link      *fleettest.Link
	roundTrip time.Duration
}

// A cost is a command's time, and the round trips that the link counted.
type cost struct {
	took    time.Duration
	counted int
}

func (d distantOperator) baseline() string { return "a round trip: " + ms(d.roundTrip) }

func (d distantOperator) inRoundTrips(took time.Duration) float64 {
	return float64(took) / float64(d.roundTrip)
}

// measure returns the medians of three runs.
func (d distantOperator) measure(args ...string) cost {
	times, counts := make([]time.Duration, 3), make([]int, 3)
	for i := range times {
		times[i] = timed(d.b, d.fleet.Command("mco", append(slices.Clip(args), "--json", "-q")...))
		counts[i] = d.link.RoundTrips()
	}
	return cost{median(times), median(counts)}
}

// further prints what each batch or step adds, from the commands with two and with six. The goal is
// met if both the time, which includes the work at both ends, and the link's count are within it.
func (d distantOperator) further(work string, command func(count int) []string, goal float64) {
	const few, many = 2, 6
	short, long := d.measure(command(few)...), d.measure(command(many)...)
	took := (long.took - short.took) / (many - few)
	trips, counted := d.inRoundTrips(took), math.Round(float64(long.counted-short.counted)/(many-few))
	result := fmt.Sprintf("%.2f, counted %g", trips, counted)
	row(d.b, work, ms(took), d.baseline(), fmt.Sprintf("%s, at most %g", result, goal), max(trips, counted) <= goal)
}

// echoTime returns the median time for one byte to return through a delayed link.
func echoTime(b *testing.B) time.Duration {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	fleettest.Check(b, err)
	defer listener.Close()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			defer conn.Close()
			_, _ = io.Copy(conn, conn) // It ends when the other end closes.
		}
	}()
	link := fleettest.NewLink(b)
	link.SetDelay(oneWay)
	conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", link.Forward(listener.Addr().String())))
	fleettest.Check(b, err)
	defer conn.Close()
	times, data := make([]time.Duration, 7), []byte{0}
	for i := range times {
		start := time.Now()
		_, err := conn.Write(data)
		fleettest.Check(b, err)
		_, err = conn.Read(data)
		fleettest.Check(b, err)
		times[i] = time.Since(start)
	}
	return median(times)
}
