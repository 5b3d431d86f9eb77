//go:build chaos && linux

package chaos_test

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
)

const (
	// onlyStep names the step of a call that is not a playbook.
	onlyStep = "only"
	// alwaysStep names a playbook's always step.
	alwaysStep = "restore"
)

// A call is one run of mco, and what it said.
type call struct {
	name     string
	kind     kind
	args     []string
	playbook string   // The text of the file that args names, if any.
	targets  []string // They are sorted, which is the order of a rollout.
	steps    []string
	lines    int // How many lines each run of the action prints.
	lock     string
	// signal, unless it is zero, is sent signalDelay milliseconds after the first result is printed.
	signal      syscall.Signal
	signalDelay int

	began  time.Time
	code   int
	killed bool // Whether the planned SIGKILL ended it.
	stderr string
	job    string // The job's id, if mco printed it.
	said   map[run]result
	// attempts takes the place of said for a proposal, which is run several times.
	attempts []map[run]result
	// problem is set if mco hung, or if its output was malformed.
	problem string
}

// tag returns the text that identifies one of the call's steps in marks, audit logs and job records.
func (c *call) tag(step string) string { return c.name + "." + step }

func (c *call) String() string {
	return fmt.Sprintf("%s %s: mco %s on %v: exit %d, %v, stderr %q", c.began.Format("15:04:05.000"), c.kind,
		strings.Join(c.args, " "), c.targets, c.code, c.said, c.stderr)
}

// A run names one step of a call on one node.
type run struct{ tag, node string }

// A result is a target's outcome, as mco or a job's record gives it.
type result struct {
	outcome client.Outcome
	message string
	output  digest
}

func (r result) String() string { return fmt.Sprintf("%s (%s)", r.outcome, r.message) }

// A digest stands for an action's output, so that a long run need not keep it.
type digest struct {
	size int
	sum  [sha256.Size]byte
}

func digestOf(text string) digest { return digest{len(text), sha256.Sum256([]byte(text))} }

func newResult(r client.Result) result {
	var data struct{ Stdout string }
	_ = json.Unmarshal(r.Data, &data) // Unreadable data counts as no output.
	return result{r.Outcome, r.Message, digestOf(data.Stdout)}
}

// execute runs mco. If onFirstResult is not nil, it is called once mco has printed a result, and
// execute waits for it.
func (s *site) execute(c *call, onFirstResult func(*os.Process)) {
	c.began, c.said = time.Now(), map[run]result{}
	if c.playbook != "" {
		file := filepath.Join(s.Dir, c.name+".yaml")
		s.Append(file, c.playbook)
		defer os.Remove(file)
	}
	var stderr strings.Builder
	cmd := s.Command("mco", append(c.args, "--jsonl")...)
	cmd.Dir, cmd.Stdin, cmd.Stderr = s.Dir, strings.NewReader(strings.Join(c.targets, "\n")), &stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		c.problem = err.Error()
		return
	}
	watchdog := time.AfterFunc(3*fleettest.Patience, func() { _ = cmd.Process.Kill() })
	lines := bufio.NewReader(stdout)
	if c.readEntry(lines) && onFirstResult != nil {
		onFirstResult(cmd.Process)
	}
	for c.readEntry(lines) {
	}
	err = cmd.Wait()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		c.problem = err.Error()
	}
	if !watchdog.Stop() {
		c.problem = "it hung"
	}
	c.code, c.stderr = cmd.ProcessState.ExitCode(), stderr.String()
	c.killed = c.signal == syscall.SIGKILL && cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() == syscall.SIGKILL
}

// readEntry reads one line of --jsonl, and returns false at the end of the output.
func (c *call) readEntry(lines *bufio.Reader) bool {
	line, err := lines.ReadBytes('\n')
	if errors.Is(err, io.EOF) && len(line) == 0 {
		return false
	}
	var entry struct {
		client.Result
		Step, Job string
	}
	err = cmp.Or(err, json.Unmarshal(line, &entry))
	if err != nil {
		c.problem = fmt.Sprintf("its output is not lines of JSON: %v in %.200q", err, line)
		return len(line) > 0
	}
	r := run{c.tag(cmp.Or(entry.Step, onlyStep)), entry.Sender}
	if _, twice := c.said[r]; twice {
		c.problem = r.node + " has two outcomes"
	}
	c.said[r], c.job = newResult(entry.Result), cmp.Or(entry.Job, c.job)
	if _, rest, found := strings.Cut(entry.Message, "queued as job "); found {
		c.job, _, _ = strings.Cut(rest, " ")
	}
	return true
}
