//go:build unix

package runner

import (
	"os/exec"
	"syscall"
	"time"
)

// A group is the id of a program's session, which is also that of its process group.
type group int

func launch(cmd *exec.Cmd, _ bool) (group, error) {
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	return group(cmd.Process.Pid), nil
}

func (group) release() {}

// stop sends TERM to the program and all that it started, and KILL after grace. It waits
// for them to end, and reports whether they all have.
func (g group) stop(grace time.Duration) (gone bool) {
	t := &processTree{session: int(g)}
	t.refresh()
	t.signal(syscall.SIGTERM)
	t.signal(syscall.SIGCONT) // A suspended process cannot act on TERM.
	killAt := time.Now().Add(grace)
	var giveUpAt time.Time
	for pause := processPoll; ; pause = min(2*pause, 10*processPoll) {
		time.Sleep(pause)
		now := time.Now()
		switch {
		case !t.refresh():
			return true
		case now.Before(killAt):
			continue
		case giveUpAt.IsZero():
			giveUpAt, pause = time.Now().Add(DefaultGrace), processPoll
		case now.After(giveUpAt):
			return false
		}
		t.signal(syscall.SIGKILL)
	}
}

// A processTree is the processes of a session and their descendants. A process group alone
// would miss the children of programs such as timeout and sudo, which make groups of their
// own. Without Linux's /proc, only the process group is known.
type processTree struct {
	// session is 0 once the session is empty, because its id may then be reused.
	session int
	members map[int]procStat
}

// refresh finds the present members, and reports whether there are any.
func (t *processTree) refresh() bool {
	all, ok := listProcesses()
	if !ok {
		return t.session != 0 && syscall.Kill(-t.session, 0) == nil
	}
	children := map[int][]procStat{}
	var found []procStat
	occupied := false
	for _, p := range all {
		inSession := t.session != 0 && p.session == t.session
		occupied = occupied || inSession
		earlier, known := t.members[p.pid]
		if inSession || known && earlier.ticks == p.ticks {
			found = append(found, p)
		} else {
			children[p.parent] = append(children[p.parent], p)
		}
	}
	t.members = map[int]procStat{}
	for i := 0; i < len(found); i++ {
		t.members[found[i].pid] = found[i]
		found = append(found, children[found[i].pid]...)
	}
	if !occupied {
		t.session = 0
	}
	return len(found) > 0
}

// signal ignores errors, because refresh shows which processes are left.
func (t *processTree) signal(sig syscall.Signal) {
	if t.session != 0 {
		_ = syscall.Kill(-t.session, sig)
	}
	for _, p := range t.members {
		if t.session == 0 || p.group != t.session {
			_ = syscall.Kill(p.pid, sig)
		}
	}
}
