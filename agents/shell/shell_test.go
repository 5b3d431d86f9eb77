//go:build unix

package shell

import (
	"encoding/base64"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"

	"example.org/muster/agents"
	"example.org/muster/internal/agent/supervisor"
	"example.org/muster/internal/testkit/agenttest"
)

func TestMain(m *testing.M) {
	supervisor.Intercept()
	os.Exit(m.Run())
}

func TestRun(t *testing.T) {
	a := agenttest.Start(t, Factory(), nil)
	a.Call("run", "command=cat; pwd; echo err >&2").
		OK("stdout=/\n", "stderr=err\n", "exitcode=0", "success=true", "stdout_base64=null")
	a.Call("run", "command=echo so far; exit 3").
		Fails("exited with status 3", "stdout=so far\n", "exitcode=3", "success=false")
	a.Call("run", "command=kill -9 $$").Fails("signal KILL", "exitcode=137", "signal=KILL")
	a.Call("run", "command=trap 'exit 0' TERM; sleep 600 & wait", "timeout=0.5").
		Fails("timed out after 500ms", "timed_out=true", "success=false")
	a.Call("run", `command=printf 'a\377b'`).OK("stdout=a\ufffdb", "stdout_base64=Yf9i", "stdout_size=3")
	a.Call("run", `command=printf %s "$A,$B"`, `env={"A":1.50}`, "env.B=$(id) 'x'").OK("stdout=1.50,$(id) 'x'")
	a.Call("run", "command=-x").Fails("status 127")

	marker := filepath.Join(t.TempDir(), "ran")
	for _, action := range []string{"run", "start"} {
		touch := "command=touch " + marker
		a.Call(action, touch, "noop=true").OK("changed=true")
		a.Call(action, touch, "noop=true", "user=no-such-user").Fails("no user")
		a.Call(action, touch, "cwd=relative").Fails("absolute")
		a.Call(action, touch, "cwd="+marker).Fails("working directory")
		a.Call(action, touch, "timeout=-1").Fails("more than 0")
		a.Call(action, touch, `env={"A=B":"c"}`).Fails("cannot be the name")
		a.Call(action, touch, `env={"A":null}`).Fails("must be text")
		a.Call(action, touch, "shell=cmd").Fails("for Windows")
		a.Call(action, "command= ").Fails("empty")
	}
	if _, err := os.Stat(marker); err == nil {
		t.Error("a command ran under noop or in spite of an error")
	}
}

func TestOutputPastTheLimitIsMarked(t *testing.T) {
	a := agenttest.Start(t, Factory(), map[string]string{"output_mib": "1"})
	command := "command=yes éé | head -c 2000000"
	// The limit falls inside a character, which is left out whole.
	a.Call("run", command).OK("truncated=true", "stdout_size=2000000", "stdout="+strings.Repeat("éé\n", 1<<20/5),
		"stdout_base64=null")
	finish(a, a.Call("start", command).OK().Text("handle")).OK("truncated=true", "exitcode=0", "stdout_offset=1048576")
}

func TestFitBoundsTheEncodedSize(t *testing.T) {
	empty, _ := json.Marshal(newOutput(nil, nil))
	rapid.Check(t, func(t *rapid.T) {
		p := rapid.OneOf(rapid.SliceOf(rapid.Byte()), rapid.Map(rapid.String(), func(s string) []byte {
			return []byte(s)
		})).Draw(t, "output")
		budget := rapid.IntRange(0, 200).Draw(t, "budget")
		kept, cost := truncateToBudget(p, budget)
		encoded, _ := json.Marshal(newOutput(kept, nil))
		if size := len(encoded) - len(empty); size > cost || cost > budget || len(kept) < len(p) && len(p)*8 <= budget {
			t.Fatalf("kept %d bytes, which take %d, said to be %d", len(kept), size, cost)
		}
	})
}

// finish returns the status of a job once it has ended.
func finish(a agenttest.Agent, handle string) agenttest.Reply {
	a.Call("status", "handle="+handle, "wait=30", "stdout_offset=999999999", "stderr_offset=999999999").OK()
	return a.Call("status", "handle="+handle)
}

