package trust_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/kballard/go-shellquote"

	"example.org/muster/internal/testkit/fleettest"
	"example.org/muster/internal/testkit/pkitest"
)

// A step is a command of the guide, with the lines that it is shown to print.
type step struct {
	host, command string
	output        []string
}

func readGuide(path string) (steps []step) {
	for _, block := range regexp.MustCompile("(?s)```console\n(.*?)\n```").FindAllSubmatch(pkitest.Must(os.ReadFile(path)), -1) {
		for line := range strings.SplitSeq(string(block[1]), "\n") {
			if host, command, ok := strings.Cut(line, "$ "); ok {
				steps = append(steps, step{host: host, command: command})
			} else {
				steps[len(steps)-1].output = append(steps[len(steps)-1].output, line)
			}
		}
	}
	return steps
}

// shows reports whether text has each line of the step, where "..." is anything.
func (s step) shows(text string) bool {
	return !slices.ContainsFunc(s.output, func(line string) bool {
		return !regexp.MustCompile("(?m)^" + strings.ReplaceAll(regexp.QuoteMeta(line), `\.\.\.`, ".*")).MatchString(text)
	})
}

// The guide's commands run as written, each host in a directory of its own.
// Flags are added only to stand that directory in for /etc/muster, and loopback
// for the network, and cp stands in for scp. Node certificates are short, so that the node renews.
func TestGettingStarted(t *testing.T) {
	t.Parallel()
	port, token := freePort(t), ""
	hosts := map[string]*host{"admin": newHost(t), "first": newHost(t), "web01": newHost(t), "laptop": newHost(t)}
	pkitest.Write(t, hosts["first"].path("etc/broker.cfg.d/short.cfg"), "broker.node_cert_lifetime = 30s")
	steps := readGuide("../../docs/getting-started.md")
	var node *fleettest.Process
	var ran []string
	for _, s := range steps {
		h := hosts[s.host]
		line := strings.NewReplacer("TOKEN", token, "first.example.com", "localhost", "~", h.dir).Replace(s.command)
		args, dir := pkitest.Must(shellquote.Split(line)), h.path("etc")
		starts := func(prefix string) bool { return strings.HasPrefix(line, prefix) }
		switch {
		case line == "mcod broker &":
			h.start("broker", "--config", dir+"/broker.cfg").AwaitOutput("the broker is listening")
			continue
		case line == "mcod &":
			node = h.start("--config", dir+"/server.cfg")
			continue
		case starts("mcod init broker"):
			args = append(args, "--config", dir+"/broker.cfg")
		case starts("mcod init"), starts("mcod join"):
			args = append(args, "--dir", dir)
		case starts("mco init"):
			args = append(args, "--port", port)
		case starts("printf "):
			args = []string{"sh", "-c", line}
		case starts("scp "):
			args[0] = "cp"
			remote := strings.NewReplacer("root@localhost:", hosts["first"].dir+"/", "laptop:", hosts["laptop"].dir+"/")
			for i := range args {
				args[i] = remote.Replace(args[i])
			}
		}
		if starts("mco cert renew") {
			node.AwaitOutput("renewed this node's certificate")
		}

		r := h.run(args[0], args[1:]...)
		refused := regexp.MustCompile("refused|denied").MatchString(strings.Join(s.output, ""))
		if line == "mco ping" && r.Code != 0 { // The node may still be connecting.
			fleettest.Eventually(t, "the node answers",
				func() bool { r = h.run(args[0], args[1:]...); return r.Code == 0 })
		}
		if (r.Code != 0) != refused || !s.shows(r.Stdout+r.Stderr) {
			t.Fatalf("%s$ %s\nexit %d:\n%s%s\nbut the guide shows:\n%s",
				s.host, s.command, r.Code, r.Stdout, r.Stderr, strings.Join(s.output, "\n"))
		}
		if starts("mco token create") {
			token = strings.TrimSpace(r.Stdout)
		}
		ran = append(ran, line)
		expectNoCallerKey(t, hosts["first"].dir, hosts["admin"].path(".muster/admin"))
	}
	for _, command := range []string{
		"mco init", "mcod init --from", "mco token create", "mcod join", "mco rpc",
		"mco cert issue", "mco bundle push", "mco cert renew", "mco cert revoke",
	} {
		if !slices.ContainsFunc(ran, func(line string) bool { return strings.HasPrefix(line, command) }) {
			t.Errorf("the guide no longer runs %s", command)
		}
	}
}

// expectNoCallerKey fails if any file below dir holds one of the administrator's keys.
func expectNoCallerKey(t *testing.T, dir, admin string) {
	t.Helper()
	for _, name := range []string{"caller-ca.key", "operator.key"} {
		base64Line := strings.Split(string(pkitest.Must(os.ReadFile(filepath.Join(admin, name)))), "\n")[1]
		// The running broker may remove a file or a folder at any moment.
		_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
			if text, _ := os.ReadFile(path); strings.Contains(string(text), base64Line) {
				t.Fatalf("%s holds the administrator's %s", path, name)
			}
			return nil
		})
	}
}

func TestSettingUpTwiceOrWronglyChangesNothing(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	initBroker := func(file, dir string) fleettest.Result { return h.run("mcod", "init", "--from", file, "--dir", dir) }
	const setup = ".muster/broker.setup"
	h.run("mco", "init", "localhost", "--operator", "alice").Expect(0)
	h.run("mco", "init", "localhost").Expect(0, "nothing changed")
	h.run("mco", "init", "127.0.0.2").Expect(1, "already holds the fleet of localhost:4222")
	h.run("mco", "init", "localhost", "--operator", "bob", "--dir", "other").Expect(0, "export MCO_CONFIG=")

	initBroker(setup, "etc").Expect(0, "Made a broker")
	initBroker(setup, "etc").Expect(0, "nothing changed")
	initBroker("other/broker.setup", "etc").Expect(1, "belongs to another fleet")
	initBroker(setup, ".muster").Expect(1, "keys that can call")
	initBroker(".muster/admin/operator.key", "new").Expect(1, "not the broker.setup")
	initBroker("", "new").Expect(1)
	if _, err := os.Stat(h.path("new")); err == nil {
		t.Error("a refused setup wrote files")
	}

	h.run("mcod", "init", "--host", "broker.example.com", "--port", freePort(t), "--operator", "alice", "--dir", "trial").
		Expect(0, "This is for trials")
	h.run("mcod", "broker", "doctor", "--config", "trial/broker.cfg").Expect(2, "can command the fleet")
}

func TestALabRunsUnderEachProvider(t *testing.T) {
	for scheme, caller := range map[string]string{"x509": "cert=operator", "psk": "identity=operator", "sshkey": "sshkey=operator"} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			h := newHost(t)
			for range 2 { // The second run starts from the first one's keys.
				h.run("mcod", "lab", "--security", scheme, "--nodes", "3", "--dir", "lab", "--", "mco", "rpc", "rpcutil", "ping").
					Expect(0, "node3.lab")
			}
			audit := string(pkitest.Must(os.ReadFile(h.path("lab/nodes/node1.lab/audit.log"))))
			if !strings.Contains(audit, caller) {
				t.Errorf("the audit log does not name %s:\n%s", caller, audit)
			}
		})
	}
}
