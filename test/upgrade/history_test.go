//go:build upgrade && linux

package upgrade_test

import (
	"slices"
	"strings"
	"testing"

	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
)

// oldJobs are the ids of the calls that makeOldJobs made.
type oldJobs struct{ read, failed, echo string }

// makeOldJobs makes calls with the last release's mco.
func (f *fleet) makeOldJobs() oldJobs {
	defer func(bin string) { f.Bin = bin }(f.Bin)
	f.Bin = f.oldBin
	call := func(code int, args ...string) string {
		before := f.MCO("jobs", "list", "--json").Expect(0).Stdout
		f.MCO(args...).Expect(code)
		fleettest.Eventually(f.t, "the call has a record", func() bool {
			now := decode[[]struct{ ID string }](f.t, f.MCO("jobs", "list", "--json").Expect(0))
			return len(now) > 0 && !strings.Contains(before, now[0].ID)
		})
		f.MCO("jobs", "watch", f.newestJob())
		return f.newestJob()
	}
	return oldJobs{
		read:   call(0, "rpc", "rpcutil", "get_fact", "fact=role", "-I", node1, "-I", node2),
		failed: call(2, "rpc", "shell", "run", "command=exit 3", "-I", node2),
		echo:   call(0, "rpc", "shell", "run", "command=echo needle", "-I", node1),
	}
}

// expectFound searches with every flag for jobs that are the newest three.
func (f *fleet) expectFound(j oldJobs) {
	f.t.Helper()
	for flags, want := range map[string][]string{
		"--caller operator --since 1h --until 0s": {j.echo, j.failed, j.read},
		"--node node2 --limit 2":                  {j.failed, j.read},
		"--action get_fact --limit 1":             {j.read},
		"--outcome failed --limit 1":              {j.failed},
		"--search needle --limit 1":               {j.echo},
		"--changing --action rpcutil":             nil,
		"--changing --limit 2":                    {j.echo, j.failed},
		"--until 1h":                              nil,
	} {
		args := append([]string{"jobs", "list", "--json", "--limit", "3"}, strings.Fields(flags)...)
		var got []string
		for _, e := range decode[[]client.HistoryEntry](f.t, f.MCO(args...).Expect(0)) {
			got = append(got, e.ID+e.Unverified)
		}
		if !slices.Equal(got, want) {
			f.t.Errorf("%s found %v, want %v", flags, got, want)
		}
	}
}

func (f *fleet) awaitDropped(id string) {
	f.t.Helper()
	fleettest.Eventually(f.t, "the record is dropped", func() bool {
		return strings.Contains(f.MCO("jobs", "show", id).Stderr, "outputs were dropped")
	})
}

func TestTheLastReleasesJobsEnterTheHistory(t *testing.T) {
	f := newFleet(t, 2, "shell")
	f.StartBroker()
	f.startNodes(node1, node2)
	jobs := f.makeOldJobs()

	t.Log("an old broker lists its jobs, and refuses a search")
	f.Bin = f.newBin
	f.MCO("jobs", "list").Expect(0, jobs.read[:12], "rpcutil get_fact")
	f.MCO("jobs", "list", "--node", node1).Expect(1, "upgrade the brokers")

	t.Log("the jobs are in the history before their records go")
	f.Broker.Stop().Expect(0)
	f.Append(f.BrokerConfig(), "broker.jobs.max_age = 1s")
	f.StartBroker()
	f.expectFound(jobs)
	f.awaitDropped(jobs.echo)
	f.expectFound(jobs)
	f.MCO("jobs", "show", jobs.failed, "--json").Expect(2, "exit 3").ExpectOutcomes(outcomes{node2: client.Failed})
}

func TestTheLimitOnRecordsSparesTheLastReleasesJobs(t *testing.T) {
	f := newFleet(t, 2, "shell")
	f.StartBroker()
	f.startNodes(node1, node2)
	jobs := f.makeOldJobs()

	f.Bin = f.newBin
	f.Broker.Stop().Expect(0)
	// A sweep follows the writing of a small part of the size.
	f.Append(f.BrokerConfig(), "broker.jobs.max_count = 1", "broker.jobs.max_size = 512K")
	f.StartBroker()
	f.MCO("rpc", "shell", "run", "command=echo first", "-I", node1).Expect(0)
	first := f.newestJob()
	f.MCO("rpc", "shell", "run", "command=seq 10000", "-I", node1).Expect(0)
	f.awaitDropped(first)
	f.MCO("jobs", "show", jobs.read).Expect(0)
	f.MCO("jobs", "show", jobs.echo).Expect(0, "needle")
}

func TestTheHistoryOfAClusterThatIsBeingUpgraded(t *testing.T) {
	const firstMonitor = 60 // Other tests have the ports before it.
	f := newFleet(t, 4, "shell")
	cluster := f.configureCluster()
	brokers := make([]*fleettest.Process, len(cluster.Ports))
	for i := range brokers {
		f.Append(cluster.Config(i), "monitor.listen = "+monitorAddress(firstMonitor+i))
		brokers[i] = cluster.Launch(i)
	}
	for i := range brokers {
		awaitHealthy(t, firstMonitor+i)
	}
	f.startNodes(node1, node2)
	before := f.makeOldJobs()

	f.Bin = f.newBin
	brokers[2].Stop().Expect(0)
	cluster.Launch(2)
	awaitHealthy(t, firstMonitor+2)
	f.User = brokerUser(2)
	f.expectFound(before)

	t.Log("the new broker finds the jobs that the old ones go on storing")
	f.User = brokerUser(0)
	f.awaitConnected(true, node1, node2)
	during := f.makeOldJobs()
	f.User = brokerUser(2)
	f.expectFound(during)
	f.MCO("jobs", "list", "--search", "needle").Expect(0, before.echo[:12], during.echo[:12])
}
