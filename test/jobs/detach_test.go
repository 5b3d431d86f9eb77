//go:build unix

package jobs_test

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
)

// markRequest returns the request that leaves a mark on some nodes.
func markRequest(m *fleettest.Mark, nodes ...string) client.Request {
	command := strings.TrimPrefix(m.Call()[3], "command=")
	return client.Request{
		Selection: client.Selection{Nodes: nodes}, Agent: "shell", Action: "run",
		Inputs: agents.Inputs{"command": agents.Text(command)},
	}
}

// beforeSending returns an observer that calls do between the opening of a call's record and
// the sending of its request.
func beforeSending(do func()) client.Observer {
	return client.Observer{Batch: func(client.Batch) { do() }}
}

// awaitDelivery waits until the broker has delivered the jobs so far to a node. No job
// waits for a later round of deliveries than a newer one, so it is enough to see that one end there.
func awaitDelivery(f *fleettest.Fleet, node string) {
	f.MCO("jobs", "watch", detach(f, []string{"rpc", "rpcutil", "ping", "-I", node})).Expect(0)
}

func TestDetachedCallReachesEveryNodeThoughTheBrokerIsKilled(t *testing.T) {
	t.Parallel()
	const nodes = 300
	f := fleettest.New(t, "--nodes", strconv.Itoa(nodes))
	f.Append(f.UserConfig(f.User), "connection_timeout = 60") // The whole fleet reconnects before mco.
	f.StartBroker()
	f.StartShard("1/1")
	f.AwaitOnline(f.Names...)

	id := detach(f, []string{"rpc", "rpcutil", "ping", "--all", "--ttl", "300"})
	f.Broker.Kill()
	f.StartBroker()
	if ok := len(f.MCO("jobs", "watch", id, "--json").Expect(0).Entries()); ok != nodes {
		t.Errorf("%d nodes are ok", ok)
	}
	for _, node := range f.Names {
		if runs := strings.Count(fleettest.Read(t, f.NodeFile(node, "audit.log")), `"event":"result"`); runs != 1 {
			t.Fatalf("%s ran it %d times", node, runs)
		}
	}
}

func TestDetachedCallReachesNodesThatReconnectOrRestart(t *testing.T) {
	t.Parallel()
	f := fleettest.New(t, "--nodes", "3", "--agents", "shell")
	link := f.Link(f.NodeFile(one, "server.cfg"))
	f.Append(f.NodeFile(two, "server.cfg"), "max_queue = 0") // It does not apply to a detached call.
	f.StartAll()
	link.Stall(fleettest.Downstream)
	f.Nodes[two].Signal(syscall.SIGSTOP)
	first, second := f.Mark(), f.Mark()
	id := detach(f, first.Hold("--all"))
	detach(f, second.Call("--all"))
	second.Await(three) // The requests to the other two nodes are on their way too.

	f.Broker.Kill()
	link.Cut()
	f.Nodes[two].Kill()
	f.StartBroker()
	link.Restore()
	f.StartNode(two)
	first.Await(one, two, three)
	second.Await(one, two, three) // It does not wait for the first to end.

	// A node that restarts after it has started the action does not start it again.
	f.Nodes[two].Kill()
	f.StartNode(two)
	first.Release()
	f.MCO("jobs", "watch", id, "--json").Expect(0).
		ExpectOutcomes(outcomes{one: client.OK, two: client.OK, three: client.OK})
	awaitDelivery(f, two)
	first.Expect(one, two, three)
}

// cloneConfig returns the configuration of a daemon that has a copy of a node's identity and state.
func cloneConfig(t *testing.T, f *fleettest.Fleet, node string) string {
	config := f.NodeFile(node, "clone.cfg")
	state := f.NodeFile(node, "clone")
	fleettest.Check(t, os.CopyFS(state, os.DirFS(f.NodeFile(node, "state"))))
	f.Append(config, fleettest.Read(t, f.NodeFile(node, "server.cfg")), "statedir = "+state)
	return config
}

func TestDetachedCallGoesToTheSelectedNodeAndNotToANewerClone(t *testing.T) {
	f := up(t, "1")
	config := cloneConfig(t, f, one)
	m := f.Mark()
	req := markRequest(m, one)
	req.Detach = true
	summary, err := f.Client().Call(t.Context(), req, beforeSending(func() {
		fleettest.Start(t, f.Command("mcod", "--config", config))
		f.Broker.AwaitOutput("several live nodes have one identity")
	}))
	fleettest.Check(t, err)
	f.MCO("jobs", "watch", summary.ID).Expect(0)
	m.Expect(one)
}

func TestDetachedCallWaitsForTheSelectedNodeThoughACloneIsConnected(t *testing.T) {
	f := up(t, "1")
	config := cloneConfig(t, f, one)
	m := f.Mark()
	req := markRequest(m, one)
	req.Detach = true
	summary, err := f.Client().Call(t.Context(), req, replacedByClone(t, f, config))
	fleettest.Check(t, err)
	awaitDelivery(f, one)
	f.StartNode(one)
	f.MCO("jobs", "watch", summary.ID).Expect(0)
	m.Expect(one)
}

