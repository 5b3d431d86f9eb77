//go:build linux

package bench_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"example.org/muster/agents"
	"example.org/muster/internal/config"
	"example.org/muster/internal/testkit/fleettest"
	"example.org/muster/internal/trust"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/security"
)

const fewJobs, manyJobs = 2000, 200_000

// BenchmarkHistory searches few jobs and many, and weighs the brokers' memory at rest with each.
func BenchmarkHistory(b *testing.B) {
	for _, brokers := range []int{1, 3} {
		b.Run(fmt.Sprint(brokers), func(b *testing.B) { benchmarkHistory(b, brokers) })
	}
}

func benchmarkHistory(b *testing.B, size int) {
	f := fleettest.New(b, "--nodes", "1", "--user", "admin", "--user", "alice", "--user", "rare")
	cluster := f.Cluster()
	ready := "the broker is listening"
	if size > 1 {
		cluster.Join()
		ready = "the cluster's store is open"
	}
	var brokers []*fleettest.Process
	for i := range size {
		brokers = append(brokers, cluster.Launch(i))
	}
	for _, broker := range brokers {
		broker.AwaitOutput(ready)
	}
	recorders := map[string]*recorder{}
	for _, user := range []string{"admin", "alice", "rare"} {
		f.Append(f.UserConfig(user), "plugin.nats.pool.1.port = "+cluster.Ports[0])
		recorders[user] = newRecorder(b, f, user)
	}

	searches := []struct {
		name  string
		flags []string
		found [2]int // Among few jobs, and among many.
	}{
		{"a node", []string{"--node", "web0042"}, [2]int{20, 20}},
		{"a rare node", []string{"--node", "rare"}, [2]int{1, 20}},
		{"a caller", []string{"--caller", "alice"}, [2]int{20, 20}},
		{"a rare caller", []string{"--caller", "rare"}, [2]int{1, 20}},
	}
	var times [2][]time.Duration
	var memories [2]int64
	from := 0
	for round, to := range []int{fewJobs, manyJobs} {
		started := time.Now()
		fillHistory(b, recorders, from, to)
		fmt.Printf("%-52s %11s\n", fmt.Sprintf("recording %d jobs on %d brokers", to-from, size), ms(time.Since(started)))
		from = to
		memories[round] = memoryAtRest(b, f, brokers)
		for _, search := range searches {
			args := append([]string{"jobs", "list", "--json"}, search.flags...)
			var found []json.RawMessage
			fleettest.Check(b, json.Unmarshal([]byte(f.MCO(args...).Expect(0).Stdout), &found))
			if len(found) != search.found[round] {
				b.Fatalf("%v found %d jobs, want %d", args, len(found), search.found[round])
			}
			times[round] = append(times[round], searchTime(b, f, args))
		}
	}
	for i, search := range searches {
		work := fmt.Sprintf("%s among %d jobs, %d brokers", search.name, manyJobs, size)
		atMost(b, work, times[1][i], fmt.Sprint("among ", fewJobs), times[0][i], 3)
	}
	measureActivity(b, f, size)
	grown := float64(memories[1]-memories[0]) / 1e6
	row(b, fmt.Sprintf("a broker's growth with %d jobs, %d brokers", manyJobs, size), fmt.Sprintf("%.1f MB", grown),
		fmt.Sprintf("with %d: %.1f MB", fewJobs, float64(memories[0])/1e6), "at most 100 MB", grown <= 100)
}

// measureActivity times the count for the console's chart, until the broker has counted every job.
func measureActivity(b *testing.B, f *fleettest.Fleet, brokers int) {
	c := f.Client()
	var times []time.Duration
	jobs := 0
	for partial := true; partial; {
		start := time.Now()
		activity, err := c.Activity(b.Context(), start.Add(-23*time.Hour), time.Hour, 24)
		fleettest.Check(b, err)
		times, partial, jobs = append(times, time.Since(start)), activity.Partial, 0
		for _, period := range activity.Periods {
			jobs += period.Jobs
		}
	}
	slowest := slices.Max(times)
	row(b, fmt.Sprintf("counting %d jobs by hour, %d brokers", jobs, brokers), ms(slowest),
		fmt.Sprintf("the slowest of %d parts", len(times)), "under 1 s", slowest < time.Second)
	if jobs != manyJobs {
		b.Errorf("the broker counted %d jobs, want %d", jobs, manyJobs)
	}
}

