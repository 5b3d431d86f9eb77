//go:build unix

// Package ops tests what an operations team uses to run the daemons.
package ops

import (
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.org/muster/internal/testkit/fleettest"
)

const node1 = "node1.lab"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

const serving = "serving /metrics and /healthz"

// monitorOf returns the URL at which a daemon last said that it serves metrics.
func monitorOf(daemon *fleettest.Process) string {
	daemon.AwaitOutput(serving)
	all := regexp.MustCompile(serving+` address=(\S+)`).FindAllStringSubmatch(daemon.Stderr(), -1)
	return "http://" + all[len(all)-1][1]
}

func get(url string) (status int, body string) {
	response, err := http.Get(url)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	return response.StatusCode, string(must(io.ReadAll(response.Body)))
}

func awaitPage(t *testing.T, url string, status int, lines ...string) {
	t.Helper()
	for _, line := range lines {
		fleettest.Eventually(t, url+" has "+line, func() bool {
			got, body := get(url)
			return got == status && strings.Contains("\n"+body, "\n"+line+"\n")
		})
	}
}

func monitored(t *testing.T, nodes string) *fleettest.Fleet {
	f := fleettest.New(t, "--nodes", nodes)
	f.Append(f.BrokerConfig(), "monitor.listen = 127.0.0.1:0")
	f.Append(f.NodeFile(node1, "server.cfg"), "monitor.listen = 127.0.0.1:0", "loglevel = info")
	f.Append(f.BrokerConfig(), "loglevel = info")
	f.StartAll()
	return f
}

// reload sends SIGHUP, and returns what the daemon then logs.
func reload(t *testing.T, daemon *fleettest.Process) (log string) {
	t.Helper()
	before := len(daemon.Stderr())
	daemon.Signal(syscall.SIGHUP)
	fleettest.Eventually(t, "the daemon has tried to reload", func() bool {
		log = daemon.Stderr()[before:]
		return strings.Contains(log, "reloaded")
	})
	return log
}

func TestReloadTakesAllOrNothing(t *testing.T) {
	t.Parallel()
	f := monitored(t, "1")
	node, file := f.Nodes[node1], f.NodeFile(node1, "server.cfg")
	good := string(must(os.ReadFile(file))) + "plugin.yaml = other.yaml\n"
	write(t, f.NodeFile(node1, "other.yaml"), "colour: green\n")
	taken := must(net.Listen("tcp", "127.0.0.1:0"))
	defer taken.Close()

	for bad, cause := range map[string]string{
		"loglevel = loud": "server.cfg:",
		"identity = other.lab\nlogfile = moved.log": "needs a restart",
		"plugin.x509.key = missing.key":             "missing.key",
		"logfile = facts.yaml/log":                  "opening the log",
		"monitor.listen = " + taken.Addr().String(): "address already in use",
	} {
		write(t, file, good+bad+"\n")
		if log := reload(t, node); !strings.Contains(log, "the old configuration stays") ||
			!strings.Contains(log, cause) {
			t.Errorf("with %q the node logged:\n%s", bad, log)
		}
		f.MCO("rpc", "rpcutil", "get_fact", "fact=colour", "--json").Expect(0, "null")
		awaitPage(t, monitorOf(node)+"/metrics", 200, "muster_config_last_reload_successful 0")
	}

	write(t, file, good+"plugin.nats.randomize = true\n")
	if log := reload(t, node); !regexp.MustCompile(`at the next restart keys=\["plugin.nats.randomize"\]`).
		MatchString(log) {
		t.Errorf("the node logged:\n%s", log)
	}
	f.MCO("rpc", "rpcutil", "get_fact", "fact=colour").Expect(0, "green")
	awaitPage(t, monitorOf(node)+"/metrics", 200, "muster_config_last_reload_successful 1")

	url := monitorOf(f.Broker)
	f.Append(f.BrokerConfig(), "monitor.listen =", "broker.forget_after = 1d")
	if log := reload(t, f.Broker); !strings.Contains(log, `["broker.forget_after"]`) {
		t.Errorf("the broker logged:\n%s", log)
	}
	if status, _ := get(url + "/healthz"); status != 0 {
		t.Errorf("the broker still serves %s", url)
	}
	f.MCO("ping").Expect(0)
}

