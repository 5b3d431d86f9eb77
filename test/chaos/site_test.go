//go:build chaos && linux

package chaos_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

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

	storeIsOpen = "the cluster's store is open"
)

// A site is three brokers and six nodes, all separate processes. Every
// connection to a broker passes through its host's link.
type site struct {
	*fleettest.Fleet
	t        *testing.T
	cluster  *fleettest.Cluster
	brokers  [3]*broker
	links    map[string]*fleettest.Link
	nodeDisk disk
	// monitors holds the ports of the node and the broker that are never killed.
	monitors map[string]fleettest.Monitor
	// starts holds every process that each daemon has had.
	starts map[string][]*fleettest.Process
	// mcod is the program that nodes run.
	mcod string
}

type broker struct {
	*fleettest.Process
	monitor fleettest.Monitor
	disk    disk
	// emptied is true from the loss of its state until it has copied the store.
	emptied bool
}

// Each run of an action appends a start mark and an end mark to one file that all nodes share.
// The order of its lines is therefore the order of events, and no clock is needed.
//
// The mark agent prints one line. The shell agent runs printProgram, which prints many.
const (
	markSchema = `{"metadata": {"name": "mark", "timeout": 5, "provider": "external"}, "actions": [
  {"action": "quick", "input": {"tag": {"type": "string"}}},
  {"action": "slow", "input": {"tag": {"type": "string"}}},
  {"action": "approved", "input": {"tag": {"type": "string"}}},
  {"action": "guarded", "input": {"tag": {"type": "string"}}}]}`
	markProgram = `
case $CHORIA_EXTERNAL_PROTOCOL in *activation*) echo '{"activate":true}' >"$2"; exit;; esac
read -r request <"$1"
[ -n "$request" ] || exit 1
tag=${request#*'"tag":"'}
tag=${tag%%'"'*}
echo "start $tag $node" >>"$marks"
case $request in *'"slow"'*) sleep 0.3;; esac
echo "end $tag $node" >>"$marks"
printf '{"statuscode":0,"statusmsg":"OK","data":{"stdout":"%s %s 1\\n"}}' "$tag" "$node" >"$2"`
	printProgram = `
echo "start $1 $node" >>"$marks"
seq -f "$1 $node %.0f" "$2"
echo "end $1 $node" >>"$marks"`
)

// newSite makes a site whose brokers' disks have room for the records of some calls.
func newSite(t *testing.T, mcod string, calls int) *site {
	s := &site{
		Fleet: fleettest.New(t, "--nodes", "6", "--agents", "mark,shell,bundle", "--user", "operator", "--user", approver),
		t:     t, links: map[string]*fleettest.Link{}, starts: map[string][]*fleettest.Process{}, mcod: mcod,
	}
	s.cluster = s.Cluster()
	s.cluster.Join()
	for i := range s.brokers {
		b := &broker{monitor: s.Monitor(s.cluster.Config(i))}
		b.disk = newDisk(t, filepath.Join(s.Dir, fmt.Sprint("disk", i)), 160<<20+calls*(32<<10))
		s.Append(s.cluster.Config(i), "statedir = "+b.stateDir())
		s.brokers[i] = b
	}
	s.monitors = map[string]fleettest.Monitor{
		"node": s.Monitor(s.NodeFile(survivor, "server.cfg")), "broker": s.brokers[0].monitor,
	}
	s.connect(control, s.UserConfig(s.User))
	s.connect(approver, s.UserConfig(approver))
	for _, node := range s.Names {
		s.connect(node, s.NodeFile(node, "server.cfg"))
		s.installActions(node)
		s.requireApproval(node)
	}
	policy := s.NodeFile(denyingNode, "policies", "mark.policy")
	fleettest.Check(t, os.WriteFile(policy, []byte("deny\t*\tguarded\t*\t*\n"+fleettest.Read(t, policy)), 0o600))
	s.nodeDisk = newDisk(t, s.NodeFile(smallDiskNode, "state"), 48<<20+calls*(1<<10))
	return s
}

func (s *site) connect(host, configFile string) {
	s.Append(configFile, "plugin.nats.randomize = true")
	s.links[host] = s.Link(configFile, s.cluster.Ports[:]...)
}

func (s *site) installActions(node string) {
	dir := s.NodeFile(node, "lib", "mcollective", "agent")
	fleettest.Check(s.t, os.MkdirAll(dir, 0o755))
	header := fmt.Sprintf("#!/bin/sh\nnode=%s marks='%s'", node, s.marksFile())
	s.Append(filepath.Join(dir, "mark.json"), markSchema)
	fleettest.Check(s.t, os.WriteFile(filepath.Join(dir, "mark"), []byte(header+markProgram), 0o755))
	fleettest.Check(s.t, os.WriteFile(s.NodeFile(node, "print"), []byte(header+printProgram), 0o755))
	s.Append(s.NodeFile(node, "server.cfg"), "libdir = lib", "plugin.rpcaudit.logfile = state/audit.log")
}

func (s *site) marksFile() string { return filepath.Join(s.Dir, "marks") }

func (b *broker) stateDir() string { return filepath.Join(b.disk.dir, "state") }

func (s *site) startBroker(i int) {
	name, p := fmt.Sprint("broker", i), s.cluster.Launch(i)
	s.brokers[i].Process, s.starts[name] = p, append(s.starts[name], p)
}

func (s *site) startNode(node string) {
	cmd := s.Command("mcod", "--config", s.NodeFile(node, "server.cfg"))
	cmd.Path = s.mcod
	cmd.Env = append(cmd.Env, "HOME="+s.NodeFile(node)) // A shell command finds printProgram there.
	s.Nodes[node] = fleettest.Start(s.t, cmd)
	s.starts[node] = append(s.starts[node], s.Nodes[node])
}

// start starts every daemon, and waits until the site is ready.
func (s *site) start() {
	for i := range s.brokers {
		s.startBroker(i)
	}
	for _, node := range s.Names {
		s.startNode(node)
	}
	s.awaitReady()
}

// awaitReady waits until the store is open and every node is connected.
func (s *site) awaitReady() {
	s.awaitStore()
	s.AwaitOnline(s.Names...)
}

// awaitStore waits until every broker has its own copy of the store.
func (s *site) awaitStore() {
	for _, b := range s.brokers {
		b.AwaitOutput(storeIsOpen)
		b.monitor.Await("/healthz", "200 ok")
		b.emptied = false
	}
}

// awaitCopy waits for an emptied broker, as an operator must before stopping the next one.
func (s *site) awaitCopy() {
	for _, b := range s.brokers {
		if b.emptied {
			b.AwaitOutput(storeIsOpen)
			b.emptied = false
		}
	}
}

func (s *site) processes() (all []*fleettest.Process) {
	for _, b := range s.brokers {
		all = append(all, b.Process)
	}
	for _, node := range s.Names {
		all = append(all, s.Nodes[node])
	}
	return all
}
