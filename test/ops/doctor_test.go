//go:build unix

package ops

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.org/muster/internal/config"
	"example.org/muster/internal/doctor"
	"example.org/muster/internal/pki"
	"example.org/muster/internal/testkit/fleettest"
	"example.org/muster/internal/testkit/pkitest"
)

// expectFinding requires the exit status that goes with level, a finding of that
// level and check whose message or fix has text, and a fix for all that is not ok.
func expectFinding(t *testing.T, r fleettest.Result, level doctor.Level, check, text string) {
	t.Helper()
	var findings []doctor.Finding
	if err := json.Unmarshal([]byte(r.Stdout), &findings); err != nil {
		t.Fatalf("%v in %v", err, r)
	}
	wanted := func(f doctor.Finding) bool {
		return f.Level == level && f.Check == check && strings.Contains(f.Message+f.Fix, text)
	}
	unfixed := func(f doctor.Finding) bool { return f.Level != doctor.OK && f.Fix == "" }
	if !slices.ContainsFunc(findings, wanted) || slices.ContainsFunc(findings, unfixed) ||
		(r.Code == 2) != (level == doctor.Problem) {
		t.Errorf("want %s of %s with %q from %v", level, check, text, r)
	}
}

func TestDoctorsPassAHealthyFleetAndLeaveItAlone(t *testing.T) {
	t.Parallel()
	for _, security := range []string{"x509", "psk", "sshkey"} {
		f := fleettest.Up(t, "--nodes", "1", "--security", security)
		const clean = "Problems: 0. Warnings: 0."
		f.Run("mcod", "doctor", "--config", f.NodeFile(node1, "server.cfg")).
			Expect(0, "The node:", "in step with", clean)
		f.Run("mcod", "doctor", "--config", f.BrokerConfig()).Expect(0, "The broker:", "listening on", clean)
		f.MCO("doctor").Expect(0, "The client:", "1 node answered", clean)
	}
}

func TestMcodDoctorFindsEachFault(t *testing.T) {
	t.Parallel()
	f := fleettest.New(t, "--nodes", "1")
	f.StartBroker()
	file := f.NodeFile(node1, "server.cfg")
	good := string(must(os.ReadFile(file)))
	cfg := must(config.Load(config.Options{Role: config.Node, File: file}))
	own := func(name, text string, mode os.FileMode, age time.Duration) string {
		path, when := f.NodeFile(node1, name), time.Now().Add(-age)
		write(t, path, text)
		if os.Chmod(path, mode) != nil || os.Chtimes(path, when, when) != nil {
			t.Fatalf("cannot prepare %s", path)
		}
		return name
	}
	key := must(pki.ReadKey(config.X509Key.Get(cfg)))
	strange := must(pki.NewAuthority(pki.Node))
	certificate := func(name string, lifetime time.Duration) string {
		cert := must(strange.Issue(pki.Request{Role: pki.Node, Name: node1, Key: key.Public(), Lifetime: lifetime}))
		return own(name, string(pki.EncodeCertificates(cert)), 0o644, 0)
	}
	otherCA := pkitest.CA(t, pki.Node).CertFile

	for _, c := range []struct {
		setting     string
		level       doctor.Level
		check, text string
	}{
		{"max_ttl = soon", doctor.Problem, "configuration", "server.cfg:"},
		{"identiy = x", doctor.Warning, "configuration", "identity"},
		{"identity = other.lab", doctor.Problem, "keys", "is the certificate of node1.lab"},
		{"plugin.x509.key = " + own("open.key", string(must(pki.EncodeKey(key))), 0o644, 0), doctor.Problem, "permissions", "chmod o-rwx"},
		{"plugin.yaml = " + own("open.yaml", "a: 1\n", 0o666, 0), doctor.Problem, "permissions", "chmod o-w"},
		{"statedir = facts.yaml/state", doctor.Problem, "permissions", "cannot write"},
		{"plugin.x509.cert = " + certificate("strange.pem", 24*time.Hour), doctor.Problem, "certificate", "does not lead to a CA"},
		{"plugin.x509.cert = strange.pem", doctor.Problem, "login", "CA that the broker names"},
		{"plugin.x509.cert = " + certificate("old.pem", time.Nanosecond), doctor.Problem, "certificate", "expired on"},
		{"plugin.nats.pool.1.ssl.ca = " + otherCA, doctor.Problem, "tls", "put the CA"},
		// Go refuses a name with an empty label itself, so no name server is asked.
		{"plugin.nats.pool.2.host = no..where", doctor.Problem, "name", "does not resolve"},
		{"rpcauthorization = false", doctor.Warning, "policies", "every action"},
		{"plugin.yaml = " + own("broken.yaml", "a: [\n", 0o644, 0), doctor.Problem, "facts", "broken.yaml"},
		{"plugin.yaml = " + own("stale.yaml", "a: 1\n", 0o644, 8*24*time.Hour), doctor.Warning, "facts", "was last written"},
		{"facts.command = touch ran", doctor.Warning, "facts", "not yet given facts"},
	} {
		write(t, file, good+c.setting+"\n")
		expectFinding(t, f.Run("mcod", "doctor", "--json", "--config", file), c.level, c.check, c.text)
	}
	if _, err := os.Stat(f.NodeFile(node1, "ran")); err == nil {
		t.Error("the doctor ran facts.command")
	}

	write(t, file, good)
	own("policies/shell.policy", "permit\t*\t*\t*\n", 0o644, 0)
	f.Broker.Stop()
	result := f.Run("mcod", "doctor", "--json", "--config", file)
	expectFinding(t, result, doctor.Problem, "policies", "shell.policy:1")
	expectFinding(t, result, doctor.Problem, "network", "start the broker there")
	expectFinding(t, f.Run("mcod", "broker", "doctor", "--json", "--config", f.BrokerConfig()), doctor.Problem,
		"network", "systemctl start")
}

