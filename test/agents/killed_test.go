//go:build linux

package agents_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.org/muster/internal/testkit/fleettest"
)

// statOf returns the fields of /proc/PID/stat that follow the name: the state, the parent and so on.
func statOf(pid string) []string {
	text, _ := os.ReadFile("/proc/" + pid + "/stat") // The process may be gone.
	return strings.Fields(string(text[strings.LastIndexByte(string(text), ')')+1:]))
}

func running(pids []string) []string {
	return slices.DeleteFunc(slices.Clone(pids), func(pid string) bool {
		stat := statOf(pid)
		return len(stat) == 0 || stat[0] == "Z"
	})
}

// startTree writes the script "tree" in dir. Its processes are one that ignores TERM, one in
// another group, one in another session and itself. startTree returns their ids once they run.
func startTree(t *testing.T, f *fleettest.Fleet, dir string, call ...string) (pids []string) {
	t.Helper()
	f.Append(dir+"/child", "echo $$ >> "+dir+"/pids", awaitFile(dir+"/never"))
	f.Append(dir+"/tree", "cd "+dir,
		"exec 2>&-; (trap '' TERM; exec sh child) & timeout 300 sh child & setsid sh child & . ./child")
	f.MCO(append(call, "--all", "--detach")...).Expect(0)
	fleettest.Eventually(t, "the whole tree runs", func() bool {
		pids = strings.Fields(fleettest.Read(t, dir+"/pids"))
		return len(pids) == 4
	})
	return pids
}

// A check is one of the programs that end with the daemon.
func TestAnInterruptedProgramIsGone(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"no restart", "restart at once", "supervisor killed too"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, dir := fleettest.New(t, "--nodes", "1", "--agents", "nrpe"), t.TempDir()
			f.Append(dir+"/tree.cfg", "command[tree]=/bin/sh "+dir+"/tree")
			f.Append(f.NodeFile(onlyNode, "server.cfg"), "plugin.nrpe.conf_dir = "+dir, "plugin.nrpe.runas_user = "+strconv.Itoa(os.Getuid()))
			f.StartAll()
			pids := startTree(t, f, dir, "rpc", "nrpe", "runcommand", "command=tree")
			if name == "supervisor killed too" {
				f.Nodes[onlyNode].KillWithSupervisor()
			} else {
				f.Nodes[onlyNode].Kill()
			}
			if name == "no restart" {
				fleettest.Eventually(t, "the tree ends", func() bool { return len(running(pids)) == 0 })
				return
			}
			f.StartNode(onlyNode).AwaitOutput("interrupted")
			if left := running(pids); len(left) > 0 {
				t.Errorf("the request is reported as interrupted while %v of %v run", left, pids)
			}
			f.MCO("jobs", "watch", f.NewestJob()).Expect(2, "interrupted", "is not run again")
		})
	}
}

func TestACommandThatLostItsSupervisorIsGoneBeforeItIsReported(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"alone", "with the daemon"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, dir := fleettest.Up(t, "--nodes", "1", "--agents", "shell"), t.TempDir()
			pids := startTree(t, f, dir, "shell", "run", ". "+dir+"/tree")
			job := f.NewestJob()
			if name == "alone" {
				f.Nodes[onlyNode].KillSupervisor()
			} else {
				f.Nodes[onlyNode].KillWithSupervisor()
				f.StartNode(onlyNode)
			}
			f.MCO("jobs", "watch", job).Expect(2, "interrupted", "lost its supervisor", "is not run again")
			if left := running(pids); len(left) > 0 {
				t.Errorf("the request is reported as interrupted while %v of %v run", left, pids)
			}
			f.MCO("shell", "run", "--all", "true").Expect(0)
		})
	}
}

func TestAJobEndsWithItsSupervisor(t *testing.T) {
	t.Parallel()
	f, dir := fleettest.Up(t, "--nodes", "1", "--agents", "shell"), t.TempDir()
	f.MCO("shell", "start", "--all", fmt.Sprintf("echo $PPID $$ > %s/pids; %s", dir, awaitFile(dir+"/never"))).Expect(0)
	fleettest.Eventually(t, "the job runs", func() bool { return fleettest.Read(t, dir+"/pids") != "" })
	pids := strings.Fields(fleettest.Read(t, dir+"/pids"))
	supervisor, err := strconv.Atoi(pids[0])
	fleettest.Check(t, err)
	fleettest.Check(t, syscall.Kill(supervisor, syscall.SIGKILL))
	fleettest.Eventually(t, "the job ends", func() bool { return len(running(pids)) == 0 })
}

