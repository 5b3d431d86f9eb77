//go:build upgrade && linux

package upgrade_test

import (
	"fmt"
	"net/http"
	"testing"

	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
)

// monitorAddress returns where a broker serves /healthz. The port is free because
// the tests have their own network namespace.
func monitorAddress(broker int) string { return fmt.Sprint("127.0.0.1:", 9422+broker) }

func awaitHealthy(t *testing.T, broker int) {
	t.Helper()
	fleettest.Eventually(t, fmt.Sprintf("broker %d is healthy", broker), func() bool {
		response, err := http.Get("http://" + monitorAddress(broker) + "/healthz")
		if err != nil {
			return false
		}
		defer response.Body.Close()
		return response.StatusCode == http.StatusOK
	})
}

// brokerUser names a configuration of the operator that lists only one broker.
func brokerUser(broker int) string { return fmt.Sprint("broker", broker) }

// configureCluster gives the fleet three brokers. Each node prefers another one.
func (f *fleet) configureCluster() *fleettest.Cluster {
	cluster := f.Cluster()
	cluster.Join()
	operator := fleettest.Read(f.t, f.UserConfig(f.User))
	for i, port := range cluster.Ports {
		f.Append(cluster.Config(i), "monitor.listen = "+monitorAddress(i))
		f.Append(f.UserConfig(brokerUser(i)), operator, "plugin.nats.pool.1.port = "+port)
	}
	listBrokers := func(file string, first int) {
		for i := range cluster.Ports {
			f.Append(file,
				fmt.Sprintf("plugin.nats.pool.%d.host = 127.0.0.1", i+1),
				fmt.Sprintf("plugin.nats.pool.%d.port = %s", i+1, cluster.Ports[(first+i)%len(cluster.Ports)]))
		}
	}
	listBrokers(f.UserConfig(f.User), 0)
	listBrokers(f.NodeFile(node1, "server.cfg"), 0)
	listBrokers(f.NodeFile(node2, "server.cfg"), 1)
	listBrokers(f.NodeFile(node3, "server.cfg"), 1)
	listBrokers(f.NodeFile(node4, "server.cfg"), 2)
	return cluster
}

// expectAnswers calls node1 and node4 through each of the brokers, with the mco in bin.
// Each call must run once on both nodes, and the next broker must have its record.
func (f *fleet) expectAnswers(bin string, brokers ...int) {
	f.t.Helper()
	defer func(bin, user string) { f.Bin, f.User = bin, user }(f.Bin, f.User)
	f.Bin = bin
	allOK := outcomes{node1: client.OK, node4: client.OK}
	for i, broker := range brokers {
		f.User = brokerUser(broker)
		f.awaitConnected(true, node1, node4)
		previousJob := f.newestJob()
		runs := f.Mark()
		f.MCO(runs.Call("-I", node1, "-I", node4, "--json")...).Expect(0).ExpectOutcomes(allOK)
		runs.Expect(node1, node4)

		f.User = brokerUser(brokers[(i+1)%len(brokers)])
		fleettest.Eventually(f.t, "the call has a record", func() bool { return f.newestJob() != previousJob })
		f.MCO("jobs", "watch", f.newestJob(), "--json").Expect(0).ExpectOutcomes(allOK)
	}
}

// The order is that of docs/deployment.md: the brokers one at a time, then the
// nodes, then the clients.
func TestAFleetAnswersAtEveryStepOfAnUpgrade(t *testing.T) {
	f := newFleet(t, 4, "shell")
	cluster := f.configureCluster()
	brokers := make([]*fleettest.Process, len(cluster.Ports))
	for i := range brokers {
		brokers[i] = cluster.Launch(i)
	}
	for i := range brokers {
		awaitHealthy(t, i)
	}
	s := f.fillBroker()
	f.Run("mcod", "broker", "backup", f.Dir+"/backup", "--config", cluster.Config(0)).Expect(0)

	for i := range brokers {
		t.Logf("upgrading broker %d", i)
		brokers[i].Stop().Expect(0)
		f.expectAnswers(f.oldBin, (i+1)%3, (i+2)%3)
		f.Bin = f.newBin
		brokers[i] = cluster.Launch(i)
		f.Bin = f.oldBin
		awaitHealthy(t, i)
		f.expectAnswers(f.oldBin, 0, 1, 2)
		f.expectBrokerState(s)
	}

	for _, node := range []string{node1, node4} {
		t.Logf("upgrading %s", node)
		f.stopNode(node)
		f.Bin = f.newBin
		f.startNodes(node)
		f.expectAnswers(f.oldBin, 0, 1, 2)
		f.expectAnswers(f.newBin, 0, 1, 2)
	}

	t.Log("upgrading the client")
	f.Bin = f.newBin
	f.expectBrokerState(s)
	f.expectEnrolmentEnforced(s, brokers...)

	t.Log("starting a node that was down and has missed the upgrade")
	f.Bin = f.oldBin
	f.expectQueuedJobRuns(s)
	f.Bin = f.newBin
	f.MCO("rpc", "rpcutil", "ping", "--online", "--json").
		Expect(0).ExpectOutcomes(outcomes{node1: client.OK, node3: client.OK, node4: client.OK})
}
