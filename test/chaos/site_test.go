//go:build chaos && linux

package chaos_test

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"example.org/muster/internal/mcod/lab"
	"example.org/muster/internal/testkit/fleettest"
)

const (
	// survivor is never killed, nor is the first broker, so that a leak shows.
	survivor = "node1.lab"
	// smallDiskNode has its state and its audit log on a small disk.
	smallDiskNode = "node2.lab"
	// denyingNode denies the action named guarded.
	denyingNode = "node3.lab"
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
	// monitors holds the addresses of /metrics for the node and the broker that are never killed.
	monitors map[string]string
	// mcod is the program that nodes run.
	mcod string
}

// None of the agent's actions is read-only. Each run appends its request to a file of markers.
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
	s.monitors = map[string]string{}
	for daemon, file := range map[string]string{"node": s.NodeFile(survivor, "server.cfg"), "broker": s.cluster.Config(0)} {
		port, err := lab.FreePort()
		fleettest.Check(t, err)
		s.monitors[daemon] = "127.0.0.1:" + port
		s.Append(file, "monitor.listen = "+s.monitors[daemon])
	}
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
	policy := s.NodeFile(denyingNode, "policies", "mark.policy")
	fleettest.Check(t, os.WriteFile(policy, []byte("deny\t*\tguarded\t*\t*\n"+fleettest.Read(t, policy)), 0o600))

	disk := s.NodeFile(smallDiskNode, "state")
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

// start starts whatever is not running, and waits until the store is open and every node is connected.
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
