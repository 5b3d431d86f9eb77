package install_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/internal/bundle"
	"example.org/muster/internal/testkit/fleettest"
	"example.org/muster/internal/testkit/pkitest"
	"example.org/muster/internal/wire/protocol"
)

func TestBundles(t *testing.T) {
	bin := build(t)
	for name, test := range map[string]func(*fleet){
		"parts replace the node's own": partsReplaceOwn,
		"bad bundles change nothing":   badBundlesChangeNothing,
		"the serial only rises":        serialOnlyRises,
		"unconfirmed is undone":        unconfirmedIsUndone,
		"killed at each step":          killedAtEachStep,
		"reset and opting out":         resetAndOptingOut,
		"damaged files":                damagedFiles,
		"deltas":                       deltas,
		"catching up":                  catchingUp,
		"lying broker":                 lyingBroker,
		"approvals":                    approvals,
	} {
		for _, scheme := range []string{"x509", "sshkey"} {
			t.Run(name+"/"+scheme, func(t *testing.T) {
				t.Parallel()
				test(newFleet(t, bin, scheme))
			})
		}
	}
}

const (
	greetDescription = `{"metadata": {"name": "greet", "provider": "external"}, "actions": [{"action": "hello", "read_only": true}]}`
	greetProgram     = `#!/bin/sh
echo '{"activate": true, "statuscode": 0, "data": {"said": "hello"}}' > "$2"
`
)

func withAgent(fs files, program string) files {
	return fs.with("agents/greet.json", greetDescription).with("agents/greet", program).
		with("policies/greet.policy", "allow\t@alice\t*\t*\t*\n")
}

func partsReplaceOwn(f *fleet) {
	own := f.NodeFile(f.node, "server.cfg.d", "own.cfg")
	f.write(own, "data.value.own = yes\nmax_queue = 3d\n")
	f.StartAll()
	f.expectInForce("")
	one := f.sign("alice", 1, withAgent(version("one"), greetProgram).
		with("server.cfg.d/log.cfg", "loglevel = error\n").with("modules/big", strings.Repeat("x", 1<<20)))

	preview := bundle.InstallInputs(one.signed)
	preview["noop"] = json.RawMessage("true")
	f.expect(f.call("alice", bundle.Agent, bundle.Install, preview), client.OK, `"changed":true`)
	f.expectInForce("")

	f.push(one)
	f.expectInForce("one")
	f.MCO("rpc", "greet", "hello", "--json").Expect(0, `"said"`)
	f.expect(f.call("alice", "data", "get", agents.Inputs{"key": agents.Text("own")}), client.OK, `"exists":false`)
	f.expect(f.call("alice", "data", "get", agents.Inputs{"key": agents.Text("max_queue")}), client.OK, "3d")
	if log := f.Nodes[f.node].Stderr(); strings.Contains(log, "is confirmed") {
		f.t.Errorf("the bundle's loglevel has no effect:\n%s", log)
	}
	again := f.signPacked("alice", 1, []byte(fleettest.Read(f.t, filepath.Join(f.folder, one.Digest.String()))))
	f.expect(f.install(again), client.OK, `"changed":false`)
	f.expect(f.confirm(one), client.OK, `"changed":false`)
	f.mcod("bundle", "status").Expect(0, "bundle 1", f.text("@alice"))
	f.mcod("--check").Expect(0)

	f.push(f.sign("alice", 2, files{"data/common.yaml": "other: 1\n"}))
	f.expectInForce("")
	f.expect(f.call("alice", "data", "get", agents.Inputs{"key": agents.Text("own")}), client.OK, `"yes"`)
	var previous bundle.Packed
	got := f.call("alice", bundle.Agent, bundle.Get, agents.Inputs{"digest": agents.Text(one.Digest.String())})
	fleettest.Check(f.t, json.Unmarshal(got.Data, &previous))
	if previous.BundleID != one.BundleID || protocol.Sum(previous.Content) != one.Digest {
		f.t.Errorf("get returns %v, want %v", previous.BundleID, one.BundleID)
	}
	fleettest.Eventually(f.t, "the old bundle's files are removed", func() bool {
		_, err := os.Stat(f.NodeFile(f.node, "state", "bundles", "1"))
		return os.IsNotExist(err)
	})
}

