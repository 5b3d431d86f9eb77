//go:build unix

package ops

import (
	"net"
	"net/http"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"example.org/muster/internal/testkit/fleettest"
	"example.org/muster/internal/wire/protocol"
)

func TestMetricsAndHealthFollowTheFleet(t *testing.T) {
	t.Parallel()
	f := monitored(t, "2")
	broker, node := monitorOf(f.Broker), monitorOf(f.Nodes[node1])
	awaitPage(t, broker+"/healthz", 200, "ok")
	awaitPage(t, node+"/healthz", 200, "ok")
	awaitPage(t, broker+"/metrics", 200, `muster_broker_nodes{state="online"} 2`, "muster_broker_store_available 1",
		"muster_broker_cluster_members 1")

	f.MCO("rpc", "rpcutil", "inventory", "-I", node1).Expect(0)
	write(t, f.NodeFile(node1, "policies", "rpcutil.policy"), "policy default deny\n")
	fleettest.Eventually(t, "a call is denied",
		func() bool { return f.MCO("rpc", "rpcutil", "inventory", "-I", node1).Code == 2 })
	awaitPage(t, node+"/metrics", 200, `muster_node_results_total{outcome="denied"} 1`, "muster_node_connected 1")

	if log := f.Nodes["node2.lab"].Stop().Expect(0).Stderr; strings.Contains(log, serving) {
		t.Errorf("a node with no address serves metrics:\n%s", log)
	}
	awaitPage(t, broker+"/metrics", 200, `muster_broker_nodes{state="down"} 1`)
	f.Broker.Stop().Expect(0)
	awaitPage(t, node+"/healthz", 503, "the node is not connected to a broker")
	awaitPage(t, node+"/metrics", 200, "muster_node_connected 0")
	awaitPage(t, node+"/debug/pprof/", 404, "404 page not found")
}

func TestABrokerWithoutItsClusterIsUnhealthy(t *testing.T) {
	t.Parallel()
	f := fleettest.New(t, "--nodes", "1")
	var members []string
	for i := range 3 {
		listener := must(net.Listen("tcp", "127.0.0.1:0"))
		defer listener.Close()
		members = append(members, listener.Addr().String())
		if i == 2 {
			listener.Close() // The broker takes the last port; the others never answer.
		}
	}
	_, port, _ := net.SplitHostPort(members[2])
	f.Append(f.BrokerConfig(), "monitor.listen = 127.0.0.1:0", "loglevel = info",
		"broker.cluster.members = "+strings.Join(members, ","), "broker.cluster.port = "+port)
	url := monitorOf(f.StartBroker())
	awaitPage(t, url+"/metrics", 200, "muster_broker_store_available 0", "muster_broker_cluster_members 3",
		"muster_broker_cluster_reachable 1")
	if status, body := get(url + "/healthz"); status != http.StatusServiceUnavailable ||
		!strings.Contains(body, "majority") {
		t.Errorf("the health is %d %s", status, body)
	}
	f.MCO("doctor").Expect(2, "majority", "start any broker that is down")
}

func TestHistogramsCountWorkAndNameNobody(t *testing.T) {
	t.Parallel()
	f := monitored(t, "1")
	broker, node := monitorOf(f.Broker)+"/metrics", monitorOf(f.Nodes[node1])+"/metrics"
	awaitPage(t, node, 200, `muster_node_action_duration_seconds_count{outcome="ok"} 0`)

	f.MCO("rpc", "rpcutil", "get_fact", "fact=datacenter", "-I", node1).Expect(0)
	f.MCO("rpc", "rpcutil", "get_config_item", "item=nonesuch", "-I", node1).Expect(2)
	f.MCO("token", "create").Expect(0)
	awaitPage(t, node, 200,
		`muster_node_action_duration_seconds_count{outcome="ok"} 1`,
		`muster_node_action_duration_seconds_count{outcome="failed"} 1`,
		"muster_node_request_duration_seconds_count 2")
	awaitPage(t, broker, 200,
		`muster_broker_operation_duration_seconds_count{operation="`+string(protocol.OpTokenCreate)+`"} 1`,
		`muster_broker_store_write_duration_seconds_count{bucket="tokens"} 1`)

	emptySum := regexp.MustCompile(`(?m)^muster_\w+_duration_seconds_sum.* 0$`)
	for url, otherRole := range map[string]string{broker: "muster_node_", node: "muster_broker_"} {
		_, page := get(url)
		for _, word := range []string{node1, f.User, "datacenter", "nonesuch", otherRole} {
			if strings.Contains(page, word) {
				t.Errorf("%s contains %q", url, word)
			}
		}
		if line := emptySum.FindString(page); line != "" {
			t.Errorf("no time was recorded: %s", line)
		}
	}
}

func TestOnlyTheDaemonLinksPrometheus(t *testing.T) {
	t.Parallel()
	for program, want := range map[string]bool{"./cmd/mco": false, "./client": false, "./cmd/mcod": true} {
		list := exec.Command("go", "list", "-deps", program)
		list.Dir = fleettest.Root(t)
		got := strings.Contains(string(must(list.Output())), "github.com/prometheus/")
		if got != want {
			t.Errorf("%s links Prometheus: %v, want %v", program, got, want)
		}
	}
}
