//go:build linux

package agents_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"example.org/muster/internal/testkit/fleettest"
)

func TestLinuxScripts(t *testing.T) {
	fleettest.Scripts(t, testscript.Params{Dir: "testdata/linux"})
}

func TestOutputIsLiveAndJobsOutliveTheDaemon(t *testing.T) {
	t.Parallel()
	const node = "node1.lab"
	f, dir := fleettest.Up(t, "--nodes", "1", "--agents", "shell"), t.TempDir()
	// Each command waits for a file to appear, and gives up if the test has ended.
	gated := func(gate string) string {
		return fmt.Sprintf("echo before; until [ -e %s/%s ] || [ ! -d %[1]s ]; do sleep 0.05; done; echo after; exit 7",
			dir, gate)
	}
	tail := f.StartMCO("shell", "run", "--all", "--tail", gated("run"))
	tail.AwaitOutput(node + " stdout: before\n")
	f.Append(filepath.Join(dir, "run"))
	tail.Wait().Expect(2, node+" stdout: after\n", "exited with status 7")

	var job struct{ Handle string }
	if err := json.Unmarshal(f.MCO("shell", "start", "--all", "--json", gated("job")).Expect(0).
		Entries()[node].Data, &job); err != nil {
		t.Fatal(err)
	}
	for _, end := range []func(*fleettest.Process){func(p *fleettest.Process) { p.Stop() }, (*fleettest.Process).Kill} {
		end(f.Nodes[node])
		f.AwaitOnline()
		f.StartNode(node)
		f.AwaitOnline(node)
		f.MCO("shell", "status", job.Handle).Expect(0, "(running)")
	}
	watch := f.StartMCO("shell", "watch", job.Handle)
	watch.AwaitOutput(node + " stdout: before\n")
	f.Append(filepath.Join(dir, "job"))
	if out := watch.Wait().Expect(2, "the job exited with status 7").
		Stdout; !strings.HasPrefix(out, node+" stdout: before\n"+node+" stdout: after\n") {
		t.Errorf("watch printed:\n%s", out)
	}
}

func TestSecretsReachCommandsAndFilesOnly(t *testing.T) {
	t.Parallel()
	const node, secret = "node1.lab", "correct-horse-battery"
	f, dir := fleettest.New(t, "--nodes", "1", "--agents", "shell,filemgr"), t.TempDir()
	f.Append(filepath.Join(dir, "pw"), secret)
	f.Append(f.NodeFile(node, "server.cfg"), "plugin.sdb.local.driver = file", "plugin.sdb.local.dir = "+dir)
	f.Append(f.NodeFile(node, "policies", "secrets.policy"), "allow\t*\tlocal/*\t*\t*")
	f.Env = []string{"VAULT_TOKEN=" + secret + "-too"}
	f.StartAll()

	out := f.MCO("shell", "run", "--all", "--secret", "env.PW=sdb://local/pw", "--cwd", dir, `env; printf %s "$PW" >seen`).
		Expect(0, "PW=[masked]").Stdout
	out += f.MCO("file", "put", "--all", "--secret", "content=sdb://local/pw", dir+"/put", "--json").Expect(0, `"mode":"0600"`).
		Stdout
	if strings.Contains(out, secret) || strings.Contains(out, "VAULT_TOKEN") {
		t.Errorf("a secret is in:\n%s", out)
	}
	for _, name := range []string{"seen", "put"} {
		if content, err := os.ReadFile(filepath.Join(dir, name)); err != nil ||
			strings.TrimSpace(string(content)) != secret {
			t.Errorf("%s holds %q, %v", name, content, err)
		}
	}
}