func badBundlesChangeNothing(f *fleet) {
	f.StartAll()
	f.push(f.sign("alice", 1, version("one")))
	two := func(path, text string) files { return version("two").with(path, text) }
	exposed := filepath.Join(f.folder, "facts.yaml")
	f.write(exposed, "")
	fleettest.Check(f.t, os.Chmod(exposed, 0o666))
	for want, fs := range map[string]files{
		"any user can change":                             two("server.cfg.d/x.cfg", "plugin.yaml = "+exposed),
		"policies/shell.policy:2:":                        two("policies/shell.policy", "\nallow @alice * * *\n"),
		"data/common.yaml:2:":                             two("data/common.yaml", "a: 1\na: 2\n"),
		"x.cfg:1: a bundle may not set rpcauthorization":  two("server.cfg.d/x.cfg", "rpcauthorization = false\n"),
		"x.cfg:2: a bundle may not set identity":          two("server.cfg.d/x.cfg", "\nIdentity = other\n"),
		"x.cfg:1: max_ttl":                                two("server.cfg.d/x.cfg", "max_ttl = soon\n"),
		"agents/greet: the agent does not load":           withAgent(version("two"), "#!/bin/sh\nexit 1\n"),
		"could not run bundle install under it: no rule":  two("policies/bundle.policy", "allow\t@bob\t*\t*\t*\n"),
		"could not run bundle confirm under it":           two("policies/bundle.policy", "allow\t@alice\tinstall\t*\t*\n"),
		"could not run bundle install under it: there is": {"policies/shell.policy": "policy default deny\n"},
		"plugin.bundle.activate_agent is off":             two("server.cfg.d/x.cfg", "plugin.bundle.activate_agent = no\n"),
		"the group is too small": two("policies/bundle.policy", "allow with 2 of sre\t@alice\t*\t*\t*\n").
			with("policies/groups", "sre @alice @bob\n"),
	} {
		f.expect(f.install(f.sign("alice", 2, fs)), client.Failed, "not installed", want)
	}

	packed := pkitest.Must(bundle.Content{{Path: "data/ab/cd/escaped"}}.Pack())
	escaping := bytes.Replace(packed, []byte("ab/cd"), []byte("../.."), 1)
	f.expect(f.install(f.signPacked("alice", 2, escaping)), client.Failed, "leads out of the bundle")
	f.expect(f.install(f.sign("alice", 2, version("two"), forStaging)), client.Failed, "do not select this node")
	f.expect(f.install(f.sign("bob", 2, version("two"))), client.Denied)
	borrowed := f.sign("bob", 2, version("two"))
	borrowed.user = "alice"
	f.expect(f.install(borrowed), client.Failed, "only its signer may push it")

	swapped := f.sign("alice", 2, version("two"))
	path := filepath.Join(f.folder, swapped.Digest.String())
	f.write(path, strings.ReplaceAll(fleettest.Read(f.t, path), "two", "owt"))
	f.expect(f.install(swapped), client.Failed, "not the one that was signed")

	f.expectInForce("one")
	left := pkitest.Must(filepath.Glob(f.NodeFile(f.node, "state", "bundles", "2*")))
	if status := f.status(); status.Highest != 1 || len(left) > 0 {
		f.t.Errorf("refused bundles left %+v and %q", status, left)
	}
}

func serialOnlyRises(f *fleet) {
	f.StartAll()
	one, two, rival := f.sign("alice", 1, version("one")), f.sign("alice", 2, version("two")), f.sign("alice", 2, version("rival"))
	later := f.sign("alice", 3, version("later"), func(h *protocol.BundleHeader) { h.Base = one.BundleID })
	f.push(one)
	f.expect(f.install(two), client.OK)
	f.expect(f.install(later), client.Failed, "awaits its confirmation")
	f.expect(f.confirm(rival), client.Failed, "does not await")
	f.expect(f.confirm(two), client.OK)
	f.expect(f.install(rival), client.Failed, "already had serial 2")
	f.expect(f.install(later), client.Failed, "made from serial 1")
	f.expect(f.install(one), client.Failed, "already had serial 2")
	f.expectInForce("two")
}

func unconfirmedIsUndone(f *fleet) {
	f.StartAll()
	f.push(f.sign("alice", 1, version("one")))
	two := f.sign("alice", 2, version("two"))
	f.expect(f.install(two), client.OK)
	f.expectInForce("two")
	f.Append(f.NodeFile(f.node, "server.cfg"), "bundle.confirm_timeout = 1s")
	f.Nodes[f.node].Signal(syscall.SIGHUP)
	f.Nodes[f.node].AwaitOutput("reloaded the configuration")
	f.expectInForce("two")
	f.expect(f.confirm(two), client.OK)

	// Under this bundle every request is too old, which no check of the policies can foresee.
	three := f.sign("alice", 3, version("three").with("server.cfg.d/x.cfg", "max_ttl = 1ns\n"))
	f.expect(f.install(three), client.OK)
	f.Nodes[f.node].AwaitOutput("was undone, because it was not confirmed within 1s")
	f.expectInForce("two")
	f.expect(f.confirm(three), client.Failed, "was undone")
	f.expect(f.install(three), client.Failed, "already had serial 3")
	f.expectAudited(`"action":"revert"`, `"serial":3`)
	f.restart()
	f.expectInForce("two")
	if status := f.status(); status.Serial != 2 || status.Highest != 3 || !strings.Contains(status.Behind, "was undone") {
		f.t.Errorf("the status is %+v", status)
	}
}