func TestCheckStartsNothing(t *testing.T) {
	t.Parallel()
	f := fleettest.New(t, "--nodes", "1")
	file := f.NodeFile(node1, "server.cfg")
	f.Append(file, "statedir = untouched", "loglevl = info")
	f.Append(f.BrokerConfig(), "statedir = nodes/"+node1+"/untouched")
	f.Run("mcod", "--check", "--config", file).Expect(0, "is valid for a node", "loglevel")
	f.Run("mcod", "broker", "--check", "--config", f.BrokerConfig()).Expect(0, "is valid for a broker")
	if _, err := os.Stat(f.NodeFile(node1, "untouched")); !os.IsNotExist(err) {
		t.Errorf("the check made the state directory: %v", err)
	}

	write(t, f.NodeFile(node1, "policies", "shell.policy"), "policy default deny\npermit\t*\t*\t*\n")
	f.Append(file, "plugin.x509.cert = missing.pem")
	f.Run("mcod", "--check", "--config", file).Expect(1, "shell.policy:2", "missing.pem")
	f.Append(file, "max_ttl = soon", "monitor.listen = 9422")
	f.Run("mcod", "--check", "--config", file).Expect(1, "max_ttl", "such as 127.0.0.1:9422")

	open := filepath.Join(f.Dir, "open.cfg")
	write(t, open, "broker.host = 127.0.0.1\n")
	f.Run("mcod", "broker", "--check", "--config", open).Expect(0, "warning: the broker has no logins")
	write(t, open, "broker.host = 0.0.0.0\n")
	f.Run("mcod", "broker", "--check", "--config", open).Expect(1, "needs TLS")
}

func TestCheckSaysWhetherACandidateNeedsARestart(t *testing.T) {
	t.Parallel()
	f := fleettest.New(t, "--nodes", "1")
	const settings = "securityprovider = psk\nplugin.psk = a-key-of-enough-characters\n" +
		"plugin.nats.pool.1.host = 127.0.0.1\nstatedir = state\n"
	live, candidate := filepath.Join(f.Dir, "live", "server.cfg"), filepath.Join(f.Dir, "candidate", "server.cfg")
	if err := errors.Join(os.Mkdir(filepath.Dir(live), 0o700), os.Mkdir(filepath.Dir(candidate), 0o700)); err != nil {
		t.Fatal(err)
	}
	check := func(change string) fleettest.Result {
		write(t, candidate, settings+change)
		return f.Run("mcod", "--check", "--config", candidate, "--replaces", live)
	}
	check("").Expect(0, "A restart is needed, because", "is missing")
	write(t, live, settings)
	check("loglevel = debug\n").Expect(0, "A reload is enough.")
	check("statedir = other\nplugin.nats.pool.1.port = 4223\n").
		Expect(0, "A restart is needed for plugin.nats.pool.1.port, statedir.")
	check("loglevel = loud\n").Expect(1, "loglevel")
	f.Run("mcod", "--config", candidate, "--replaces", live).Expect(1, "--replaces needs --check")
}

// This test takes systemd's place, as sd_notify(3) describes it.
func TestSystemdIsToldOfEachState(t *testing.T) {
	t.Parallel()
	f := fleettest.New(t, "--nodes", "1")
	dir := must(os.MkdirTemp("", "notify")) // A socket's path must be short.
	defer os.RemoveAll(dir)
	socket := must(net.ListenPacket("unixgram", filepath.Join(dir, "socket")))
	defer socket.Close()
	if err := socket.SetDeadline(time.Now().Add(fleettest.Patience)); err != nil {
		t.Fatal(err)
	}
	expect := func(states ...string) {
		t.Helper()
		for message := make([]byte, 256); len(states) > 0; {
			n, _, err := socket.ReadFrom(message)
			if got := string(message[:n]); got == states[0] {
				states = states[1:]
			} else if got != "WATCHDOG=1" {
				t.Fatalf("got %q (%v), want %s", got, err, states[0])
			}
		}
	}
	f.Env = []string{"NOTIFY_SOCKET=" + socket.LocalAddr().String(), "WATCHDOG_USEC=300000"}
	for _, args := range [][]string{{"broker", "--config", f.BrokerConfig()}, {"--config", f.NodeFile(node1, "server.cfg")}} {
		daemon := fleettest.Start(t, f.Command("mcod", args...))
		expect("READY=1", "WATCHDOG=1", "WATCHDOG=1")
		daemon.Signal(syscall.SIGUSR1)
		expect("RELOADING=1", "READY=1")
		daemon.Signal(syscall.SIGTERM)
		expect("STOPPING=1")
		daemon.Wait().Expect(0)
	}
}

func TestWatchShowsNodesAndJobs(t *testing.T) {
	t.Parallel()
	f := fleettest.New(t, "--nodes", "1", "--agents", "shell")
	f.StartBroker()
	text, lines := f.StartMCO("watch"), f.StartMCO("watch", "--jsonl")
	text.AwaitOutput("Watching")
	lines.AwaitOutput("Watching")
	f.StartNode(node1)
	text.AwaitOutput("joined     node1.lab")
	f.MCO("rpc", "shell", "run", "command=true", "--all").Expect(0)
	text.AwaitOutput("shell run by cert=operator: 1 target")
	text.AwaitOutput("shell run by cert=operator: 1 ok")
	f.Nodes[node1].Stop()
	lines.AwaitOutput(`"type":"left","identity":"node1.lab"}`)
	text.Signal(os.Interrupt)
	text.Wait().Expect(0)
	if n := strings.Count(lines.Stdout(), `"type":"started"`); n != 1 {
		t.Errorf("one job started %d times:\n%s", n, lines.Stdout())
	}
}
