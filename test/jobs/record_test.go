//go:build unix

package jobs_test

import (
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
)

// awaitRecord waits until a job's record has these outcomes.
func awaitRecord(t *testing.T, f *fleettest.Fleet, id string, want outcomes) {
	t.Helper()
	fleettest.Eventually(t, "the record has the outcomes", func() bool {
		entries := f.MCO("jobs", "show", id, "--json").Entries()
		for node, outcome := range want {
			if entries[node].Outcome != outcome {
				return false
			}
		}
		return true
	})
}

func TestKilledRolloutSkipsWhatItHadNotSent(t *testing.T) {
	f := up(t, "3")
	m := f.Mark()
	call := f.StartMCO(m.Hold("--all", "--batch", "1", "--batch-sleep", "0")...)
	m.Await(one)
	call.Kill()
	id := f.NewestJob()
	awaitRecord(t, f, id, outcomes{one: client.Running, two: client.Skipped, three: client.Skipped})
	m.Release()
	f.MCO("jobs", "watch", id, "--json").Expect(2, "not sent").
		ExpectOutcomes(outcomes{one: client.OK, two: client.Skipped, three: client.Skipped})
	m.Expect(one)
}

func TestStalledRolloutDoesNotSendToSkippedTargets(t *testing.T) {
	f := up(t, "2")
	m := f.Mark()
	call := f.StartMCO(m.Hold("--all", "--batch", "1", "--batch-sleep", "0", "--json")...)
	m.Await(one)
	call.Signal(syscall.SIGSTOP)
	m.Release()
	id := f.NewestJob()
	want := outcomes{one: client.OK, two: client.Skipped}
	f.MCO("jobs", "watch", id, "--json").Expect(2).ExpectOutcomes(want)
	call.Signal(syscall.SIGCONT)
	call.Wait().Expect(2, "out of contact").ExpectOutcomes(want)
	f.MCO("jobs", "show", id, "--json").Expect(2).ExpectOutcomes(want)
	m.Expect(one)
}

func TestOutcomeIsKeptWhenItsOutputDoesNotFit(t *testing.T) {
	t.Parallel()
	f := fleettest.New(t, "--nodes", "1", "--agents", "shell")
	f.Append(f.BrokerConfig(), "broker.jobs.max_size = 16M")
	f.StartAll()
	const large = "command=head -c 11000000 /dev/zero | tr '\\0' x"
	for code, want := range map[int]client.Outcome{0: client.OK, 2: client.Failed} {
		command := large
		if want == client.Failed {
			command += "; false"
		}
		id := detach(f, []string{"rpc", "shell", "run", command, "--all"})
		got := f.MCO("jobs", "watch", id, "--json").Expect(code).Entries()[one]
		if got.Outcome != want || !got.DataDropped {
			t.Errorf("the record has %s (%s), want %s without its data", got.Outcome, got.Message, want)
		}
	}
}

// A node sends the reply to a read-only call once, and the broker stores it a moment later.
func TestReplyThatTheBrokerLostIsRecorded(t *testing.T) {
	f := up(t, "1")
	req := client.Request{Agent: "rpcutil", Action: "ping"}
	summary, err := f.Client().Call(t.Context(), req, client.Observer{
		Batch: func(client.Batch) {
			fleettest.Eventually(t, "the job is stored", func() bool { return strings.Contains(f.MCO("jobs", "list").Stdout, "ping") })
		},
		Result: func(client.Result) {
			f.Broker.Kill()
			f.StartBroker()
		},
	})
	fleettest.Check(t, err)
	f.MCO("jobs", "show", summary.ID, "--json").Expect(0).ExpectOutcomes(outcomes{one: client.OK})
}

func TestResultsThatCameBeforeTheRecordAreInIt(t *testing.T) {
	f := up(t, "1")
	m := f.Mark()
	plan, err := f.Client().Prepare(t.Context(), markRequest(m, one))
	fleettest.Check(t, err)
	f.Broker.Signal(syscall.SIGSTOP)
	summary, err := plan.Run(t.Context(), beforeSending(func() {
		// The question that opens the record dies with the broker.
		f.Broker.Kill()
		f.StartBroker()
		f.AwaitOnline(one)
	}))
	fleettest.Check(t, err)
	if summary.ExitCode() != 0 {
		t.Fatalf("%+v", summary)
	}
	f.MCO("jobs", "show", summary.ID, "--json").Expect(0).ExpectOutcomes(outcomes{one: client.OK})
}

