package trust_test

import (
	"os"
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
// for the network. Node certificates are short, so that the node renews.
func TestGettingStarted(t *testing.T) {
	t.Parallel()
	h, port, token := newHost(t), freePort(t), ""
	pkitest.Write(t, h.path("first/broker.cfg.d/short.cfg"), "broker.node_cert_lifetime = 30s")
	steps := readGuide("../../docs/getting-started.md")
	var node *fleettest.Process
	var ran []string
	for _, s := range steps {
		line := strings.NewReplacer("TOKEN", token, "first.example.com", "localhost").Replace(s.command)
		args, dir := pkitest.Must(shellquote.Split(line)), h.path(s.host)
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
		case starts("mcod init"):
			args = append(args, "--dir", dir, "--port", port)
		case starts("mcod join"):
			args = append(args, "--dir", dir)
		case starts("mco ") && s.host == "first":
			args = append(args, "--config", dir+"/client.cfg")
		}
		if starts("mco cert renew") {
			node.AwaitOutput("renewed this node's certificate")
		}

		r, refused := h.run(args[0], args[1:]...), strings.Contains(strings.Join(s.output, ""), "refused")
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
	}
	for _, command := range []string{"mcod init", "mco token create", "mcod join", "mco rpc", "mco cert issue", "mco cert renew", "mco cert revoke"} {
		if !slices.ContainsFunc(ran, func(line string) bool { return strings.HasPrefix(line, command) }) {
			t.Errorf("the guide no longer runs %s", command)
		}
	}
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
