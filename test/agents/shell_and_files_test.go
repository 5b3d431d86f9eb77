//go:build linux

package agents_test

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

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
	tail := f.StartMCO("shell", "run", "--tail", gated("run"))
	tail.AwaitOutput(node + " stdout: before\n")
	f.Append(filepath.Join(dir, "run"))
	tail.Wait().Expect(2, node+" stdout: after\n", "exited with status 7")

	var job struct{ Handle string }
	if err := json.Unmarshal(f.MCO("shell", "start", "--json", gated("job")).Expect(0).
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

	out := f.MCO("shell", "run", "--secret", "env.PW=sdb://local/pw", "--cwd", dir, `env; printf %s "$PW" >seen`).
		Expect(0, "PW=[masked]").Stdout
	out += f.MCO("file", "put", "--secret", "content=sdb://local/pw", dir+"/put", "--json").Expect(0, `"mode":"0600"`).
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

// peakMemory returns the most that a process has had resident, or 0 if it has ended.
func peakMemory(p *fleettest.Process) (bytes int64) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	_, field, _ := strings.Cut(string(status), "VmHWM:")
	_, _ = fmt.Sscan(field, &bytes) // There is none once it has ended.
	return bytes << 10
}

func TestLargeFileTakesBoundedMemory(t *testing.T) {
	t.Parallel()
	const size = 100 << 20
	f, dir := fleettest.Up(t, "--nodes", "3", "--agents", "filemgr"), t.TempDir()
	local, remote := filepath.Join(dir, "local"), filepath.Join(dir, "remote")
	file, err := os.Create(local)
	if err != nil {
		t.Fatal(err)
	}
	want := sha256.New()
	_, err = io.CopyN(io.MultiWriter(file, want), rand.NewChaCha8([32]byte{}), size)
	if errors.Join(err, file.Close()) != nil {
		t.Fatal(err)
	}

	peaks := map[string]int64{}
	for _, args := range [][]string{{"file", "put", local, remote}, {"file", "get", remote, dir, "-I", "node2.lab"}} {
		mco := f.StartMCO(args...)
		for samples := time.Tick(20 * time.Millisecond); mco.Running(); <-samples {
			peaks["mco "+args[1]] = max(peaks["mco "+args[1]], peakMemory(mco))
		}
		mco.Wait().Expect(0)
	}
	// The broker is left out: its store caches what passed in the last seconds,
	// so its peak follows the machine's speed and not the file's size.
	for name, node := range f.Nodes {
		peaks[name] = peakMemory(node)
	}
	t.Log(peaks)
	for name, peak := range peaks {
		if peak == 0 || peak >= size {
			t.Errorf("%s had %d MiB resident", name, peak>>20)
		}
	}
	if got, err := os.ReadFile(filepath.Join(dir, "node2.lab", "remote")); err != nil ||
		[32]byte(want.Sum(nil)) != sha256.Sum256(got) {
		t.Errorf("the file did not come back as it went: %v", err)
	}
}
