//go:build unix

package playbook_test

import (
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"example.org/muster/internal/testkit/fleettest"
)

// A heldRun is a locked playbook whose first node waits for the test.
type heldRun struct {
	*stage
	cmd *exec.Cmd
}

func newHeldRun(s *stage) heldRun {
	os.Remove(s.path("go"))
	args := s.book(`
steps:
  - nodes: web
    batch: 1
    action: shell.run
    inputs: {command: 'MARK(one); until [ -e WORK/go ]; do sleep 0.05; done'}
always:
  - {nodes: {names: node1.lab}, action: shell.run, inputs: {command: MARK(tidy)}}
`, "--lock", "deploy")
	return heldRun{s, s.Command("mco", args...)}
}

func (r heldRun) start() *fleettest.Process {
	r.t.Helper()
	p := fleettest.Start(r.t, r.cmd)
	r.awaitMarks("one 1")
	return p
}

// expectCleanEnd lets the first node finish, and checks that the run then ends as after Ctrl-C.
func (r heldRun) expectCleanEnd(p *fleettest.Process) {
	r.t.Helper()
	job := r.NewestJob()
	r.write(r.path("go"), "")
	p.Wait().Expect(2)
	r.expectMarks("one 1; tidy 1")
	r.MCO("ping", "--lock", "deploy").Expect(0)
	r.MCO("jobs", "show", job).Expect(2, "3 skipped")
}

func TestEverySignalActsAsCtrlC(t *testing.T) {
	s := newStage(t).start()
	const hup, term = syscall.SIGHUP, syscall.SIGTERM
	for _, signals := range [][]syscall.Signal{{term}, {syscall.SIGQUIT}, {hup, hup, term, hup}, {syscall.SIGINT, hup}} {
		t.Log(signals)
		r := newHeldRun(s)
		p := r.start()
		for _, signal := range signals {
			p.Signal(signal)
			p.AwaitOutput("Interrupted")
		}
		r.expectCleanEnd(p)
	}
}

func TestALostTerminalActsAsCtrlC(t *testing.T) {
	r := newHeldRun(newStage(t).start())
	keys, tty, err := pty.Open()
	fleettest.Check(t, err)
	defer tty.Close()
	r.cmd.Stdin, r.cmd.Stdout, r.cmd.Stderr = tty, tty, tty
	r.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	p := r.start()
	keys.Close()
	r.expectCleanEnd(p)
}

func TestAClosedPipeActsAsCtrlC(t *testing.T) {
	r := newHeldRun(newStage(t).start())
	reader, writer, err := os.Pipe()
	fleettest.Check(t, err)
	defer writer.Close()
	r.cmd.Stdout, r.cmd.Stderr = writer, writer
	p := r.start()
	reader.Close()
	r.expectCleanEnd(p)
}

func TestNohupKeepsARunGoing(t *testing.T) {
	r := newHeldRun(newStage(t).start())
	nohup := exec.Command("nohup", r.cmd.Args...)
	nohup.Env, r.cmd = r.cmd.Env, nohup
	p := r.start()
	p.Signal(syscall.SIGHUP)
	r.write(r.path("go"), "")
	p.Wait().Expect(0)
	r.expectMarks("one 1 2 3 4; tidy 1")
}
