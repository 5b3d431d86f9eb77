package process

import (
	"crypto/rand"
	"encoding/json"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"example.org/muster/internal/testkit/agenttest"
)

func entries(t *testing.T, r agenttest.Reply) []entry {
	t.Helper()
	var all []entry
	if err := json.Unmarshal([]byte(r.OK().Text("pslist")), &all); err != nil {
		t.Fatal(err)
	}
	return all
}

func TestList(t *testing.T) {
	a, tag := agenttest.Start(t, Factory(), nil), rand.Text()
	child := exec.Command("sh", "-c", "echo; read line", tag, "--password", "hunter2")
	stdin, _ := child.StdinPipe()
	stdout, _ := child.StdoutPipe()
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { stdin.Close(); _ = child.Wait() }()
	if _, err := stdout.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
	found := entries(t, a.Call("list", "pattern=^nothing$|"+tag, "user="+strconv.Itoa(os.Geteuid())))
	if len(found) != 1 || found[0].PID != child.Process.Pid || found[0].PPID != os.Getpid() ||
		found[0].VSize < found[0].RSS ||
		found[0].RSS%uint64(os.Getpagesize()) != 0 ||
		found[0].Cmdline != "sh -c echo; read line "+tag+" --password [masked]" {
		t.Errorf("got %+v", found)
	}
	a.Lookup(tag).OK("exists=true", "count=1")
	a.Lookup(tag + ".*hunter").OK("exists=false")
	a.Call("list", "pattern="+tag, "just_zombies=true").OK("pslist=[]")
	a.Call("list", "user=no-such-user").Fails("no user")
	a.Call("list", "pattern=(").Fails("missing closing )")

	stdin.Close()
	for unix.Waitid(unix.P_PID, child.Process.Pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil) == unix.EINTR {
	}
	zombies := entries(t, a.Call("list", "just_zombies=true"))
	if !slices.ContainsFunc(zombies, func(e entry) bool { return e.PID == child.Process.Pid && e.Cmdline == "[sh]" }) {
		t.Errorf("the zombie is not among %+v", zombies)
	}
}
