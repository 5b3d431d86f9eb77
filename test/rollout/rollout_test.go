//go:build unix

package rollout

import (
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"example.org/muster/internal/testkit/fleettest"
)

func TestSteps(t *testing.T) {
	f := newFleet(t)
	for flags, steps := range map[string][]string{
		"--batch 4":                          {"1234", "56"},
		"--batch 25%":                        {"12", "34", "56"},
		"--canary 1 --batch 3":               {"1", "234", "56"},
		"--batch-by test_rack":               {"246", "135"},
		"--batch-by test_rack --batch 2":     {"24", "6", "13", "5"},
		"--concurrency 1":                    {"1", "2", "3", "4", "5", "6"},
		"-1":                                 {"1"},
		"--limit 40%":                        {"12"},
		"--limit 1%":                         {"1"},
		"--limit 3 --batch 2":                {"12", "3"},
		"--limit 2 -F test_rack=a --batch 1": {"2", "4"},
	} {
		t.Log(flags)
		f.run(flags).Expect(0)
		f.ranInSteps(steps...)
	}
	f.run("--limit 2 --json").Expect(0).ExpectOutcomes(outcomes("ok ok - - - -"))

	picks := map[string]bool{}
	for _, seed := range []string{"1", "2", "3"} {
		f.run("--limit 3 --limit-seed " + seed).Expect(0)
		first := f.started()
		f.run("--limit 3 --limit-seed " + seed).Expect(0)
		if picks[first] = true; len(first) != 3 || f.started() != first {
			t.Errorf("the seed %s picked %s, then %s", seed, first, f.started())
		}
	}
	if len(picks) == 1 {
		t.Errorf("every seed picked %v", picks)
	}
}

func TestAWindowSlidesPastASlowNode(t *testing.T) {
	f := newFleet(t)
	f.touch("hold.1")
	mco := f.start("--concurrency 2")
	fleettest.Eventually(t, "the last node has run", func() bool { return slices.Contains(f.log(), "-6") })
	f.clear("hold.1")
	mco.Wait().Expect(0)
	others := slices.DeleteFunc(f.log(), func(entry string) bool { return entry[1] == '1' })
	if !slices.Equal(others, []string{"+2", "-2", "+3", "-3", "+4", "-4", "+5", "-5", "+6", "-6"}) {
		t.Errorf("the log is %v", f.log())
	}
}

func TestFailuresStopARollout(t *testing.T) {
	f := newFleet(t)
	f.touch("fail.1", "fail.3")
	for _, steps := range []string{"--batch 2", "--concurrency 1", "--batch-by test_rack --batch 1"} {
		f.run(steps).Expect(2, "1 failed", "first failure", "mco jobs retry ", "--max-failures N")
	}
	f.ranInSteps("2", "4", "6", "1")
	f.run("--batch 2 --max-failures 100% --json").Expect(2).ExpectOutcomes(outcomes("failed ok failed ok ok ok"))
	f.run("--canary 1 --json").Expect(2, "canary node1.lab").ExpectOutcomes(outcomes("failed skipped skipped skipped skipped skipped"))
	f.ranInSteps("1")
	f.run("--batch 2 --max-failures 0").Expect(2, "Stopped early", "4 skipped", "node3.lab  node4.lab  node5.lab  node6.lab")
	f.ranInSteps("12")
	f.run("--concurrency 1 --max-failures 25% --json").Expect(2).ExpectOutcomes(outcomes("failed ok failed skipped skipped skipped"))
	f.ranInSteps("1", "2", "3")
	f.clear("fail.1", "fail.3")

	// A node that is down is named first and does not count; one that dies mid-action does.
	f.Nodes[name('1')].Kill()
	f.AwaitOnline(f.Names[1:]...)
	f.touch("hold.3")
	mco := f.start("--batch 1 --max-failures 0 --json")
	f.awaitStarted("23")
	mco.AwaitOutput("1 target down: node1.lab")
	f.Nodes[name('3')].Kill()
	mco.Wait().Expect(2).ExpectOutcomes(outcomes("down ok silent skipped skipped skipped"))
	if started := f.started(); started != "23" {
		t.Errorf("the job started on %s", started)
	}
}

func TestDenialsAndDryRun(t *testing.T) {
	f := newFleet(t)
	if err := os.WriteFile(f.NodeFile(name('2'), "policies", "shell.policy"), []byte("policy default deny\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	f.run("--batch 4 --dry-run").Expect(2, "Batch 2 of 2 (2 nodes)\n    node5.lab  node6.lab\n", "would run on 5 of 6", "denied", "    node2.lab\n")
	f.ranInSteps()
	f.run("--batch 3 --max-failures 0 --json").Expect(2).ExpectOutcomes(outcomes("ok denied ok skipped skipped skipped"))
	f.ranInSteps("13")
}

func TestARolloutOutlastsItsTTL(t *testing.T) {
	f := newFleet(t)
	// A request that was signed at the start would have expired during the pause.
	began := time.Now()
	f.run("--batch 5 --ttl 10 --batch-sleep 11").Expect(0)
	f.ranInSteps("12345", "6")
	if took := time.Since(began); took < 11*time.Second {
		t.Errorf("it ended after %v, without the pause", took)
	}
}

func TestInterrupting(t *testing.T) {
	f := newFleet(t)
	f.touch("hold.3", "hold.4")
	mco := f.start("--batch 2 --json")
	f.awaitStarted("1234")
	mco.Signal(syscall.SIGINT)
	mco.AwaitOutput("Interrupted")
	f.clear("hold.3", "hold.4")
	mco.Wait().Expect(2).ExpectOutcomes(outcomes("ok ok ok ok skipped skipped"))
	f.ranInSteps("12", "34")

	// A second Ctrl-C does not wait, and the action goes on.
	f.touch("hold.2")
	mco = f.start("--batch 1 --json")
	f.awaitStarted("12")
	mco.Signal(syscall.SIGINT)
	mco.AwaitOutput("Interrupted")
	mco.Signal(syscall.SIGINT)
	mco.Wait().Expect(2).ExpectOutcomes(outcomes("ok silent skipped skipped skipped skipped"))
	f.clear("hold.2")
	fleettest.Eventually(t, "the action ends", func() bool { return slices.Contains(f.log(), "-2") })
	f.ranInSteps("1", "2")
}

func TestCron(t *testing.T) {
	f := newFleet(t)
	if r := f.run("--batch 2 --only-errors --lock nightly").Expect(0); r.Stdout+r.Stderr != "" {
		t.Errorf("a run with no errors printed: %v", r)
	}
	f.ranInSteps("12", "34", "56")
	f.touch("fail.4")
	if r := f.run("--only-errors --json").Expect(2); len(r.Entries()) != 1 {
		t.Errorf("want only the failure from %v", r)
	}
	f.run("--only-errors").Expect(2, "node4.lab", "5 ok, 1 failed")
	f.clear("fail.4")

	f.touch("hold.1")
	first := f.start("--lock nightly -I node1.lab")
	f.awaitStarted("1")
	f.run("--lock nightly --only-errors").Expect(4, "cert=operator")
	f.ranInSteps()
	f.clear("hold.1")
	first.Wait().Expect(0)
	f.run("--lock nightly").Expect(0)
	f.ranInSteps("123456")
}
