//go:build linux

package agents_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.org/muster/internal/testkit/fleettest"
)

const onlyNode = "node1.lab"

// awaitFile returns shell code that waits for a file, and gives up when the test has ended.
func awaitFile(path string) string {
	return fmt.Sprintf("until [ -e %s ] || [ ! -d %s ]; do sleep 0.05; done", path, filepath.Dir(path))
}

func stdoutOf(t *testing.T, r fleettest.Result) string {
	t.Helper()
	var data struct{ Stdout string }
	fleettest.Check(t, json.Unmarshal(r.Entries()[onlyNode].Data, &data))
	return data.Stdout
}

func TestAStarvedDaemonReturnsWholeOutput(t *testing.T) {
	t.Parallel()
	f, dir := fleettest.Up(t, "--nodes", "1", "--agents", "shell"), t.TempDir()
	const commands, size = 16, 60000
	started := filepath.Join(dir, "started")
	var calls []*fleettest.Process
	for i := range commands {
		command := fmt.Sprintf("echo >> %s; %s; yes | head -c %d", started, awaitFile(dir+"/go"), size)
		if i%2 == 0 {
			command = fmt.Sprintf("(%s) & %s", awaitFile(dir+"/never"), command) // It keeps the pipe open.
		}
		calls = append(calls, f.StartMCO("shell", "run", "--all", "--json", command))
	}
	fleettest.Eventually(t, "every command runs", func() bool { return len(fleettest.Read(t, started)) == commands })
	daemon := f.Nodes[onlyNode]
	daemon.Signal(syscall.SIGSTOP)
	f.Append(dir + "/go")
	// The sleeps are the fault: the daemon gets a moment between pauses of over a second.
	for range 8 {
		time.Sleep(1100 * time.Millisecond)
		daemon.Signal(syscall.SIGCONT)
		time.Sleep(300 * time.Microsecond)
		daemon.Signal(syscall.SIGSTOP)
	}
	daemon.Signal(syscall.SIGCONT)
	for i, call := range calls {
		if got := len(stdoutOf(t, call.Wait().Expect(0))); got != size {
			t.Errorf("command %d returned %d bytes of %d", i, got, size)
		}
	}
}

func TestACommandThatEndedInTimeHasNotTimedOut(t *testing.T) {
	t.Parallel()
	f, dir := fleettest.Up(t, "--nodes", "1", "--agents", "shell"), t.TempDir()
	const commands, limit = 4, 10 * time.Second
	var calls []*fleettest.Process
	for range commands {
		calls = append(calls, f.StartMCO("rpc", "shell", "run", "--all", "--json", "--timeout", "90",
			fmt.Sprint("timeout=", limit.Seconds()),
			fmt.Sprintf("command=echo >> %s/started; %s; echo done", dir, awaitFile(dir+"/go"))))
	}
	fleettest.Eventually(t, "every command runs", func() bool { return len(fleettest.Read(t, dir+"/started")) == commands })
	f.Nodes[onlyNode].Signal(syscall.SIGSTOP)
	f.Append(dir + "/go")
	time.Sleep(limit) // The daemon stays paused until the time limit has passed.
	f.Nodes[onlyNode].Signal(syscall.SIGCONT)
	for _, call := range calls {
		if got := stdoutOf(t, call.Wait().Expect(0)); got != "done\n" {
			t.Errorf("got %q", got)
		}
	}
}

func TestTailSaysWhenItLacksLines(t *testing.T) {
	t.Parallel()
	f := fleettest.New(t, "--nodes", "1", "--agents", "shell")
	f.Append(f.NodeFile(onlyNode, "server.cfg"), "plugin.shell.output_mib = 1")
	f.StartAll()
	const mark, warning = onlyNode + " missing output: ", "the output of " + onlyNode + " is incomplete"
	expect := func(r fleettest.Result, reason string) {
		t.Helper()
		if r.Code != 0 || !strings.Contains(r.Stdout, "\n"+mark+reason) || !strings.Contains(r.Stderr, warning) {
			t.Errorf("exit %d, with %q, after %q", r.Code, r.Stderr, r.Stdout[max(0, len(r.Stdout)-300):])
		}
	}
	lines := func(n int) string { return fmt.Sprintf("yes %s | head -n %d", strings.Repeat("x", 999), n) }
	expect(f.MCO("shell", "run", "--all", "--tail", lines(70000)), "the rest was past the limit of 64 MiB")

	var job struct{ Handle string }
	started := f.MCO("shell", "start", "--all", "--json", lines(2000)).Expect(0)
	fleettest.Check(t, json.Unmarshal(started.Entries()[onlyNode].Data, &job))
	expect(f.MCO("shell", "watch", job.Handle), "the rest was past plugin.shell.output_mib")

	if whole := f.MCO("shell", "run", "--all", "--tail", lines(2000)); strings.Contains(whole.Stdout, mark) ||
		strings.Count(whole.Stdout, "x\n") != 2000 || whole.Stderr != "" {
		t.Errorf("output within the limit had %d lines, with %q", strings.Count(whole.Stdout, "x\n"), whole.Stderr)
	}
}

