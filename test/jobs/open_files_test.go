//go:build unix

package jobs_test

import (
	"bufio"
	"fmt"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
)

// startLimitedBroker starts the broker with a limit on its open files.
func startLimitedBroker(t *testing.T, f *fleettest.Fleet, limit int) {
	cmd := f.Command("mcod", "broker", "--config", f.BrokerConfig())
	cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", `ulimit -n "$0" && exec "$@"`, strconv.Itoa(limit)}, cmd.Args...)
	f.Broker = fleettest.Start(t, cmd)
}

func TestConnectionsLeaveOpenFilesForTheStore(t *testing.T) {
	t.Parallel()
	const limit = 600
	f := fleettest.New(t, "--nodes", "1", "--agents", "shell")
	startLimitedBroker(t, f, limit)
	f.StartNode(one)
	f.AwaitOnline(one)
	m, c := f.Mark(), f.Client()

	// A broker greets each connection, also one that it then refuses.
	for i := range limit {
		conn, err := net.Dial("tcp", f.Address())
		fleettest.Check(t, err)
		defer conn.Close()
		fleettest.Check(t, conn.SetReadDeadline(time.Now().Add(20*time.Second)))
		if _, err := bufio.NewReader(conn).ReadString('\n'); err != nil {
			t.Errorf("connection %d: %v", i+1, err)
			break
		}
	}
	f.Broker.AwaitOutput("maximum connections exceeded")

	plan, err := c.Prepare(t.Context(), markRequest(m, one))
	fleettest.Check(t, err)
	summary, err := plan.Run(t.Context(), client.Observer{})
	if err != nil || summary.Counts[client.OK] != 1 {
		t.Errorf("got %+v, %v", summary, err)
	}
	_, err = c.Job(t.Context(), plan.ID)
	fleettest.Check(t, err)
	if log := f.Broker.Stdout() + f.Broker.Stderr(); strings.Contains(log, "too many open files") {
		t.Errorf("the broker ran out of files:\n%s", log)
	}
}

func TestABrokerWithTooManyNodesServesCallersAndRestarts(t *testing.T) {
	t.Parallel()
	const limit, room = 400, 300
	f := fleettest.New(t, "--nodes", "380")
	f.StartBroker()
	f.StartShard("1/1").AwaitOutput("have joined")

	f.Broker.Stop()
	startLimitedBroker(t, f, limit)
	f.Broker.AwaitOutput(fmt.Sprintf("leaves room for only %d connections", room))
	fleettest.Eventually(t, "a caller is served", func() bool { return f.MCO("jobs", "list").Code == 0 })
}