func TestDetachedCallIsNotGivenAgainToANodeThatLostItsJournal(t *testing.T) {
	f := up(t, "1")
	m := f.Mark()
	detach(f, m.Hold("--all"))
	m.Await(one)
	f.Nodes[one].Kill()
	f.AwaitOnline()
	fleettest.Check(t, os.RemoveAll(f.NodeFile(one, "state", "requests")))

	f.StartNode(one)
	f.AwaitOnline(one)
	awaitDelivery(f, one)
	const started = `"event":"request"`
	if runs := strings.Count(fleettest.Read(t, f.NodeFile(one, "audit.log")), started); runs != 2 {
		t.Errorf("the node started %d requests, want the call and one ping", runs)
	}
}

func TestDetachedCallIsNotGivenToAClone(t *testing.T) {
	f := up(t, "1")
	config := cloneConfig(t, f, one)
	m := f.Mark()
	id := detach(f, m.Hold("--all"))
	m.Await(one)
	f.Nodes[one].Kill()
	f.AwaitOnline()

	fleettest.Start(t, f.Command("mcod", "--config", config))
	f.AwaitOnline(one)
	awaitDelivery(f, one)
	m.Expect(one)
	f.MCO("jobs", "show", id, "--json").Expect(2).ExpectOutcomes(outcomes{one: client.Running})
}

func TestDetachedTargetThatNeverGetsTheRequestIsDown(t *testing.T) {
	f := up(t, "2")
	m := f.Mark()
	req := markRequest(m, one, two)
	req.Detach, req.TTL = true, 5*time.Second
	summary, err := f.Client().Call(t.Context(), req, beforeSending(func() {
		f.Nodes[two].Kill()
		f.AwaitOnline(one)
	}))
	fleettest.Check(t, err)
	f.MCO("jobs", "watch", summary.ID, "--json").Expect(2, "before the request expired").
		ExpectOutcomes(outcomes{one: client.OK, two: client.Down})
	f.StartNode(two)
	f.AwaitOnline(one, two)
	awaitDelivery(f, two)
	m.Expect(one)
}

func TestDetachedCallThatExpiresDoesNotSayThatAConnectedNodeWasAway(t *testing.T) {
	f := up(t, "1")
	config := cloneConfig(t, f, one)
	req := markRequest(f.Mark(), one)
	req.Detach, req.TTL = true, 5*time.Second
	summary, err := f.Client().Call(t.Context(), req, replacedByClone(t, f, config))
	fleettest.Check(t, err)
	f.MCO("jobs", "watch", summary.ID, "--json").Expect(3, "no broker could give it to the selected daemon").
		ExpectOutcomes(outcomes{one: client.Down})
}

// The client cannot tell a lost request from a lost answer, so it says the same of both.
func TestDetachedCallThatIsNotConfirmedIsSilent(t *testing.T) {
	for name, lost := range map[string]fleettest.Direction{"request": fleettest.Upstream, "answer": fleettest.Downstream} {
		t.Run(name, func(t *testing.T) {
			f := up(t, "1")
			direct := f.User
			link := f.LinkedUser("linked")
			f.User = "linked"
			c := f.Client()
			f.User = direct
			m := f.Mark()
			req := markRequest(m, one)
			req.Detach = true

			done := make(chan client.Summary, 1)
			stalled := make(chan int, 1)
			go func() {
				summary, err := c.Call(context.Background(), req, beforeSending(func() {
					link.Stall(lost)
					stalled <- link.Received(fleettest.Upstream)
				}))
				if err != nil {
					t.Errorf("the error %q says that nothing was sent", err)
				}
				done <- summary
			}()
			before := <-stalled
			fleettest.Eventually(t, "the request has left the client",
				func() bool { return link.Received(fleettest.Upstream) > before+500 })
			want := client.Skipped
			if lost == fleettest.Downstream {
				m.Await(one)
				want = client.OK
			}
			link.Cut()
			summary := <-done
			if summary.ExitCode() != 3 || summary.Counts[client.Silent] != 1 {
				t.Errorf("exit code %d, with %+v", summary.ExitCode(), summary)
			}
			f.MCO("jobs", "watch", summary.ID, "--json").ExpectOutcomes(outcomes{one: want})
		})
	}
}

func TestPendingTargetsAreRunning(t *testing.T) {
	f := up(t, "2")
	m := f.Mark()
	running := outcomes{one: client.Running, two: client.Running}
	call := f.MCO(m.Hold("--all", "--detach", "--json")...).Expect(0).ExpectOutcomes(running)
	id := f.NewestJob()
	call.Expect(0, fmt.Sprintf(`"job":%q`, id))
	f.MCO("jobs", "show", id, "--json").Expect(2).ExpectOutcomes(running)
	f.MCO("jobs", "list", "--json").Expect(0, `"running":2`)
}

// replacedByClone kills the only node just before a call is sent, and starts a clone from config.
func replacedByClone(t *testing.T, f *fleettest.Fleet, config string) client.Observer {
	return beforeSending(func() {
		f.Nodes[one].Kill()
		f.AwaitOnline()
		fleettest.Start(t, f.Command("mcod", "--config", config))
		f.AwaitOnline(one)
	})
}
