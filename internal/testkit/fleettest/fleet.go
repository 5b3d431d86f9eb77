package fleettest

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.org/muster/client"
	"example.org/muster/internal/config"
)

// A Fleet holds the files of a lab, whose broker and nodes a test runs as separate processes.
type Fleet struct {
	t testing.TB
	// raceOptions is the value of GORACE for commands that are not run by Start.
	raceOptions string
	// Bin is the directory of the mco and mcod that are started from now on.
	Bin string
	// Dir is laid out as by `mcod lab --dir`.
	Dir string
	// Names are the nodes' identities, sorted.
	Names []string
	// User names the configuration that MCO and Client use. At first it is the administrator.
	User string
	// Env is added to the environment of every process started afterwards.
	Env []string
	// Broker and Nodes are the processes that were started last.
	Broker *Process
	Nodes  map[string]*Process
}

// New writes a lab with the given flags of `mcod lab`, and starts nothing.
func New(t testing.TB, labFlags ...string) *Fleet {
	t.Helper()
	return NewWithBin(t, Bin(t), labFlags...)
}

// NewWithBin is New with the mco and mcod in another directory, such as those of
// an earlier release.
func NewWithBin(t testing.TB, bin string, labFlags ...string) *Fleet {
	t.Helper()
	f := &Fleet{t: t, Bin: bin, Dir: t.TempDir(), User: "operator", Nodes: map[string]*Process{}}
	f.raceOptions = watchForRaces(t)
	if i := slices.Index(labFlags, "--user"); i >= 0 {
		f.User = labFlags[i+1]
	}
	f.Run("mcod", append([]string{"lab", "--no-start", "--dir", f.Dir}, labFlags...)...).Expect(0)
	folders, err := os.ReadDir(filepath.Join(f.Dir, "nodes"))
	if err != nil {
		t.Fatal(err)
	}
	for _, folder := range folders {
		f.Names = append(f.Names, folder.Name())
	}
	return f
}

// Up is New, then StartAll.
func Up(t testing.TB, labFlags ...string) *Fleet {
	t.Helper()
	f := New(t, labFlags...)
	f.StartAll()
	return f
}

// BrokerConfig returns the path of the broker's configuration.
func (f *Fleet) BrokerConfig() string { return filepath.Join(f.Dir, "broker.cfg") }

// UserConfig returns the path of a user's configuration.
func (f *Fleet) UserConfig(name string) string { return filepath.Join(f.Dir, "users", name+".cfg") }

// NodeFile returns the path of one of a node's files, such as "server.cfg".
func (f *Fleet) NodeFile(identity string, path ...string) string {
	return filepath.Join(f.Dir, "nodes", identity, filepath.Join(path...))
}

// RemoveCheckpoints leaves a stopped node as if it had died before its actions stored any checkpoint.
func (f *Fleet) RemoveCheckpoints(identity string) {
	f.t.Helper()
	files, _ := filepath.Glob(f.NodeFile(identity, "state", "requests", "*.state")) // The pattern is valid.
	for _, file := range files {
		Check(f.t, os.Remove(file))
	}
}

// Address returns the broker's host and port.
func (f *Fleet) Address() string {
	f.t.Helper()
	cfg, err := config.Load(config.Options{Role: config.Broker, File: f.BrokerConfig()})
	if err != nil {
		f.t.Fatal(err)
	}
	return net.JoinHostPort(config.BrokerHost.Get(cfg), cfg.Text(config.BrokerPort))
}

// Append adds lines to a file, making it if need be. In a configuration the last
// setting wins.
func (f *Fleet) Append(path string, lines ...string) {
	f.t.Helper()
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err == nil {
		_, err = file.WriteString(strings.Join(lines, "\n") + "\n")
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		f.t.Fatal(err)
	}
}

