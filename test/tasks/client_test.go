//go:build unix

package tasks_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
)

func TestTheGoAPIRunsATaskAndAKillEndsOne(t *testing.T) {
	t.Parallel()
	f := fleettest.New(t, "--nodes", "1", "--agents", "task")
	dir := f.NodeFile(f.Names[0], "modules", "app", "tasks")
	fleettest.Check(t, os.MkdirAll(dir, 0o700))
	fleettest.Check(t, os.WriteFile(filepath.Join(dir, "init.sh"), []byte(`eval "$PT_script"`), 0o600))
	f.StartAll()

	req := client.Task("app", agents.Inputs{"script": agents.Text("echo $PT_noop"), "noop": agents.Text("its own")})
	req.All = true
	plan, err := f.Client().Prepare(t.Context(), req)
	fleettest.Check(t, err)
	var got client.Result
	_, err = plan.Run(t.Context(), client.Observer{Result: func(r client.Result) { got = r }})
	fleettest.Check(t, err)
	if got.Outcome != client.OK || !strings.Contains(string(got.Data), `"_output":"its own\n"`) {
		t.Errorf("got %+v", got)
	}

	state := filepath.Join(t.TempDir(), "state")
	const child = `(trap 'echo ended >"$PT_state"; exit' TERM; echo started >"$PT_state"; sleep 600 & wait) & wait`
	run := f.StartMCO("task", "run", "app", "script="+child, "state="+state, "--all")
	fleettest.Eventually(t, "the task's child starts", func() bool { return fleettest.Read(t, state) == "started\n" })
	f.MCO("jobs", "cancel", f.NewestJob(), "--kill").Expect(0)
	if out := run.Wait().Stdout; !strings.Contains(out, "killed by") {
		t.Errorf("the killed task printed %q", out)
	}
	fleettest.Eventually(t, "the child ends", func() bool { return fleettest.Read(t, state) == "ended\n" })
}
