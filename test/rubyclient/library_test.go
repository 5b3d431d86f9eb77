//go:build legacy

// Package rubyclient tests the Ruby client library with real Ruby and a real fleet.
package rubyclient

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"example.org/muster/internal/testkit/fleettest"
)

// script writes a script that has the usual first lines, and returns its path.
func script(t *testing.T, body string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "script.rb")
	fleettest.Check(t, os.WriteFile(path, []byte("require 'mcollective'\ninclude MCollective::RPC\n"+body), 0o600))
	return path
}

// marking returns Ruby's arguments for a shell command that leaves the mark.
func marking(m *fleettest.Mark, then string) string {
	return fmt.Sprintf(":command => %%q{%s%s}", strings.TrimPrefix(m.Call()[3], "command="), then)
}

// withEnv returns a copy of a fleet whose commands have more variables.
func withEnv(f *fleettest.Fleet, env ...string) *fleettest.Fleet {
	changed := *f
	changed.Env = env
	return &changed
}

func TestTheAPI(t *testing.T) {
	t.Parallel()
	f := fleettest.Up(t, "--nodes", "3", "--agents", "shell")
	f.MCO("ruby", "testdata/api.rb").Expect(0, "All checks passed.")
}

func TestAChangeNeedsAChoiceOfNodes(t *testing.T) {
	t.Parallel()
	f := fleettest.Up(t, "--nodes", "2", "--agents", "shell")
	m := f.Mark()
	// Neither another client's agent nor a discovery is a choice of nodes.
	change := script(t, `options = rpcoptions
		rpcclient("rpcutil", :options => options)
		shell = rpcclient("shell", :options => options)
		shell.discover
		shell.run(`+marking(m, "")+`)`)
	for _, flags := range [][]string{nil, {"-a"}, {"--limit", "1"}} {
		f.MCO(append([]string{"ruby", change}, flags...)...).Expect(1, "there is no filter", "nothing was sent")
	}
	withEnv(f, "MCOLLECTIVE_EXTRA_OPTS=--all").MCO("ruby", change).Expect(1, "there is no filter")
	f.MCO("ruby", change, "-I", "").Expect(1, "empty")
	f.MCO("ruby", change, "--nodes", os.DevNull).Expect(0, "No request sent")
	m.Expect()

	f.MCO("ruby", change, "-I", "node2.lab").Expect(0)
	m.Expect("node2.lab")
	f.MCO("ruby", change, "--all").Expect(0)
	f.MCO("ruby", "--all", change).Expect(0)
	m.Expect("node1.lab", "node1.lab", "node2.lab", "node2.lab", "node2.lab")
}

func TestATerminalIsAskedOnceForEachCall(t *testing.T) {
	t.Parallel()
	f := fleettest.Up(t, "--nodes", "1", "--agents", "shell")
	m := f.Mark()
	twice := script(t, `shell = rpcclient("shell"); 2.times { shell.run(`+marking(m, "")+`) }`)
	answer := func(text string) fleettest.Result {
		keys, tty, err := pty.Open()
		fleettest.Check(t, err)
		defer keys.Close()
		defer tty.Close()
		go io.Copy(io.Discard, keys) //nolint:errcheck // It ends with an error when the terminal closes.
		_, err = keys.WriteString(text)
		fleettest.Check(t, err)
		cmd := f.Command("mco", "ruby", twice)
		cmd.Stdin, cmd.Stderr = tty, tty
		return fleettest.Start(t, cmd).Wait()
	}
	answer("n\n").Expect(1)
	m.Expect()
	answer("y\nn\n").Expect(0)
	m.Expect("node1.lab", "node1.lab")
}

func TestBatchesStop(t *testing.T) {
	t.Parallel()
	f := fleettest.Up(t, "--nodes", "2", "--agents", "shell")
	run := func(body string, flags ...string) fleettest.Result {
		args := []string{"ruby", script(t, body), "--all", "--batch", "1", "--batch-sleep", "0"}
		return f.MCO(append(args, flags...)...)
	}
	m := f.Mark()
	run(`rpcclient("shell").run(`+marking(m, "")+`) { |reply| sleep 0.2; exit }`).Expect(2, "node2.lab: skipped")
	m.Expect("node1.lab")

	m = f.Mark()
	failing := `rpcclient("shell").run(` + marking(m, "; false") + `)`
	run(failing).Expect(2, "node2.lab: skipped", "first failure")
	m.Expect("node1.lab")
	run(failing, "--max-failures", "100%").Expect(0)
	m.Expect("node1.lab", "node1.lab", "node2.lab")

	// Only the change that a node missed makes up for it.
	const stopped = `rpcclient("shell").run(:command => "false"); `
	run(stopped+`rpcclient("rpcutil").ping`).Expect(2, "no reply from node2.lab")
	run(stopped + `rpcclient("shell").run(:command => "true")`).Expect(0)
}

func TestANodeThatDoesNotReplyIsNoSuccess(t *testing.T) {
	t.Parallel()
	f := fleettest.Up(t, "--nodes", "2", "--agents", "shell")
	held := fmt.Sprintf(`rpcclient("shell").run(:command => %%q{%s})`, strings.TrimPrefix(f.Mark().Hold()[3], "command="))
	f.MCO("ruby", script(t, held), "-I", "node1.lab", "-t", "1").Expect(2, "node1.lab: silent")

	f.Nodes["node2.lab"].Stop()
	f.AwaitOnline("node1.lab")
	ping := "rpc = rpcclient('rpcutil')\np rpc.discover\np rpc.ping.map { |r| r[:sender] }\n"
	f.MCO("ruby", script(t, ping+"printrpcstats")).
		Expect(2, "[\"node1.lab\"]\n[\"node1.lab\"]", "1 / 2 hosts", "No response from", "node2.lab: down")
	f.MCO("ruby", script(t, ping+"p rpc.stats.noresponsefrom")).Expect(0, `["node2.lab"]`)
	f.MCO("ruby", script(t, ping), "--online").Expect(0)
	f.MCO("ruby", script(t, ping), "-I", "mistyped.lab").Expect(2, "mistyped.lab: down")
}

func TestAScriptFindsMustersMco(t *testing.T) {
	t.Parallel()
	f := fleettest.Up(t, "--nodes", "1")
	decoy := t.TempDir()
	fleettest.Check(t, os.WriteFile(filepath.Join(decoy, "mco"), []byte("#!/bin/sh\necho another mco >&2\n"), 0o700))
	ping := script(t, `puts rpcclient("rpcutil").ping.first[:sender]`)
	run := func(path string) fleettest.Result {
		cmd := exec.Command("ruby", ping, "--config", f.UserConfig(f.User))
		cmd.Env = append(f.Command("mcod").Env, "PATH="+path, "MUSTER_MCO=",
			"RUBYLIB="+filepath.Join(fleettest.Root(t), "internal/legacy/rubyclient/lib"))
		return fleettest.Start(t, cmd).Wait()
	}
	run(decoy+":"+f.Bin).Expect(0, "node1.lab")
	run(decoy).Expect(1, "set MUSTER_MCO")
}

func TestSignalsReachRubyAndTheLibraryIsRemoved(t *testing.T) {
	t.Parallel()
	temp := t.TempDir()
	f := withEnv(fleettest.New(t, "--nodes", "1"), "TMPDIR="+temp)
	p := f.StartMCO("ruby", script(t, `trap("TERM") { exit 7 }; warn "waiting"; sleep`))
	p.AwaitOutput("waiting")
	p.Signal(syscall.SIGTERM)
	p.Wait().Expect(7)
	if left, err := os.ReadDir(temp); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}
