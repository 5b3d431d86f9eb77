package migrate

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.org/muster/internal/config"
	"example.org/muster/internal/testkit/conformance"
)

func folder(t *testing.T, files map[string]string) string {
	dir := filepath.Join(t.TempDir(), "mcollective")
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(strings.ReplaceAll(text, "{dir}", dir)), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func migrated(t *testing.T, o Options) Report {
	report, err := Run(o)
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func loadNew(t *testing.T, r Report, role config.Role, name string) *config.Config {
	cfg, err := config.Load(config.Options{
		Role: role, File: filepath.Join(r.Folder, name), Getenv: func(string) string { return "" },
	})
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

// Each case that corrects MCollective is a policy that the two read differently.
func TestReportsEveryKnownDifferenceInPolicies(t *testing.T) {
	type policyCase struct {
		Policy                 *string
		Caller, Node, Corrects string
		Settings               map[string]string
		Extra                  map[string]string `json:"extra_files"`
	}
	fleet := filepath.Join(conformance.Dir(t), "fleet")
	for i, c := range conformance.Cases[policyCase](t, "policies.jsonl") {
		if c.Corrects == "" {
			continue
		}
		_, name, _ := strings.Cut(c.Caller, "=")
		files := map[string]string{
			"clients/" + name + ".pem": "",
			"server.cfg": "plugin.ssl_client_cert_dir = {dir}/clients\n" +
				"plugin.yaml = " + filepath.Join(fleet, c.Node, "facts.yaml") + "\n",
		}
		for key, value := range c.Settings {
			files["server.cfg"] += key + " = " + value + "\n"
		}
		for name, text := range c.Extra {
			files["policies/"+name] = text
		}
		if c.Policy != nil {
			files["policies/rpcutil.policy"] = *c.Policy
		}
		findings := migrated(t, Options{From: folder(t, files)}).Findings
		if !slices.ContainsFunc(findings, func(f Finding) bool {
			return f.Decide && f.Line > 0 &&
				(filepath.Base(filepath.Dir(f.File)) == "policies" || strings.HasPrefix(f.Message, "MCollective read plugin."))
		}) {
			t.Errorf("case %d is not reported: %s", i+1, c.Corrects)
		}
	}
}

func TestSoundRulesAreNotReported(t *testing.T) {
	r := newReviewer(&configFile{})
	for _, line := range []string{
		"policy default deny\r", "# allow\t*\t*\t*", "",
		"allow\tcert=alice admins\tstatus restart\t*\t*",
		"deny\t\t*\t*\trole=web env=prod\tapache /^role::/",
		"allow\t*\t*\t(role=web and not db) or fstat('/a').present=1",
	} {
		if got := r.review(line); got != nil {
			t.Errorf("%q: %q", line, got)
		}
	}
}

func TestTheModulesFilesLoadWithoutWarningOnceMigrated(t *testing.T) {
	for _, provider := range []string{"psk", "ssl", "sshkey"} {
		report := migrated(
			t,
			Options{From: filepath.Join(conformance.Dir(t), "configs", provider), To: filepath.Join(t.TempDir(), "new")},
		)
		for role, name := range map[config.Role]string{config.Node: "server.cfg", config.Client: "client.cfg"} {
			cfg := loadNew(t, report, role, name)
			if config.Connector.Get(cfg) != "nats" || config.SecurityProvider.Get(cfg) != provider ||
				len(cfg.Warnings()) > 0 ||
				config.NATSPool.Member(1).Host().Get(cfg) != "broker1.example.com" || cfg.IsSet(config.PSK) {
				t.Errorf("%s %s: %v %q", provider, name, cfg.Settings(), cfg.Warnings())
			}
		}
	}
}

func TestMustersOwnFilesAndRelativePathsCarryOver(t *testing.T) {
	weak, err := rsa.GenerateKey(rand.Reader, 1024)
	if err != nil {
		t.Fatal(err)
	}
	dir := folder(t, map[string]string{
		"server.cfg": "connector = redis\nsecurityprovider = ssl\nplugin.ssl_client_cert_dir = clients\n",
		"common.cfg": "statedir = state\n", "server.cfg.d/agents.cfg": "agents = service\n",
		"clients/bob.pem": string(pem.EncodeToMemory(&pem.Block{
			Type: "RSA PUBLIC KEY", Bytes: x509.MarshalPKCS1PublicKey(&weak.PublicKey),
		})),
	})
	report := migrated(t, Options{From: dir})
	cfg := loadNew(t, report, config.Node, "server.cfg")
	if cfg.Text(config.Agents) != "service" || config.StateDir.Get(cfg) != filepath.Join(dir, "state") ||
		config.SSLClientCertDir.Get(cfg) != filepath.Join(dir, "clients") {
		t.Errorf("got %v", cfg.Settings())
	}
	if f := report.Findings[0]; !f.Decide || f.File != filepath.Join(dir, "clients", "bob.pem") ||
		!strings.Contains(f.Message, "not 1024") {
		t.Errorf("got %v", report.Findings)
	}
}

func TestASite(t *testing.T) {
	const old = "# Ours.\r\nplugin.psk = changemeplease\r\nttl = 060\r\ndaemonize = 1\r\nfactsource = facter\r\nlibdir = {dir}/lib\r\n" +
		"plugin.activemq.pool.size = 1\r\nplugin.activemq.pool.1.host = old.test\r\nplugin.activemq.pool.1.password = s3cret-word\r\n"
	dir := folder(t, map[string]string{
		"server.cfg": old, "plugin.d/actionpolicy.cfg": "allow_unconfigured = true\n",
		"lib/mcollective/data/raid_data.rb": "", "lib/mcollective/agent/deploy.rb": "", "lib/mcollective/agent/deploy.ddl": "",
	})
	options := Options{From: dir, KeepListening: true, Brokers: []string{"127.0.0.1:4333"}}
	report := migrated(t, options)
	var said strings.Builder
	for _, f := range report.Findings {
		said.WriteString(strings.TrimPrefix(filepath.ToSlash(f.Place()), filepath.ToSlash(dir)) + " " + f.Message + "\n")
	}
	for _, want := range []string{
		"/server.cfg:2 plugin.psk is a well-known key", "/server.cfg:3 MCollective read ttl = 060 as 48", "/server.cfg:4 daemonize has no effect",
		"/server.cfg:5 Muster refuses the new file", "/server.cfg rpcauthorization is not set", "/plugin.d/actionpolicy.cfg:1 MCollective read",
		"raid_data.rb this data plugin has no equivalent", "deploy.rb this agent runs in a child process",
	} {
		if !strings.Contains(said.String(), want) {
			t.Errorf("no %q in\n%s", want, &said)
		}
	}
	if strings.Contains(said.String(), "s3cret") || strings.Contains(said.String(), "changemeplease") {
		t.Errorf("a secret is quoted in\n%s", &said)
	}
	if now, _ := os.ReadFile(filepath.Join(dir, "server.cfg")); string(now) != strings.ReplaceAll(old, "{dir}", dir) {
		t.Error("the old file was changed")
	}
	if _, err := Run(options); err == nil || !strings.Contains(err.Error(), "exists already") {
		t.Errorf("a second run: %v", err)
	}

	path := filepath.Join(report.Folder, "server.cfg")
	text, _ := os.ReadFile(path)
	if err := os.WriteFile(path, []byte(strings.Replace(string(text), "factsource = facter", "", 1)), 0o600); err != nil {
		t.Fatal(err)
	}
	cfg := loadNew(t, report, config.Node, "server.cfg")
	for key, want := range map[config.Key]string{
		config.LegacyConnector: "activemq",
		config.LegacyPSK:       "changemeplease",
		config.PSK:             "",
		config.TTL:             "48",
		config.StompOf("activemq").Pool().Member(1).Host(): "old.test",
		config.NATSPool.Member(1).Port():                   "4333",
		config.NATSPool.Member(1).Password():               "s3cret-word",
		config.PolicyAllowUnconfigured:                     "0",
	} {
		if got := cfg.Text(key); got != want {
			t.Errorf("%s = %q, want %q", key, got, want)
		}
	}
}

func TestFilesAsUsersSaveThem(t *testing.T) {
	const hosts = "plugin.choria.middleware_hosts = b1.test:4222"
	for text, want := range map[string]string{
		"\uFEFF  " + hosts + " \r\n\r\n":            "expects Muster's brokers at b1.test:4222;",
		hosts + " # ours\n":                         ":1 the quotes or the comment were part of the value",
		"plugin.security.provider = \"file\"\n":     ":1 the quotes or the comment were part of the value",
		"plugin.security.provider = File\n" + hosts: "plugin.x509.cert is not set",
		"connector = stomp\n":                       `:1 Muster does not know the connector "stomp"`,
	} {
		dir := folder(t, map[string]string{"server.conf": text})
		expectAll(t, decisions(migrated(t, Options{From: dir}), dir), want)
	}
	_, err := Run(Options{From: folder(t, map[string]string{"server.conf": "loglevel = info\r" + hosts})})
	if err == nil || !strings.Contains(err.Error(), "server.conf:1: the line has a control character") {
		t.Errorf("lines that end in CR alone: %v", err)
	}
}

func TestPluginFilesAndPathsFromHomeCarryOverToAClient(t *testing.T) {
	home := t.TempDir()
	getenv := func(name string) string { return map[string]string{"HOME": home, "USERPROFILE": home}[name] }
	report := migrated(t, Options{Getenv: getenv, From: folder(t, map[string]string{
		"client.cfg":            "securityprovider = sshkey\n",
		"plugin.d/sshkey.cfg":   "client.send_key = ~/.ssh/id_rsa.pub\nclient.learn_public_keys = true\n",
		"plugin.d/activemq.cfg": "pool.size = 1\npool.1.host = old.test\n",
	})})
	text, _ := os.ReadFile(filepath.Join(report.Folder, "client.cfg"))
	expectAll(t, string(text), "plugin.sshkey.client.send_key = ~/.ssh/id_rsa.pub\n",
		"plugin.sshkey.client.learn_public_keys = 0\n", "plugin.nats.pool.1.host = old.test\n")
}