// The Puppet here is a script that only waits.
func TestAProgramThatOutlivesTheDaemonIsReportedAsRunning(t *testing.T) {
	t.Parallel()
	f, dir := fleettest.New(t, "--nodes", "1", "--agents", "puppet"), t.TempDir()
	script := fmt.Sprintf("#!/bin/sh\necho $$ > %s/pid\n%s\necho finished | tee %[1]s/ended\n", dir, awaitFile(dir+"/go"))
	fleettest.Check(t, os.WriteFile(dir+"/puppet", []byte(script), 0o700))
	f.Append(f.NodeFile(onlyNode, "server.cfg"), "plugin.puppet.command = "+dir+"/puppet agent",
		"plugin.puppet.statedir = "+dir)
	f.StartAll()
	f.MCO("puppet", "runonce", "--all", "--wait", "--detach").Expect(0)
	fleettest.Eventually(t, "the run starts", func() bool { return fleettest.Read(t, dir+"/pid") != "" })
	f.Nodes[onlyNode].Kill()
	f.RemoveCheckpoints(onlyNode)
	f.StartNode(onlyNode)
	pid := strings.TrimSpace(fleettest.Read(t, dir+"/pid"))
	f.MCO("jobs", "watch", f.NewestJob()).Expect(2, "(process "+pid+") is still running and was left to finish")
	f.Append(dir + "/go")
	fleettest.Eventually(t, "the run finishes", func() bool { return fleettest.Read(t, dir+"/ended") != "" })
}

// freezeWhileWriting suspends a process at a moment when it has a file open in dir.
func freezeWhileWriting(t *testing.T, p *fleettest.Process, dir string) {
	t.Helper()
	for deadline := time.Now().Add(fleettest.Patience); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		p.Signal(syscall.SIGSTOP)
		files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", p.PID())) // The pattern is valid.
		for _, file := range files {
			if target, _ := os.Readlink(file); strings.HasPrefix(target, dir+"/") {
				return
			}
		}
		p.Signal(syscall.SIGCONT)
	}
	t.Fatal("the process wrote no file in " + dir)
}

func TestAKilledCopyLeavesNoFile(t *testing.T) {
	t.Parallel()
	f, source := fleettest.Up(t, "--nodes", "1", "--agents", "filemgr"), filepath.Join(t.TempDir(), "source")
	fleettest.Check(t, os.WriteFile(source, make([]byte, 24<<20), 0o600))
	expectOnly := func(dir string, want ...string) {
		t.Helper()
		entries, err := os.ReadDir(dir)
		fleettest.Check(t, err)
		var names []string
		for _, entry := range entries {
			names = append(names, entry.Name())
		}
		if !slices.Equal(names, want) {
			t.Errorf("the directory holds %q, want %q", names, want)
		}
	}
	local, remote := t.TempDir(), t.TempDir()
	get := f.StartMCO("file", "get", "--all", source, local)
	freezeWhileWriting(t, get, filepath.Join(local, onlyNode))
	get.Kill()
	expectOnly(filepath.Join(local, onlyNode))

	f.StartMCO("file", "put", "--all", source, remote+"/copy")
	freezeWhileWriting(t, f.Nodes[onlyNode], remote)
	f.Nodes[onlyNode].Kill()
	expectOnly(remote)

	// A later put removes the named files of a killed put, but not one that is still being written.
	for _, name := range []string{".muster-put-1", ".muster-put-2", ".other"} {
		f.Append(filepath.Join(remote, name))
		fleettest.Check(t, os.Chtimes(filepath.Join(remote, name), time.Time{}, time.Now().Add(-time.Hour)))
	}
	inUse, err := os.Open(filepath.Join(remote, ".muster-put-2"))
	fleettest.Check(t, err)
	defer inUse.Close()
	fleettest.Check(t, syscall.Flock(int(inUse.Fd()), syscall.LOCK_EX))
	f.AwaitOnline()
	f.StartNode(onlyNode)
	f.AwaitOnline(onlyNode)
	f.MCO("rpc", "filemgr", "put", "--all", "file="+remote+"/copy", "content=text").Expect(0)
	expectOnly(remote, ".muster-put-2", ".other", "copy")
}
