//go:build legacy

package legacy

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.org/muster/internal/testkit/fleettest"
)

// A fleet has two nodes of each kind, "new" for mcod and "old" for mcollectived. The
// first of a kind is a web server and the second a database.
type fleet struct {
	t        *testing.T
	dir      string
	settings string
	nodes    map[string]*daemon
	// ours and theirs run the two programs called mco.
	ours, theirs func(args ...string) outcome
}

func testdata(t *testing.T, name string) string {
	path, err := filepath.Abs(filepath.Join("testdata", name))
	fleettest.Check(t, err)
	return path
}

func rubyEnv(t *testing.T) []string {
	return []string{"RUBYOPT=-W0 -r" + testdata(t, "ruby/old_ruby.rb")}
}

func startFleet(t *testing.T, collective, settings string, kinds ...string) *fleet {
	f := &fleet{t: t, dir: t.TempDir(), nodes: map[string]*daemon{}}
	f.settings = fmt.Sprintf("collectives = %s\nmain_collective = %[1]s\nlogger_type = console\nlibdir = %s\n%s", collective, testdata(t, "site"), settings)
	for _, kind := range kinds {
		f.add(kind+"1", "")
		f.add(kind+"2", "")
	}
	f.ours, f.theirs = f.clients("")
	if len(kinds) > 0 {
		f.awaitNodes()
	}
	return f
}

func (f *fleet) clients(more string) (ours, theirs func(...string) outcome) {
	file := write(f.t, filepath.Join(f.t.TempDir(), "client.cfg"), f.settings+"identity = desk\nloglevel = error\ncolor = 0\ndiscovery_timeout = 2\nconnection_timeout = 30\n"+more)
	mco := func(path string, env []string) func(...string) outcome {
		return func(args ...string) outcome {
			return run(env, slices.Concat([]string{path}, args, []string{"--config", file})...)
		}
	}
	return mco(binary(f.t, "mco"), nil), mco("/usr/bin/mco", rubyEnv(f.t))
}

func (f *fleet) add(name, more string) {
	dir := filepath.Join(f.dir, name)
	facts, classes := "role: web\ncpus: 4\nkernel: '5.4'\nos: {family: Debian}\n", "base\nrole::web\n"
	if strings.HasSuffix(name, "2") {
		facts, classes = "role: db\ncpus: 32\nkernel: '5.10'\nos: {family: RedHat}\n", "base\nrole::db\n"
	}
	settings := f.settings + fmt.Sprintf("identity = %s\nplugin.yaml = %s\nclassesfile = %s\n",
		name, write(f.t, filepath.Join(dir, "facts.yaml"), facts), write(f.t, filepath.Join(dir, "classes.txt"), classes))
	write(f.t, filepath.Join(dir, "plugin.d", "deploy.cfg"), "zone = eu\n")
	program, env := "/usr/sbin/mcollectived", rubyEnv(f.t)
	if strings.HasPrefix(name, "old") {
		settings += "factsource = file\nlibdir = " + testdata(f.t, "ruby") + "\n"
	} else {
		program, env = binary(f.t, "mcod"), nil
		settings += "statedir = state\nfacts.builtin = false\nagents = deploy\n"
		write(f.t, filepath.Join(dir, "policies", "rpcutil.policy"), "policy default allow\ndeny\t*\tcollective_info\t*\t*\n")
		write(f.t, filepath.Join(dir, "policies", "deploy.policy"), "policy default allow\n")
	}
	f.nodes[name] = start(f.t, env, program, "--no-daemonize", "--config", write(f.t, filepath.Join(dir, "server.cfg"), settings+more))
}

// awaitNodes waits until every node answers a call to rpcutil.
func (f *fleet) awaitNodes() {
	f.t.Helper()
	args := []string{"rpc", "rpcutil", "ping", "--timeout", "3"}
	for name := range f.nodes {
		args = append(args, "-I", name)
	}
	eventually(f.t, patience, func() error {
		got := f.ours(append(args, "--json")...)
		if got.status != 0 || strings.Count(got.stdout, `"pong"`) != len(f.nodes) {
			return fmt.Errorf("not all nodes answer: %v", got)
		}
		return nil
	})
}

// named returns the fleet's nodes whose names end in one of the digits, sorted.
func (f *fleet) named(digits string) (names []string) {
	for name := range f.nodes {
		if strings.ContainsAny(name, digits) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// expect waits for a command to end with a status, and to print these texts.
func expect(t *testing.T, mco func(...string) outcome, args []string, status int, texts ...string) {
	t.Helper()
	eventually(t, commandPatience, func() error {
		got := mco(args...)
		if got.status != status {
			return fmt.Errorf("mco %q: %v", args, got)
		}
		return holds(strings.Join(strings.Fields(got.stdout+got.stderr), " "), texts...)
	})
}

func words(s string) []string { return strings.Fields(s) }
