//go:build unix

// Package rollout tests rollouts and running from cron, with the broker and each
// node in a process of its own. A shared log shows what ran where, and when.
package rollout

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
)

// job logs "+N" and "-N" at its start and end on node N. It lasts while the file
// hold.N exists, and fails if fail.N does.
const job = `cd "$HOME/../.."; n=${HOME##*node}; n=${n%.lab}
echo "+$n" >>log
while [ -e "hold.$n" ]; do sleep 0.02; done
echo "-$n" >>log
test ! -e "fail.$n"`

// A fleet has the nodes 1 to 6. The odd ones are in rack b, and the even in rack a.
type fleet struct {
	*fleettest.Fleet
	t *testing.T
}

func name(n rune) string { return "node" + string(n) + ".lab" }

func newFleet(t *testing.T) fleet {
	t.Parallel()
	f := fleet{fleettest.New(t, "--nodes", "6", "--agents", "shell"), t}
	f.StartBroker()
	for i, identity := range f.Names {
		f.Append(f.NodeFile(identity, "facts.yaml"), "test_rack: "+[]string{"b", "a"}[i%2])
		f.Env = []string{"HOME=" + f.NodeFile(identity)}
		f.StartNode(identity)
	}
	f.Env = nil
	f.AwaitOnline(f.Names...)
	return f
}

// start runs the job with the given flags, in a new log.
func (f fleet) start(flags string) *fleettest.Process {
	f.t.Helper()
	f.clear("log")
	return f.StartMCO(append([]string{"rpc", "shell", "run", "command=" + job, "--all", "--batch-sleep", "0"}, strings.Fields(flags)...)...)
}

func (f fleet) run(flags string) fleettest.Result {
	f.t.Helper()
	return f.start(flags).Wait()
}

func (f fleet) touch(files ...string) {
	for _, file := range files {
		f.Append(filepath.Join(f.Dir, file))
	}
}

func (f fleet) clear(files ...string) {
	for _, file := range files {
		os.Remove(filepath.Join(f.Dir, file))
	}
}

func (f fleet) log() []string {
	text, _ := os.ReadFile(filepath.Join(f.Dir, "log")) // It is absent until something runs.
	return strings.Fields(string(text))
}

// started returns the nodes that have begun the job, sorted, once for each time.
func (f fleet) started() string {
	var nodes []string
	for _, entry := range f.log() {
		if n, ok := strings.CutPrefix(entry, "+"); ok {
			nodes = append(nodes, n)
		}
	}
	slices.Sort(nodes)
	return strings.Join(nodes, "")
}

func (f fleet) awaitStarted(nodes string) {
	f.t.Helper()
	fleettest.Eventually(f.t, "exactly "+nodes+" have started", func() bool { return f.started() == nodes })
}

// ranInSteps checks that just these nodes ran, once each, and that each step had
// ended before the next began.
func (f fleet) ranInSteps(steps ...string) {
	f.t.Helper()
	rest := f.log()
	for _, step := range steps {
		var want []string
		for _, n := range step {
			want = append(want, "+"+string(n), "-"+string(n))
		}
		if len(rest) < len(want) || !slices.Equal(slices.Sorted(slices.Values(rest[:len(want)])), slices.Sorted(slices.Values(want))) {
			f.t.Fatalf("the log is %v, want the steps %v", f.log(), steps)
		}
		rest = rest[len(want):]
	}
	if len(rest) > 0 {
		f.t.Fatalf("the log is %v, want only the steps %v", f.log(), steps)
	}
}

// outcomes reads one word for each node in turn. A dash is no target.
func outcomes(words string) map[string]client.Outcome {
	all := map[string]client.Outcome{}
	for i, word := range strings.Fields(words) {
		if word != "-" {
			all[name(rune('1'+i))] = client.Outcome(word)
		}
	}
	return all
}