func TestRecordThatWasStoredLateAndNeverConfirmedIsHidden(t *testing.T) {
	f := up(t, "1")
	direct := f.User
	link := f.LinkedUser("linked")
	f.User = "linked"
	plan, err := f.Client().Prepare(t.Context(), markRequest(f.Mark(), one))
	fleettest.Check(t, err)
	f.User = direct
	link.Stall(fleettest.BothWays)
	summary, err := plan.Run(t.Context(), beforeSending(func() {
		link.Restore() // The client has given up on the answer.
		fleettest.Eventually(t, "the job has a record", func() bool { return f.MCO("jobs", "show", plan.ID).Code != 1 })
		f.MCO("jobs", "show", plan.ID).Expect(2, "1 running")
		link.Cut()
	}))
	if err != nil || summary.ExitCode() == 0 {
		t.Fatalf("%+v, %v", summary, err)
	}
	fleettest.Eventually(t, "the job has no record", func() bool { return f.MCO("jobs", "show", plan.ID).Code == 1 })
	f.MCO("jobs", "list").Expect(0, "There are no jobs")
}

func TestClientWarnsThatTheRecordMayExistIfItsOpeningGetsNoAnswer(t *testing.T) {
	f := up(t, "1")
	link := f.LinkedUser("linked")
	var warnings []string
	c, err := client.Connect(t.Context(), client.Options{
		ConfigFile: f.UserConfig("linked"), Warn: func(text string) { warnings = append(warnings, text) },
	})
	fleettest.Check(t, err)
	defer c.Close()
	plan, err := c.Prepare(t.Context(), markRequest(f.Mark(), one))
	fleettest.Check(t, err)
	link.Stall(fleettest.Downstream)
	_, err = plan.Run(t.Context(), beforeSending(link.Cut))
	fleettest.Check(t, err)
	if len(warnings) != 1 || !strings.Contains(warnings[0], "no job record, or its record may be incomplete") {
		t.Errorf("the warnings are %q", warnings)
	}
}

func TestRecordIsConfirmedBeforeAChangingCallIsSent(t *testing.T) {
	f := up(t, "1")
	direct := f.User
	link := f.LinkedUser("linked")
	f.User = "linked"
	req := markRequest(f.Mark(), one)
	req.Timeout = time.Second
	plan, err := f.Client().Prepare(t.Context(), req)
	fleettest.Check(t, err)
	f.User = direct
	link.SetDelay(200 * time.Millisecond)
	// The broker hears no more from the client, as if that were killed while it sends.
	_, err = plan.Run(t.Context(), beforeSending(link.Cut))
	fleettest.Check(t, err)
	var shown fleettest.Result
	fleettest.Eventually(t, "the job has ended", func() bool {
		shown = f.MCO("jobs", "show", plan.ID)
		return shown.Code != 2
	})
	shown.Expect(3, "1 silent")
	f.MCO("jobs", "list").Expect(0, "shell")
}

func TestLateReplyReplacesSilent(t *testing.T) {
	f := up(t, "1")
	m := f.Mark()
	f.Nodes[one].Signal(syscall.SIGSTOP)
	f.MCO(m.Call("--all", "--timeout", "1", "--json")...).Expect(3).ExpectOutcomes(outcomes{one: client.Silent})
	id := f.NewestJob()
	f.MCO("jobs", "show", id, "--json").Expect(3).ExpectOutcomes(outcomes{one: client.Silent})
	f.Nodes[one].Signal(syscall.SIGCONT)
	awaitRecord(t, f, id, outcomes{one: client.OK})
}

// Each batch has a dispatch of its own, which the record does not hold.
func TestRefusalOfAnUnverifiedBatchIsRecorded(t *testing.T) {
	t.Parallel()
	f := fleettest.New(t, "--nodes", "2", "--agents", "shell")
	otherCA := filepath.Join(fleettest.New(t, "--nodes", "1").Dir, "credentials", "caller-ca.pem")
	f.Append(f.NodeFile(two, "server.cfg"), "plugin.x509.caller_ca = "+otherCA)
	f.StartAll()
	call := f.MCO(f.Mark().Call("--all", "--batch", "1", "--batch-sleep", "0", "--json")...).Expect(2)
	want := outcomes{one: client.OK, two: client.Denied}
	call.ExpectOutcomes(want)
	f.MCO("jobs", "show", f.NewestJob(), "--json").Expect(2).ExpectOutcomes(want)
}

func TestQueuedRequestBehindAnotherIsRunning(t *testing.T) {
	f := up(t, "2")
	f.Nodes[one].Kill()
	f.Nodes[two].Kill()
	f.AwaitOnline()
	first, second := f.Mark(), f.Mark()
	f.MCO(first.Hold("-I", one, "--queue", "1h")...).Expect(2, "1 queued")
	f.MCO(second.Hold("--all", "--queue", "1h", "--timeout", "1")...).Expect(2, "2 queued")
	id := f.NewestJob()
	f.StartNode(one)
	first.Await(one)
	f.StartNode(two)
	// The second node was given the request later, and has nothing to wait behind.
	awaitRecord(t, f, id, outcomes{one: client.Running, two: client.Silent})
}