// Command returns "mco" or "mcod" with the fleet's environment, not yet started.
func (f *Fleet) Command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(f.Bin, program), args...)
	cmd.Env = slices.Concat(environ(f.Bin, f.Dir), []string{"GORACE=" + f.raceOptions}, f.Env)
	if program == "mco" {
		cmd.Env = append(cmd.Env, "MCO_CONFIG="+f.UserConfig(f.User))
	}
	for _, identity := range f.Names {
		if slices.Contains(args, f.NodeFile(identity, "server.cfg")) {
			cmd.Env = append(cmd.Env, NodeVariable+"="+identity)
		}
	}
	return cmd
}

// Run runs "mco" or "mcod" to its end, with no stdin.
func (f *Fleet) Run(program string, args ...string) Result {
	f.t.Helper()
	return Start(f.t, f.Command(program, args...)).Wait()
}

// MCO runs mco to its end.
func (f *Fleet) MCO(args ...string) Result {
	f.t.Helper()
	return f.Run("mco", args...)
}

// StartMCO starts mco in the background.
func (f *Fleet) StartMCO(args ...string) *Process {
	f.t.Helper()
	return Start(f.t, f.Command("mco", args...))
}

// StartBroker starts the broker and waits until it listens.
func (f *Fleet) StartBroker() *Process {
	f.t.Helper()
	f.Broker = Start(f.t, f.Command("mcod", "broker", "--config", f.BrokerConfig()))
	address := f.Address()
	Eventually(f.t, "the broker listens", func() bool {
		if !f.Broker.Running() {
			f.t.Fatalf("the broker ended: %v", f.Broker.Wait())
		}
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return f.Broker
}

// StartNode starts a node. It does not wait: see AwaitOnline.
func (f *Fleet) StartNode(identity string) *Process {
	f.t.Helper()
	cmd := f.Command("mcod", "--config", f.NodeFile(identity, "server.cfg"))
	cmd.Dir = f.NodeFile(identity)
	f.Nodes[identity] = Start(f.t, cmd)
	return f.Nodes[identity]
}

// StartShard starts one of a lab's processes of many nodes, such as "1/2".
func (f *Fleet) StartShard(shard string, flags ...string) *Process {
	f.t.Helper()
	cmd := f.Command("mcod", append([]string{"lab", "--dir", f.Dir, "--shard", shard}, flags...)...)
	_, err := cmd.StdinPipe() // It runs for as long as its input is open.
	Check(f.t, err)
	return Start(f.t, cmd)
}

// StartAll starts the broker and every node, and waits until all have joined.
func (f *Fleet) StartAll() {
	f.t.Helper()
	f.StartBroker()
	for _, identity := range f.Names {
		f.StartNode(identity)
	}
	f.AwaitOnline(f.Names...)
}

// Client connects as f.User until the test ends.
func (f *Fleet) Client() *client.Client {
	f.t.Helper()
	c, err := f.connect()
	if err != nil {
		f.t.Fatal(err)
	}
	f.t.Cleanup(c.Close)
	return c
}

func (f *Fleet) connect() (*client.Client, error) {
	return client.Connect(f.t.Context(), client.Options{ConfigFile: f.UserConfig(f.User), Settings: map[string]string{"connection_timeout": "30"}})
}

// AwaitOnline waits until exactly these nodes are connected.
func (f *Fleet) AwaitOnline(identities ...string) {
	f.t.Helper()
	want := slices.Sorted(slices.Values(identities))
	var (
		c   *client.Client
		got []string
		err error
	)
	reached := eventually(func() bool {
		if c == nil {
			if c, err = f.connect(); err != nil {
				return false
			}
		}
		var nodes []client.Node
		nodes, err = c.Nodes(f.t.Context(), client.Selection{Online: new(true)})
		got = got[:0]
		for _, n := range nodes {
			got = append(got, n.Identity)
		}
		return err == nil && slices.Equal(got, want)
	})
	if c != nil {
		c.Close()
	}
	if !reached {
		f.t.Fatalf("connected: %v (%v), want %v", got, err, want)
	}
}
