//go:build unix

package cluster_test

import (
	"strings"
	"testing"

	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
)

func TestUnfinishedJobsOutlastTheSizeLimit(t *testing.T) {
	for name, brokers := range map[string][]int{"one broker": {0}, "three brokers": {0, 1, 2}} {
		t.Run(name, func(t *testing.T) {
			c := newTestCluster(t)
			start := c.launch
			if len(brokers) > 1 {
				c.cluster.Join()
				start = c.start
			}
			for _, i := range brokers {
				c.Append(c.cluster.Config(i), "broker.jobs.max_size = 1M")
			}
			start(brokers...)
			c.startNodes()
			c.MCO("rpc", "rpcutil", "ping", "--all").Expect(0)
			ended := c.NewestJob()
			held := c.Mark()
			running := strings.TrimSpace(c.MCO(held.Hold("-I", one, "--detach", "--ttl", "5")...).Expect(0).Stdout)
			held.Await(one)
			c.Nodes[three].Stop()
			c.AwaitOnline(one, two)
			c.MCO(held.Call("-I", three, "--queue", "1h")...).Expect(2, "1 queued")
			queued := c.NewestJob()

			// After a restart, no broker has the running job in memory.
			for _, i := range brokers {
				c.brokers[i].Stop()
			}
			start(brokers...)
			c.AwaitOnline(one, two)
			fill := func() string {
				c.MCO("rpc", "shell", "run", `command=head -c 200000 /dev/zero | tr '\0' x`, "-I", two, "--json").Expect(0)
				return c.NewestJob()
			}
			// These are large, and so go before the older job.
			newer := fill()
			fleettest.Eventually(t, "a newer job is dropped", func() bool {
				fill()
				return strings.Contains(c.MCO("jobs", "show", newer).Stderr, "outputs were dropped")
			})
			c.MCO("jobs", "show", ended).Expect(0, "3 ok")
			c.MCO("jobs", "show", queued, "--json").Expect(2).ExpectOutcomes(outcomes{three: client.Queued})
			c.MCO("jobs", "show", running).Expect(2, "1 running")
		})
	}
}
