package trust_test

import (
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/kballard/go-shellquote"

	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
	"example.org/muster/internal/testkit/pkitest"
)

// teamFleet starts one node with the shell and system agents, for alice and bob.
func teamFleet(t *testing.T, scheme string) *fleettest.Fleet {
	return fleettest.Up(t, "--security", scheme, "--nodes", "1", "--agents", "shell,system",
		"--user", "alice", "--user", "bob")
}

func mcoAs(f *fleettest.Fleet, user string, args ...string) fleettest.Result {
	return f.MCO(append(args, "--config", f.UserConfig(user))...)
}

// installPolicy replaces a file of the first node by renaming.
func installPolicy(t *testing.T, f *fleettest.Fleet, name, text string) {
	path := f.NodeFile(f.Names[0], "policies", name)
	fleettest.Check(t, os.Rename(pkitest.Write(t, path+".new", text), path))
}

// The manual's policy is installed as written, and its commands run as written. Only the kind of
// the caller ids differs between the providers.
func TestTheManualLimitsAnOperator(t *testing.T) {
	const manual = "../../docs/policies.md"
	policy := regexp.MustCompile("(?s)## Limiting an operator\n.*?```\n(.*?)```").
		FindStringSubmatch(fleettest.Read(t, manual))
	steps := slices.DeleteFunc(readGuide(manual), func(s step) bool { return s.host == "" })
	if policy == nil || len(steps) < 5 {
		t.Fatal("the manual has no walk")
	}
	for scheme, kind := range map[string]string{"x509": "cert=", "sshkey": "sshkey="} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			f := teamFleet(t, scheme)
			local := strings.NewReplacer("cert=", kind, "policies/", f.NodeFile(f.Names[0], "policies")+"/").Replace
			installPolicy(t, f, "shell.policy", local(policy[1]))
			for _, s := range steps {
				args := pkitest.Must(shellquote.Split(local(s.command)))[1:]
				if args[0] != "policy" { // There, --config names a node's file.
					args = append(args, "--config", f.UserConfig(s.host))
				}
				r, code := f.MCO(args...), 0
				if strings.Contains(strings.Join(s.output, ""), "denied") {
					code = 2
				}
				if r.Code != code || !s.shows(r.Stdout+r.Stderr) {
					t.Fatalf("%s$ %s\n%s\nbut the manual shows:\n%s", s.host, s.command, r, strings.Join(s.output, "\n"))
				}
			}
			var ran []string
			for line := range strings.Lines(fleettest.Read(t, f.NodeFile(f.Names[0], "audit.log"))) {
				var entry struct {
					Event, Agent, Caller string
					Reason               string `json:"call_reason"`
					Data                 struct{ Command string }
				}
				fleettest.Check(t, json.Unmarshal([]byte(line), &entry))
				if entry.Event == "request" && entry.Agent == "shell" {
					ran = append(ran, entry.Caller+": "+entry.Data.Command+": "+entry.Reason)
				}
			}
			if want := []string{kind + "bob: uname: ", kind + "bob: id: INC-4711"}; !slices.Equal(ran, want) {
				t.Errorf("the node ran %q, want %q", ran, want)
			}
		})
	}
}

func TestAPolicyNamesACallerByKey(t *testing.T) {
	for _, scheme := range []string{"x509", "sshkey"} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			f := teamFleet(t, scheme)
			names := strings.Fields(mcoAs(f, "bob", "policy", "whoami").Expect(0, "=bob\nkey=SHA256:").Stdout)
			installPolicy(t, f, "groups", "pinned "+names[1]+"\n")
			installPolicy(t, f, "shell.policy", "allow\tpinned\t*\t*\n")
			mcoAs(f, "bob", "shell", "run", "true", "--all").Expect(0)
			mcoAs(f, "alice", "shell", "run", "true", "--all").Expect(2, "denied")

			// The key also decides a data function, in a filter and through get_data.
			installPolicy(t, f, "system.policy", "allow\tpinned\t*\t*\n")
			getData := []string{"rpc", "rpcutil", "get_data", "source=disk", "query=/"}
			mcoAs(f, "bob", getData...).Expect(0)
			mcoAs(f, "bob", "find", "-S", "disk('/').used_percent>=0").Expect(0, f.Names[0])
			mcoAs(f, "alice", getData...).Expect(2, "system.policy")
		})
	}
}

func TestADenialSaysWhichApprovalsAreNeeded(t *testing.T) {
	for scheme, want := range map[string]*client.Needs{
		"x509": {Approvals: 2, Group: "sre"}, "sshkey": {Approvals: 2, Group: "sre"}, "psk": nil,
	} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			f := teamFleet(t, scheme)
			installPolicy(t, f, "groups", "sre cert=ann cert=cat\n")
			installPolicy(t, f, "shell.policy", "allow with 2 of sre\t*\t*\t*\nallow\t*\t*\t*\n")
			mark := f.Mark()
			for _, flag := range []string{"--quiet", "--dry-run", "noop=true"} {
				r := f.MCO(mark.Call("--all", "--json", flag)...).Expect(2, "needs the approval of 2 members of sre")
				got := r.Entries()[f.Names[0]].Needs
				if (got == nil) != (want == nil) || got != nil && *got != *want {
					t.Errorf("%s: got %+v, want %+v", flag, got, want)
				}
				if strings.Contains(r.Stderr, "--propose") != (want != nil) {
					t.Errorf("%s: the advice is wrong: %s", flag, r)
				}
			}
			mark.Expect()
		})
	}
}