// searchTime is like sample, but drops the notes that mco jobs list prints on stderr.
func searchTime(b *testing.B, f *fleettest.Fleet, args []string) time.Duration {
	times := make([]time.Duration, 15)
	for i := range times {
		start := time.Now()
		fleettest.Check(b, f.Command("mco", args...).Run())
		times[i] = time.Since(start)
	}
	return median(times)
}

// memoryAtRest waits until the brokers are idle, and returns the largest one's private memory.
func memoryAtRest(b *testing.B, f *fleettest.Fleet, brokers []*fleettest.Process) int64 {
	const window = 35 * time.Second // It is longer than the time between a broker's sweeps.
	busyTime := func() (total time.Duration) {
		for _, broker := range brokers {
			total += cpu(b, broker.PID())
		}
		return total
	}
	time.Sleep(4 * window) // A broker keeps a job in memory for up to a minute, and then frees that in steps.
	for deadline := time.Now().Add(10 * time.Minute); ; {
		before := busyTime()
		time.Sleep(window)
		if busyTime()-before < time.Duration(len(brokers))*window/50 {
			break
		}
		if time.Now().After(deadline) {
			b.Fatal("the brokers do not come to rest")
		}
	}
	f.MCO("jobs", "list").Expect(0)
	var sizes []int64
	for _, broker := range brokers {
		sizes = append(sizes, memoryOf(b, broker, private))
	}
	return slices.Max(sizes)
}

// fillHistory records the jobs with some numbers. Each is a different command for 20 of 1,000 nodes.
// One job in 10,000 is the rare caller's, and another is also for the rare node.
func fillHistory(b *testing.B, recorders map[string]*recorder, from, to int) {
	var workers errgroup.Group
	workers.SetLimit(32)
	for n := from; n < to; n++ {
		user := []string{"admin", "alice"}[n%2]
		var targets []string
		for i := range 20 {
			targets = append(targets, fmt.Sprintf("web%04d.example.com", (n*20+i)%1000))
		}
		switch n % 10_000 {
		case 500:
			user = "rare"
		case 1500:
			targets = append(targets, "rare.example.com")
		}
		workers.Go(func() error { return recorders[user].record(n, targets) })
	}
	fleettest.Check(b, workers.Wait())
}

// A recorder opens jobs at a broker as a client does, with signed requests. No node runs them.
type recorder struct {
	b      *testing.B
	name   string
	link   *bus.Link
	signer security.Signer
}

func newRecorder(b *testing.B, f *fleettest.Fleet, user string) *recorder {
	cfg, err := config.Load(config.Options{Role: config.Client, File: f.UserConfig(user)})
	fleettest.Check(b, err)
	endpoints, err := trust.Endpoints(cfg)
	fleettest.Check(b, err)
	r := &recorder{b: b, name: user}
	r.signer, err = trust.Provider(cfg, trust.Options{})
	fleettest.Check(b, err)
	claim := protocol.Claim{Peer: protocol.Peer{Kind: protocol.KindCaller, Name: user}}
	r.link, err = bus.Dial(b.Context(), bus.Options{Endpoints: endpoints, Claim: claim, Timeout: time.Minute})
	fleettest.Check(b, err)
	b.Cleanup(r.link.Close)
	return r
}

func (r *recorder) record(n int, targets []string) error {
	id, options := protocol.JobOptions{}.Seal()
	req, err := protocol.Pack(protocol.Call{
		ID: id, Mode: protocol.ModeRun, Caller: r.signer.Name(), Inbox: r.name, Collective: "mcollective",
		Agent: "shell", Action: "run", Reason: fmt.Sprint("ticket ", n),
		Inputs: agents.Inputs{"command": fmt.Appendf(nil, `"/opt/deploy --build %d"`, n)},
	}, nil)
	if err != nil {
		return err
	}
	now := protocol.At(time.Now())
	req, err = req.Sign(r.b.Context(), r.signer, protocol.Dispatch{Fleet: protocol.FleetDigest(targets), Issued: now})
	if err != nil {
		return err
	}
	down := protocol.JobOutcome{Outcome: protocol.Down, Reason: "not connected", Targets: targets}
	_, err = bus.Ask(r.b.Context(), r.link, protocol.OpJobOpen, protocol.JobOpen{
		Request: req.Encode(), Targets: targets, Options: options,
		Note: protocol.JobNote{Outcomes: []protocol.JobOutcome{down}, Closed: true},
	})
	return err
}
