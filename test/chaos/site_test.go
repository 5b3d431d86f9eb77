//go:build chaos && linux

package chaos_test

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"example.org/muster/internal/testkit/fleettest"
)

const (
	// survivor is never killed, nor is the first broker, so that a leak shows.
	survivor = "node1.lab"
	// cramped has its state and its audit log on a small disk.
	cramped = "node2.lab"
	// strict denies the action named guarded.
	strict = "node3.lab"
	// control is the host that mco runs on.
	control = "control"
)

// A site is three brokers and six nodes, all separate processes. Every
// connection to a broker passes through its host's link.
type site struct {
	*fleettest.Fleet
	t       *testing.T
	cluster *fleettest.Cluster
	brokers [3]*fleettest.Process
	links   map[string]*link
	// mcod is the program that nodes run.
	mcod string
}

// The agent's actions are changing ones. Each run leaves its request as a marker.
const (
	markSchema = `{"metadata": {"name": "mark", "timeout": 20, "provider": "external"}, "actions": [
  {"action": "quick", "input": {"tag": {"type": "string"}}},
  {"action": "slow", "input": {"tag": {"type": "string"}}},
  {"action": "guarded", "input": {"tag": {"type": "string"}}}]}`
	markProgram = `#!/bin/sh
case $CHORIA_EXTERNAL_PROTOCOL in *activation*) echo '{"activate":true}' >"$2"; exit;; esac
read -r request <"$1"
[ -n "$request" ] || exit 1
printf '%%s\n' "$request" >>'%s'
case $request in *'"slow"'*) sleep 0.5;; esac
echo '{"statuscode":0,"statusmsg":"OK","data":{}}' >"$2"`
)

func newSite(t *testing.T, mcod string) *site {
	s := &site{Fleet: fleettest.New(t, "--nodes", "6", "--agents", "mark"), t: t, links: map[string]*link{}, mcod: mcod}
	s.cluster = s.Cluster()
	s.cluster.Join()
	connect := func(host, file string) {
		s.links[host] = &link{}
		s.Append(file, "plugin.nats.randomize = true")
		for i, port := range s.cluster.Ports {
			s.Append(file, fmt.Sprintf("plugin.nats.pool.%d.host = 127.0.0.1\nplugin.nats.pool.%[1]d.port = %d", i+1, s.links[host].forward(t, "127.0.0.1:"+port)))
		}
	}
	connect(control, s.UserConfig(s.User))
	for _, node := range s.Names {
		connect(node, s.NodeFile(node, "server.cfg"))
		dir := s.NodeFile(node, "lib", "mcollective", "agent")
		fleettest.Check(t, os.MkdirAll(dir, 0o755))
		s.Append(filepath.Join(dir, "mark.json"), markSchema)
		fleettest.Check(t, os.WriteFile(filepath.Join(dir, "mark"), fmt.Appendf(nil, markProgram, s.NodeFile(node, "markers")), 0o755))
		s.Append(s.NodeFile(node, "server.cfg"), "libdir = lib", "plugin.rpcaudit.logfile = state/audit.log")
	}
	policy := s.NodeFile(strict, "policies", "mark.policy")
	fleettest.Check(t, os.WriteFile(policy, []byte("deny\t*\tguarded\t*\t*\n"+fleettest.Read(t, policy)), 0o600))

	disk := s.NodeFile(cramped, "state")
	fleettest.Check(t, os.Mkdir(disk, 0o700))
	if err := syscall.Mount("tmpfs", disk, "tmpfs", 0, "size=48m,mode=700"); err != nil {
		t.Fatalf("mounting a small disk: %v; `make chaos` gives the test a mount namespace of its own", err)
	}
	t.Cleanup(func() { fleettest.Check(t, syscall.Unmount(disk, syscall.MNT_DETACH)) })
	return s
}

func (s *site) startBroker(i int) { s.brokers[i] = s.cluster.Launch(i) }

func (s *site) startNode(node string) {
	cmd := s.Command("mcod", "--config", s.NodeFile(node, "server.cfg"))
	cmd.Path = s.mcod
	s.Nodes[node] = fleettest.Start(s.t, cmd)
}

// start starts whatever is not running, and waits until all is well.
func (s *site) start() {
	for i, p := range s.brokers {
		if p == nil || !p.Running() {
			s.startBroker(i)
		}
	}
	for _, node := range s.Names {
		if p := s.Nodes[node]; p == nil || !p.Running() {
			s.startNode(node)
		}
	}
	for _, p := range s.brokers {
		p.AwaitOutput("the cluster's store is open")
	}
	s.AwaitOnline(s.Names...)
}
