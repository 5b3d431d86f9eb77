//go:build unix

// Package approvals_test proposes, approves and runs calls through mco and the Go API, with a broker and
// nodes as separate processes.
package approvals_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
	"example.org/muster/internal/wire/protocol"
)

const dev1, web1, web2 = "dev1", "web1", "web2"

type outcomes = map[string]client.Outcome

// A team is a fleet with the groups and the policy that the manual shows, for shell, filemgr
// and bundle.
type team struct {
	*fleettest.Fleet
	t *testing.T
	// callerKind is "cert=" or "sshkey=".
	callerKind string
}

func manual(t *testing.T) string {
	return fleettest.Read(t, filepath.Join(fleettest.Root(t), "docs", "approvals.md"))
}

// newTeam starts nothing.
func newTeam(t *testing.T, provider string) *team {
	t.Parallel()
	nodes := t.TempDir()
	for node, environment := range map[string]string{dev1: "development", web1: "production", web2: "production"} {
		fleettest.Check(t, os.Mkdir(filepath.Join(nodes, node), 0o700))
		fleettest.Check(t, os.WriteFile(filepath.Join(nodes, node, "facts.yaml"), []byte("environment: "+environment), 0o600))
	}
	m := &team{t: t, callerKind: map[string]string{"x509": "cert=", "sshkey": "sshkey=", "psk": "identity="}[provider]}
	m.Fleet = fleettest.New(t, "--fleet", nodes, "--security", provider, "--agents", "shell,filemgr,bundle",
		"--user", "carol", "--user", "alice", "--user", "bob")
	m.User = "alice"
	shownFile := regexp.MustCompile("(?s)\n`(policies/[a-z.]+)`[^\n]*:\n\n```\n(.*?)```")
	for _, file := range shownFile.FindAllStringSubmatch(manual(t), -1) {
		for _, node := range m.Names {
			m.write(m.NodeFile(node, file[1]), strings.ReplaceAll(file[2], "cert=", m.callerKind))
			if file[1] == "policies/shell.policy" {
				m.write(m.NodeFile(node, "policies/filemgr.policy"), strings.Replace(file[2], "run start", "put", 1))
				m.write(m.NodeFile(node, "policies/bundle.policy"), strings.Replace(file[2], "run start", "install", 1))
			}
		}
	}
	return m
}

func startTeam(t *testing.T) *team {
	m := newTeam(t, "x509")
	m.StartAll()
	return m
}

// write makes a file, which is below the fleet's folder unless its path is absolute, and returns its path.
func (m *team) write(path, text string) string {
	if !filepath.IsAbs(path) {
		path = filepath.Join(m.Dir, path)
	}
	fleettest.Check(m.t, os.MkdirAll(filepath.Dir(path), 0o700))
	fleettest.Check(m.t, os.WriteFile(path, []byte(text), 0o700))
	return path
}

func (m *team) as(user string, args ...string) fleettest.Result {
	m.t.Helper()
	defer func(before string) { m.User = before }(m.User)
	m.User = user
	return m.MCO(args...)
}

func (m *team) clientOf(user string) *client.Client {
	defer func(before string) { m.User = before }(m.User)
	m.User = user
	return m.Client()
}

// propose runs a command of alice's with --propose, and returns the id, which must be all of stdout.
func (m *team) propose(args ...string) string {
	m.t.Helper()
	r := m.MCO(append(args, "--propose", "--reason", "CHG-1")...).Expect(0)
	id := strings.TrimSuffix(r.Stdout, "\n")
	if !protocol.ValidID(id) {
		m.t.Fatalf("stdout is not an id: %v", r)
	}
	return id
}

// approved is like propose, and bob then approves.
func (m *team) approved(args ...string) string {
	m.t.Helper()
	id := m.propose(args...)
	m.as("bob", "approvals", "approve", id, "--yes").Expect(0)
	return id
}

func (m *team) stopWeb2() {
	m.Nodes[web2].Stop()
	m.AwaitOnline(dev1, web1)
}

func (m *team) startWeb2() {
	m.StartNode(web2)
	m.AwaitOnline(m.Names...)
}
