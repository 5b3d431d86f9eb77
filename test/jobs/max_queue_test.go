//go:build unix

package jobs_test

import (
	"strings"
	"testing"
	"time"

	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
)

func TestEachNodesOwnLimitsAreReported(t *testing.T) {
	t.Parallel()
	f := fleettest.New(t, "--nodes", "3", "--agents", "shell")
	f.Append(f.NodeFile(two, "server.cfg"), "max_queue = 5s")
	f.Append(f.NodeFile(three, "server.cfg"), "max_queue = 40d", "max_ttl = 2h", "agents = rpcutil")
	f.StartAll()
	f.MCO("ping", "--ttl", "1h").Expect(0, "max_ttl cuts it on 2 of the targets, to as little as 15m")

	// A node that is named, and lacks the agent, has an outcome too.
	f.MCO("shell", "list", "-I", one, "-I", three, "--json").Expect(2, "the agent shell is not active there").
		ExpectOutcomes(outcomes{one: client.OK, three: client.Failed})

	for _, node := range f.Nodes {
		node.Kill()
	}
	f.AwaitOnline()
	f.Broker.Stop() // The limits are stored with the roster.
	f.StartBroker()
	start := time.Now()
	queued := f.MCO("rpc", "rpcutil", "ping", "--queue", "30d", "--json").Expect(2)
	id := f.NewestJob()
	const day = 24 * time.Hour
	for _, r := range []fleettest.Result{queued, f.MCO("jobs", "show", id, "--json").Expect(2)} {
		for node, life := range map[string]time.Duration{one: 7 * day, three: 30 * day} {
			message := r.Entries()[node].Message
			_, text, _ := strings.Cut(message, "until ")
			text, _, _ = strings.Cut(text, " UTC")
			until, err := time.Parse(time.DateTime, text)
			if err != nil || until.Sub(start.Add(life)).Abs() > time.Hour {
				t.Errorf("%s waits for %v, but the message is %q", node, life, message)
			}
		}
	}
	fleettest.Eventually(t, "the record gives up on the node whose max_queue has passed", func() bool {
		return f.MCO("jobs", "show", id, "--json").Entries()[two].Outcome == client.Down
	})
	for _, node := range f.Names {
		f.StartNode(node)
	}
	f.MCO("jobs", "watch", id, "--json").Expect(2).ExpectOutcomes(outcomes{one: client.OK, two: client.Down, three: client.OK})
}