// killedAtEachStep kills the node after each file that an install writes, and on both sides of each
// change of the stored state.
func killedAtEachStep(f *fleet) {
	f.StartAll()
	f.push(f.sign("alice", 1, version("v1")))
	old, killAt := "v1", filepath.Join(f.folder, "kill-at")
	ended := map[string]int{}
	for step := byte(0); ; step++ {
		name := fmt.Sprint("v", step+2)
		p := f.sign("alice", uint64(step)+2, version(name))
		f.write(killAt, string([]byte{step}))
		acknowledged := f.runUntilKilled(bundle.Install, bundle.InstallInputs(p.signed)) &&
			f.runUntilKilled(bundle.Confirm, bundle.ConfirmInputs(p.BundleID))
		fleettest.Check(f.t, os.Remove(killAt))
		f.restart()
		got, status := f.inForce(), f.status()
		switch {
		case got != fmt.Sprint("v", status.Serial) || status.Pending.Serial != 0:
			f.t.Fatalf("step %d: the node has %s, and reports %+v", step, got, status)
		case got == name:
			ended["new"]++
		case got == old && !acknowledged:
			ended["old"]++
		default:
			f.t.Fatalf("step %d: the node has %s, between %s and %s", step, got, old, name)
		}
		old = got
		if acknowledged {
			break
		}
	}
	// There are five files, the packed bundle, and two writes of the state. Only the last makes it new.
	if ended["old"] != 9 || ended["new"] != 2 {
		f.t.Errorf("the kills ended as %v", ended)
	}
}

func resetAndOptingOut(f *fleet) {
	f.StartAll()
	one, two := f.sign("alice", 1, version("one")), f.sign("alice", 2, version("two"))
	f.push(one)
	f.offer(f.release(one))
	f.mcod("bundle", "reset").Expect(0, "This node uses its own files.")
	f.expectInForce("")
	f.expectAudited(`"action":"reset"`)
	f.restart()
	f.expectInForce("")
	f.expect(f.install(one), client.Failed, "already had serial 1")

	f.push(two)
	f.offer(f.release(one), f.release(two))
	f.Nodes[f.node].Stop()
	f.mcod("bundle", "reset").Expect(0, "when it starts")
	f.mcod("bundle", "status").Expect(0, "its own files", "mcod bundle reset")
	f.restart()
	f.expectInForce("")

	f.push(f.sign("alice", 3, version("three")))
	f.offer(f.release(f.sign("alice", 4, version("four"))))
	f.Append(f.NodeFile(f.node, "server.cfg"), "bundle.enabled = false")
	f.restart()
	f.MCO("rpc", "bundle", "status").Expect(1, "bundle.enabled is off")
	f.expectInForce("")
	f.mcod("bundle", "status").Expect(0, "turns bundles off")
}

func damagedFiles(f *fleet) {
	f.StartAll()
	f.push(f.sign("alice", 1, version("one")))
	f.Nodes[f.node].Stop()
	// A power cut can lose files that were not synced.
	dir := f.NodeFile(f.node, "state", "bundles", "1")
	f.write(filepath.Join(dir, "policies", "rpcutil.policy"), "")
	fleettest.Check(f.t, os.RemoveAll(filepath.Join(dir, "data")))
	f.mcod("--check").Expect(0, "are not those of bundle 1")
	f.restart()
	f.expectInForce("one")

	f.Nodes[f.node].Stop()
	f.Append(dir+".bundle", "x")
	f.restart()
	f.expectInForce("one")

	// The node's own policies may allow more, so it does not start without a whole copy.
	f.Nodes[f.node].Stop()
	f.write(filepath.Join(dir, "policies", "rpcutil.policy"), "")
	f.mcod("--check").Expect(1, "is damaged")
	f.mcod().Expect(1, "is damaged", "mcod bundle reset")
	f.mcod("bundle", "reset").Expect(0)
	f.restart()
	f.expectInForce("")
}