func TestJob(t *testing.T) {
	a, dir := agenttest.Start(t, Factory(), nil), t.TempDir()
	handle := a.Call("start", "cwd="+dir,
		`command=printf 'é\342\202'; until [ -e go ]; do sleep 0.05; done; printf '\254'; exit 4`).OK().Text("handle")
	a.Call("status", "handle="+handle, "wait=30").OK("status=running", "stdout=é", "stdout_offset=2", "exitcode=null")
	a.Call("kill", "handle="+handle, "noop=true").OK("status=running", "changed=true")
	if err := os.WriteFile(filepath.Join(dir, "go"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	finish(a, handle).OK("status=stopped", "exitcode=4")
	a.Call("status", "handle="+handle, "stdout_offset=2").OK("stdout=€", "stdout_offset=5", "more=false")
	a.Call("kill", "handle="+handle).OK("changed=false")
	a.Call("status", "handle=0123").Fails("no job 0123")
	a.Call("status", "handle=../x").Fails("must match")

	handle = a.Call("start", "command=sleep 600").OK().Text("handle")
	a.Call("kill", "handle="+handle).OK("status=stopped", "signal=TERM", "changed=true")
	finish(a, a.Call("start", "command=sleep 600", "timeout=0.1").OK().Text("handle")).
		OK("timed_out=true", "exitcode=143")
	finish(a, a.Call("start", "command=head -c 3000000 /dev/zero").OK().Text("handle")).
		OK("more=true", "stdout_offset="+strconv.Itoa(statusLimit))
}

func TestJobThatLostItsSupervisor(t *testing.T) {
	a := agenttest.Start(t, Factory(), nil)
	handle := a.Call("start", "command=echo $PPID; while echo . >&2; do sleep 0.05; done").OK().Text("handle")
	pid, err := strconv.Atoi(strings.TrimSpace(a.Call("status", "handle="+handle, "wait=30", "stderr_offset=999999").
		OK().Text("stdout")))
	if err != nil {
		t.Fatal(err)
	}
	if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	finish(a, handle).OK("status=failed", "exitcode=null")
	a.Call("kill", "handle="+handle).Fails("lost its supervisor")
}

func TestOldJobsAreRemovedAndNewerFormatsKept(t *testing.T) {
	state := t.TempDir()
	a := agenttest.Start(t, Factory(), map[string]string{"state_path": state})
	done := a.Call("start", "command=true").OK().Text("handle")
	running := a.Call("start", "command=sleep 600").OK().Text("handle")
	finish(a, done).OK("status=stopped")
	later := filepath.Join(state, "jobs", "later")
	if err := os.CopyFS(later, os.DirFS(filepath.Join(state, "jobs", done))); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(later, "job.json"), []byte(`{"version":2}`), 0o600); err != nil {
		t.Fatal(err)
	}
	a = agenttest.Start(t, Factory(), map[string]string{"state_path": state, "keep_jobs": time.Nanosecond.String()})
	a.Call("status", "handle="+done).Fails("no job")
	a.Call("status", "handle=later").Fails("from a later release")
	a.Call("kill", "handle="+running).OK("changed=true")
}

func TestSecretsAreMaskedInEveryForm(t *testing.T) {
	const secret = "hunter2\xffhunter3"
	state := t.TempDir()
	a := agenttest.Start(t, Factory(), map[string]string{"state_path": state})
	secrets := map[string][]byte{"env.PW": []byte(secret)}
	command := `command=printf '\376%s %s' "$PW" "$(printf %s "$PW" | wc -c | tr -d ' ')"`
	exact := "stdout_base64=" + base64.StdEncoding.EncodeToString([]byte("\xfe[masked] 15"))
	a.Send(agents.Request{Action: "run", Secrets: secrets}, command).OK(exact)
	finish(a, a.Send(agents.Request{Action: "start", Secrets: secrets}, command).OK().Text("handle")).OK(exact)
	err := filepath.WalkDir(state, func(path string, _ fs.DirEntry, err error) error {
		if content, _ := os.ReadFile(path); strings.Contains(string(content), "hunter") {
			t.Errorf("%s holds the secret", path)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}
