//go:build unix

package delivery_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
)

// printing returns the arguments of a call whose result has size bytes of output. Its
// timeout is too short for a narrow link to carry them.
func printing(size int) []string {
	command := fmt.Sprintf("command=head -c %d /dev/zero | tr '\\0' x", size)
	return []string{"rpc", "shell", "run", command, "--all", "--json", "--timeout", "15"}
}

func expectWhole(t *testing.T, f *fleettest.Fleet, r fleettest.Result, size int) {
	t.Helper()
	entries := r.Entries()
	for _, identity := range f.Names {
		var data struct{ Stdout string }
		entry := entries[identity]
		if entry.Outcome != client.OK || json.Unmarshal(entry.Data, &data) != nil || len(data.Stdout) != size {
			t.Errorf("%s is %s, with %d of %d bytes: %s", identity, entry.Outcome, len(data.Stdout), size, entry.Message)
		}
	}
}

func awaitDelivery(t *testing.T, link *fleettest.Link, d fleettest.Direction, size int) {
	t.Helper()
	fleettest.Eventually(t, fmt.Sprint(size, " bytes have passed"), func() bool { return link.Delivered(d) > size })
}

func TestANodeOnANarrowLinkUploadsOnceAndAnswersPings(t *testing.T) {
	const size = 2_200_000 // It takes about 20 s.
	f, link := linkedNode(t)
	link.SetRate(125_000)
	link.SetDelay(50 * time.Millisecond)
	call := f.StartMCO(printing(size)...)
	awaitDelivery(t, link, fleettest.Upstream, 100_000)
	f.MCO("ping", "--timeout", "6").Expect(0)
	if sent := link.Delivered(fleettest.Upstream); sent > size {
		t.Errorf("the answer to the ping waited behind the whole result")
	}
	expectWhole(t, f, call.Wait(), size)
	f.Nodes[node1].Stop() // It sends what it still means to send.
	if sent := link.Received(fleettest.Upstream); sent > size+size/10 {
		t.Errorf("the node sent %d bytes for a result of %d", sent, size)
	}
}

func TestANodeThatIsStoppedFinishesItsUpload(t *testing.T) {
	const size = 1_200_000
	f, link := linkedNode(t)
	link.SetRate(250_000)
	call := f.StartMCO(printing(size)...)
	awaitDelivery(t, link, fleettest.Upstream, 100_000)
	f.Nodes[node1].Stop().Expect(0)
	link.Cut() // What is still in the buffers is lost when a host shuts down.
	expectWhole(t, f, call.Wait(), size)
}

func TestAnOperatorOnANarrowLinkGetsEveryResult(t *testing.T) {
	t.Parallel()
	const size = 6_000_000 // Three of these are more than the sockets' buffers hold.
	f := fleettest.Up(t, "--nodes", "3", "--agents", "shell")
	link := f.LinkedUser("remote")
	f.User = "remote"
	link.SetRate(125_000)
	link.SetDelay(50 * time.Millisecond)
	call := f.StartMCO(printing(size)...)
	// The link stays narrow for longer than nats-server allows one write.
	fleettest.Eventually(t, "3 MB have passed", func() bool {
		return link.Delivered(fleettest.Downstream) > 3_000_000 || !call.Running()
	})
	link.SetRate(0)
	link.SetDelay(0)
	expectWhole(t, f, call.Wait(), size)
	if n := link.Connections(); n != 1 {
		t.Errorf("the operator had to connect %d times", n)
	}
}

func TestAnOperatorOnANarrowLinkKeepsALock(t *testing.T) {
	t.Parallel()
	const size = 2_400_000 // It takes longer than a lock's lease.
	f := fleettest.Up(t, "--nodes", "1", "--agents", "shell")
	f.LinkedUser("remote").SetRate(125_000)
	f.User = "remote"
	r := f.MCO(append(printing(size), "--lock", "deploy")...)
	expectWhole(t, f, r, size)
	if strings.Contains(r.Stderr, "lost the lock") {
		t.Error(r.Stderr)
	}
}