func TestMcoDoctorExaminesTheFleet(t *testing.T) {
	t.Parallel()
	f := fleettest.New(t, "--nodes", "2")
	examine := func() fleettest.Result { return f.MCO("doctor", "--json") }
	expectFinding(t, f.MCO("doctor", "--json", "--config", filepath.Join(f.Dir, "absent.cfg")), doctor.Problem,
		"configuration", "mcod init")
	f.StartBroker()
	expectFinding(t, examine(), doctor.Warning, "nodes", "no node")

	f.StartNode(node1)
	f.StartNode("node2.lab")
	f.AwaitOnline(f.Names...)
	f.Nodes["node2.lab"].Stop()
	f.AwaitOnline(node1)
	expectFinding(t, examine(), doctor.Warning, "nodes", "down: node2.lab")

	f.Append(f.NodeFile(node1, "server.cfg"), "statedir = copy")
	f.StartNode(node1)
	fleettest.Eventually(t, "the copy is found", func() bool { return examine().Code == 2 })
	expectFinding(t, examine(), doctor.Problem, "nodes", "share each of these identities: node1.lab")
}

func TestDoctorPrintsNoSecret(t *testing.T) {
	t.Parallel()
	f := fleettest.New(t, "--nodes", "1", "--security", "psk")
	const secret = "a-key-that-must-never-be-shown"
	f.Append(f.UserConfig(f.User), "plugin.psk = "+secret)
	if err := os.Chmod(f.UserConfig(f.User), 0o644); err != nil {
		t.Fatal(err)
	}
	result := f.MCO("doctor", "--json")
	expectFinding(t, result, doctor.Problem, "permissions", "operator.cfg holds a secret")
	if strings.Contains(result.Stdout+result.Stderr, secret) {
		t.Errorf("the key is in %v", result)
	}
}

func TestMcoDoctorNamesNodesWithBrokenPoliciesOrRefusedReloads(t *testing.T) {
	t.Parallel()
	f := fleettest.Up(t, "--nodes", "2")
	const node2 = "node2.lab"
	examine := func() fleettest.Result { return f.MCO("doctor", "--json") }
	configFile := f.NodeFile(node2, "server.cfg")
	good := string(must(os.ReadFile(configFile)))

	write(t, f.NodeFile(node1, "policies", "rpcutil.policy"), "permit\t*\t*\t*\n")
	f.Append(configFile, "loglevel = loud")
	f.Nodes[node2].Signal(syscall.SIGHUP)
	f.Nodes[node2].AwaitOutput("not reloaded")
	result := examine()
	expectFinding(t, result, doctor.Problem, "nodes", "on node1.lab, a policy is broken")
	expectFinding(t, result, doctor.Problem, "nodes", "rpcutil.policy:1")
	expectFinding(t, result, doctor.Problem, "nodes", "on node2.lab, the last reload was refused")
	expectFinding(t, result, doctor.Problem, "nodes", "loud")
	if ping := f.MCO("ping", "--json").Expect(0); strings.Contains(ping.Stdout, "findings") {
		t.Errorf("an ordinary ping has findings: %v", ping)
	}

	// A caller who may not read the inventory learns of the refusal, but not its reason.
	write(t, f.NodeFile(node1, "policies", "rpcutil.policy"), "policy default deny\n")
	write(t, f.NodeFile(node2, "policies", "rpcutil.policy"), "policy default deny\n")
	fleettest.Eventually(t, "the reason is withheld", func() bool { return !strings.Contains(examine().Stdout, "loud") })
	expectFinding(t, examine(), doctor.Problem, "nodes", "on node2.lab, the last reload was refused")

	write(t, configFile, good)
	f.Nodes[node2].Signal(syscall.SIGHUP)
	f.Nodes[node2].AwaitOutput("reloaded the configuration")
	f.MCO("doctor").Expect(0, "Problems: 0. Warnings: 0.")
}

func TestADaemonRefusesFilesThatEveryUserCanChange(t *testing.T) {
	t.Parallel()
	f := fleettest.New(t, "--nodes", "1")
	file := f.NodeFile(node1, "server.cfg")
	f.Append(file, "libdir = lib", "classesfile = "+os.DevNull)
	pkitest.Write(t, f.NodeFile(node1, "lib", "README"), "")
	write(t, f.NodeFile(node1, "policies", "shell.policy"), "policy default deny\n")
	for _, name := range []string{"server.cfg", "policies", "policies/shell.policy", "lib"} {
		path := f.NodeFile(node1, name)
		mode := must(os.Stat(path)).Mode()
		if err := os.Chmod(path, mode|0o002); err != nil {
			t.Fatal(err)
		}
		f.Run("mcod", "--check", "--config", file).Expect(1, "any user can change "+path)
		f.Run("mcod", "--config", file).Expect(1, "any user can change "+path, "chmod o-w")
		if err := os.Chmod(path, mode); err != nil {
			t.Fatal(err)
		}
	}
	f.Run("mcod", "--check", "--config", file).Expect(0)
}