func TestTailMarksAGap(t *testing.T) {
	t.Parallel()
	f, dir := fleettest.Up(t, "--nodes", "1", "--agents", "shell"), t.TempDir()
	tail := f.StartMCO("shell", "run", "--all", "--tail", fmt.Sprintf(
		"until [ -e %[1]s/end ] || [ ! -d %[1]s ]; do echo line | tee -a %[1]s/log; sleep 0.1; done", dir))
	tail.AwaitOutput("stdout: line\n")
	f.Broker.Kill()
	before := len(fleettest.Read(t, dir+"/log"))
	fleettest.Eventually(t, "more lines are written", func() bool { return len(fleettest.Read(t, dir+"/log")) > before+20 })
	f.StartBroker()
	tail.AwaitOutput(onlyNode + " missing output: some lines were lost on their way\n" + onlyNode + " stdout: line\n")
	f.Append(dir + "/end")
	tail.Wait().Expect(0, "is incomplete")
}

func TestLargeRepliesNeedNoTemporaryFile(t *testing.T) {
	t.Parallel()
	f := fleettest.Up(t, "--nodes", "1", "--agents", "shell")
	const size = 12 << 20
	// A limit on the size of files makes writes fail as a full disk does.
	for _, setUp := range []string{"ulimit -f 8", "export TMPDIR=" + filepath.Join(t.TempDir(), "absent")} {
		mco := f.Command("mco", "shell", "run", "--all", "--json", "--sort", "--timeout", "20",
			fmt.Sprintf("head -c %d /dev/zero | tr '\\0' x", size))
		limited := exec.Command("sh", append([]string{"-c", setUp + `; exec "$0" "$@"`}, mco.Args...)...)
		limited.Env = mco.Env
		if got := len(stdoutOf(t, fleettest.Start(t, limited).Wait().Expect(0))); got != size {
			t.Errorf("after %s, the reply had %d bytes of %d", setUp, got, size)
		}
	}
}

func TestExitOneMeansThatNothingWasSent(t *testing.T) {
	t.Parallel()
	f, dir := fleettest.Up(t, "--nodes", "1", "--agents", "shell,filemgr"), t.TempDir()
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	fleettest.Check(t, err)
	defer full.Close()
	book := filepath.Join(dir, "book.yaml")
	f.Append(book, "version: 1", "nodes:", "  one: {identities: "+onlyNode+"}",
		"steps:", "  - {name: ping, nodes: one, action: rpcutil.ping}")
	for _, c := range []struct {
		code int
		args []string
	}{
		{1, []string{"find"}},
		{2, []string{"shell", "run", "--all", "true"}},
		{2, []string{"shell", "run", "--all", "--json", "true"}},
		{2, []string{"shell", "run", "--all", "--detach", "true"}},
		{2, []string{"file", "get", "--all", book, dir}},
		{2, []string{"playbook", "run", book}},
		{2, []string{"token", "create"}},
	} {
		mco := f.Command("mco", c.args...)
		mco.Stdout = full
		if r := fleettest.Start(t, mco).Wait(); r.Code != c.code || !strings.Contains(r.Stderr, "no space left") {
			t.Errorf("%v with a full stdout exited %d, want %d: %s", c.args, r.Code, c.code, r.Stderr)
		}
	}
	// The copy cannot be saved, because a file has the name of the node's directory.
	blocked := t.TempDir()
	f.Append(filepath.Join(blocked, onlyNode))
	f.MCO("file", "get", "--all", book, blocked).Expect(2, "not a directory")
	f.MCO("shell", "watch", "00000000-0000-8000-8000-000000000000").Expect(2, "no node has the job")
}
