//go:build unix

package cli_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
)

// startUnattended starts mco with no controlling terminal, and this kind of stdin.
func startUnattended(t *testing.T, f *fleettest.Fleet, stdin string, args ...string) *fleettest.Process {
	cmd := f.Command("mco", append(args, "--json")...)
	switch stdin {
	case "closed":
		env := cmd.Env
		cmd = exec.Command("/bin/sh", append([]string{"-c", `exec "$@" <&-`, "sh"}, cmd.Args...)...)
		cmd.Env = env
	case "an empty pipe":
		cmd.Stdin = strings.NewReader("")
	case "an idle pipe":
		r, w, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { r.Close(); w.Close() })
		cmd.Stdin = r
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return fleettest.Start(t, cmd)
}

func TestUnderCron(t *testing.T) {
	f := fleettest.Up(t, "--nodes", "2", "--agents", "filemgr")
	kinds := []string{"/dev/null", "closed", "an empty pipe", "an idle pipe"}
	each := func(check func(stdin string, r fleettest.Result), args ...string) {
		t.Helper()
		var running []*fleettest.Process
		for _, stdin := range kinds {
			running = append(running, startUnattended(t, f, stdin, args...))
		}
		for i, p := range running {
			r := p.Wait()
			if !json.Valid([]byte(r.Stdout)) || strings.ContainsAny(r.Stdout+r.Stderr, "\x1b\r") {
				t.Errorf("with stdin %s, not plain JSON: %s", kinds[i], r)
			}
			check(kinds[i], r)
		}
	}
	outcomes := func(code int, second client.Outcome) func(string, fleettest.Result) {
		return func(_ string, r fleettest.Result) {
			r.Expect(code).ExpectOutcomes(map[string]client.Outcome{"node1.lab": client.OK, "node2.lab": second})
		}
	}
	each(outcomes(0, client.OK), "rpc", "rpcutil", "ping")

	// No kind of stdin turns a missing filter into the whole fleet.
	touch := []string{"rpc", "filemgr", "touch", "file=" + filepath.Join(t.TempDir(), "touched")}
	each(func(stdin string, r fleettest.Result) {
		if strings.HasSuffix(stdin, "pipe") {
			r.Expect(1, "--all", "--nodes -").ExpectOutcomes(map[string]client.Outcome{})
		} else {
			r.Expect(1, "no filter", "--all").ExpectOutcomes(map[string]client.Outcome{})
		}
	}, touch...)
	each(outcomes(0, client.OK), append(touch, "--all")...)

	f.Nodes["node2.lab"].Signal(syscall.SIGSTOP)
	each(func(_ string, r fleettest.Result) {
		r.Expect(3).ExpectOutcomes(map[string]client.Outcome{"node2.lab": client.Silent})
	}, "ping", "-I", "node2.lab", "--timeout", "1")
	f.Nodes["node2.lab"].Kill()
	f.AwaitOnline("node1.lab")
	each(outcomes(2, client.Down), "ping")

	f.Broker.Kill()
	each(func(_ string, r fleettest.Result) {
		r.Expect(1, f.Address()).ExpectOutcomes(map[string]client.Outcome{})
	}, "ping")
}
