//go:build unix

package runner

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"
)

// watchdogArgument makes the executable stop the program in the record that follows.
const watchdogArgument = "stop-orphan"

// watchdogScript reads records until its input ends, which happens only if this process
// dies. It then starts this executable with the last one. A shell waits at a fraction of
// the cost of the executable, and a signal sent to the daemon by name does not reach it.
const watchdogScript = `trap '' HUP INT TERM; while read -r line; do last=$line; done; ` +
	`exec "$0" ` + watchdogArgument + ` "$last"`

// A watchdog is a process that stops one program if this process dies. A nil watchdog
// does nothing.
type watchdog struct {
	cmd   *exec.Cmd
	input io.Writer
}

// startWatchdog starts a watchdog, which holds a lock on the record's file, if there is
// one, for as long as it lives.
func startWatchdog(recordFile *os.File) (*watchdog, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, nil // A chroot may have no /proc. The program is then stopped by StopOrphans.
	}
	cmd := exec.Command("/bin/sh", "-c", watchdogScript, self)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = "/", []string{}, &syscall.SysProcAttr{Setsid: true}
	if recordFile != nil && syscall.Flock(int(recordFile.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil {
		cmd.ExtraFiles = []*os.File{recordFile}
	}
	input, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil // A container may have no shell, with the same result.
	case err != nil:
		return nil, fmt.Errorf("starting its watchdog: %w", err)
	}
	return &watchdog{cmd, input}, nil
}

func (w *watchdog) send(line []byte) {
	if w != nil {
		_, _ = w.input.Write(line) // If the watchdog was killed, StopOrphans does its work.
	}
}

func (w *watchdog) dismiss() {
	if w != nil {
		_ = w.cmd.Process.Kill() // It may have been killed already.
		_ = w.cmd.Wait()         // This also closes its input.
	}
}

// Intercept does a watchdog's work and exits, if this process was started for that.
// Otherwise it returns at once. Call it first in main.
func Intercept() {
	if len(os.Args) != 3 || os.Args[1] != watchdogArgument {
		return
	}
	var r record
	if err := json.Unmarshal([]byte(os.Args[2]), &r); err != nil || r.Version > recordVersion {
		os.Exit(1)
	}
	r.identify()
	for r.Outlive && !r.overdue() {
		if !r.running() {
			r.removeTempDir()
			os.Exit(0)
		}
		time.Sleep(time.Second)
	}
	// The daemon was waiting for the program a moment ago, so its session's id has not
	// been reused, even if its first process has just ended.
	if r.PID > 1 {
		group(r.PID).stop(r.Grace)
	}
	r.removeTempDir()
	os.Exit(0)
}

// stopRecorded stops the program whose record is at path, and reports whether it is gone.
// It first waits for the watchdog, which may know of descendants that have lost their parents.
func (r record) stopRecorded(path string) (gone bool) {
	if f, err := os.Open(path); err == nil {
		defer f.Close()
		giveUpAt := time.Now().Add(r.Grace + 2*DefaultGrace) // The watchdog may be suspended.
		for errors.Is(syscall.Flock(int(f.Fd()), syscall.LOCK_SH|syscall.LOCK_NB), syscall.EWOULDBLOCK) &&
			time.Now().Before(giveUpAt) {
			time.Sleep(processPoll)
		}
	}
	return r.stopVerified()
}

// stopVerified stops the program's session, and reports whether it is gone. The session's
// id may have been reused, so the session must have the program's first process, or one
// that inherited its variable.
func (r record) stopVerified() (gone bool) {
	if r.running() {
		return group(r.PID).stop(r.Grace)
	}
	all, _ := listProcesses()
	for _, p := range all {
		if p.session == r.PID && r.PID > 1 && p.hasVariable(r.variable()) {
			return group(r.PID).stop(r.Grace)
		}
	}
	return true
}

// identify completes a record that has no process id, because the daemon died just as the
// program started. The program's session is that of the oldest process with its variable.
func (r *record) identify() {
	if r.PID != 0 {
		return
	}
	all, _ := listProcesses()
	all = slices.DeleteFunc(all, func(p procStat) bool { return !p.hasVariable(r.variable()) })
	if len(all) > 0 {
		r.PID = slices.MinFunc(all, func(a, b procStat) int { return cmp.Compare(a.ticks, b.ticks) }).session
		r.Started, _ = inspect(r.PID)
	}
}
