//go:build unix

package rollout

import (
	"strings"
	"syscall"
	"testing"

	"example.org/muster/internal/testkit/fleettest"
)

// retry runs the newest job again, in a new log.
func (f fleet) retry(flags ...string) fleettest.Result {
	f.t.Helper()
	f.clear("log")
	return f.MCO(append([]string{"jobs", "retry", f.NewestJob()}, flags...)...)
}

func TestARetryKeepsTheJobsSteps(t *testing.T) {
	f := newFleet(t)
	f.touch("fail.1", "fail.4")
	f.run("--canary 1 --batch 2").Expect(2, "canary node1.lab")
	f.retry().Expect(2, "Keeping the job's --canary 1 --batch 2 --max-failures 0", "canary node1.lab")
	f.ranInSteps("1")

	// The environment does not loosen the job's steps.
	f.clear("fail.1")
	f.Env = []string{"MCOLLECTIVE_EXTRA_OPTS=--batch 100% --max-failures 100%"}
	f.retry("--json").Expect(2).ExpectOutcomes(outcomes("ok ok ok failed ok skipped"))
	f.ranInSteps("1", "23", "45")
	f.Env = nil

	// Flags replace only their own settings.
	f.retry("--canary", "0", "--batch", "1").Expect(2, "1 skipped")
	f.ranInSteps("4")
	f.retry("--max-failures", "100%").Expect(2, "Keeping the job's --batch 1\n", "1 ok, 1 failed")
	f.ranInSteps("4", "6")
	f.retry("--batch", "0").Expect(2, "1 failed")
}

func TestARetryLeavesOutSilentTargetsOfAChange(t *testing.T) {
	f := newFleet(t)
	f.touch("fail.1")
	f.Nodes[name('2')].Signal(syscall.SIGSTOP)
	f.run("-I node1.lab -I node2.lab --timeout 2 --json").Expect(2).ExpectOutcomes(outcomes("failed silent"))
	both := f.NewestJob()
	f.retry("--json").Expect(2, "left out 1 silent target", "--include-silent").ExpectOutcomes(outcomes("failed"))
	f.MCO("jobs", "retry", both, "--include-silent", "--json").Expect(2).ExpectOutcomes(outcomes("failed silent"))

	f.run("-I node2.lab --timeout 0.2").Expect(3)
	f.retry().Expect(1, "only silent targets", "--include-silent")

	// Repeating a read-only action does no harm.
	f.MCO("rpc", "rpcutil", "ping", "-I", name('2'), "--timeout", "0.2").Expect(3)
	if r := f.retry().Expect(3, "1 silent"); strings.Contains(r.Stderr, "left out") {
		t.Errorf("got %s", r)
	}
}

func TestARetryTakesTheJobsLock(t *testing.T) {
	f := newFleet(t)
	f.touch("fail.1", "hold.2")
	f.run("-I node1.lab --lock deploy").Expect(2)
	failed := f.NewestJob()
	holder := f.start("-I node2.lab --lock deploy")
	f.awaitStarted("2")
	f.MCO("jobs", "retry", failed).Expect(4, "deploy")
	f.clear("hold.2", "fail.1")
	holder.Wait().Expect(0)
	f.MCO("jobs", "retry", failed).Expect(0)
}
