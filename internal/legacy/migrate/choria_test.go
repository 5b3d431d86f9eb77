package migrate

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"example.org/muster/internal/agent/catalog"
	"example.org/muster/internal/config"
	"example.org/muster/internal/pki"
)

// decisions returns what is left to decide, a line for each, with places relative to dir.
func decisions(r Report, dir string) string {
	var said strings.Builder
	for _, f := range r.Findings {
		if f.Decide {
			said.WriteString(filepath.ToSlash(strings.TrimPrefix(f.Place(), dir)) + " " + f.Message + "\n")
		}
	}
	return said.String()
}

func expectAll(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in\n%s", want, text)
		}
	}
}

func TestChoriasFilesNeverBecomePSK(t *testing.T) {
	const hosts = "plugin.choria.middleware_hosts = nats://b1.test:4223, [::1]:4222\n"
	for name, text := range map[string]string{
		"server.conf": hosts, "client.conf": hosts + "securityprovider = psk\n", ".choriarc": hosts,
		"server.cfg": hosts + "connector = nats\nsecurityprovider = choria\n", ".mcollective": hosts,
		"client.cfg": hosts + "plugin.security.provider = pkcs11\n",
	} {
		report := migrated(t, Options{From: filepath.Join(folder(t, map[string]string{name: text}), name)})
		role := map[string]config.Role{"server.cfg": config.Node, "client.cfg": config.Client}[report.Files[0]]
		cfg := loadNew(t, report, role, report.Files[0])
		var brokers []string
		for _, member := range config.NATSPool.Members(cfg) {
			brokers = append(brokers, member.Address(cfg))
		}
		if config.SecurityProvider.Get(cfg) != "x509" || strings.Join(brokers, " ") != "b1.test:4223 [::1]:4222" ||
			cfg.Text(config.X509Callers) != "*.mcollective,*.choria" || len(cfg.Warnings()) > 0 {
			t.Errorf("%s: %v %q", name, cfg.Settings(), cfg.Warnings())
		}
	}
}

func TestWhatLimitedAccessInChoriaIsKeptOrLeftToDecide(t *testing.T) {
	dir := folder(t, map[string]string{
		"server.conf": "plugin.actionpolicy.allow_unconfigured = 1\nplugin.shell.activate_agent = on\n" +
			"plugin.actionpolicy.enable_default = true\nplugin.nats.pass = s3cret\n" +
			"plugin.choria.agent_provider.mcorpc.config = shim.cfg\nplugin.choria.broker_federation = false\n",
		"shim.cfg":            "rpcauthorization = 0\nplugin.actionpolicy.default_name = open\nplugin.service.settle = 3\n",
		"plugin.d/choria.cfg": "srv_domain = example.com\nsecurity.certname_whitelist = ^ops-.+\\.choria$, ^a\\d+$,\n",
		"plugin.d/backup":     "{}",
		"broker.conf": "plugin.choria.network.client_hosts = 192.0.2.0/24\nplugin.choria.network.peers = nats://u:s3cret@b1\n" +
			"plugin.choria.broker_network = true\n",
		"client.conf": "plugin.choria.security.request_signer.url = https://aaa.test\n",

		"policies/default.policy": "allow\tchoria=root.choria\t*\t*\t*\n",
		"policies/filemgr.policy": "allow\t*\tstatus\t*\t*\nallow\tadmins\t*\t*\t*\n",
	})
	report := migrated(t, Options{From: dir})
	said := decisions(report, dir)
	expectAll(t, said,
		"/server.conf:1 Choria denied an agent with no policy", "/server.conf:2 Choria read plugin.shell.activate_agent",
		"/server.conf:4 left out plugin.nats.pass", "/plugin.d/choria.cfg:1 Choria found its brokers in the SRV records",
		"/plugin.d/choria.cfg:2 the callers' pattern `^a\\d+$`", "/plugin.d/choria.cfg:2 the callers' pattern ``",
		"/broker.conf:1 left out plugin.choria.network.client_hosts", "/broker.conf:2 item 1 of this list",
		"/client.conf:1 left out plugin.choria.security.request_signer.url",
		"/policies/default.policy:1 the default policy also decides", "/policies/filemgr.policy:2 this line also allows")
	if regexp.MustCompile(`s3cret|federation|filemgr.policy:1|rpcauthorization`).MatchString(said) {
		t.Errorf("too much is said in\n%s", said)
	}
	cfg := loadNew(t, report, config.Node, "server.cfg")
	for key, want := range map[config.Key]string{
		config.PolicyAllowUnconfigured: "0", config.ActivateAgent("shell"): "0", config.Authorization: "true",
		config.PolicyDefaultName: "default", config.X509Callers: "ops-?*.choria", config.Duration("plugin.service.settle"): "3",
	} {
		if got := cfg.Text(key); got != want {
			t.Errorf("%s = %q, want %q", key, got, want)
		}
	}
	if got := strings.Join(report.Files, " "); got != "broker.cfg client.cfg plugin.d/backup "+
		"policies/default.policy policies/filemgr.policy server.cfg" {
		t.Errorf("wrote %s", got)
	}
}

func TestABrokerThatWasOffIsNotConverted(t *testing.T) {
	dir := folder(t, map[string]string{"server.conf": "", "broker.conf": "plugin.choria.broker_network = false\n"})
	report := migrated(t, Options{From: dir})
	if said := decisions(report, dir); len(report.Files) != 1 || strings.Contains(said, "broker.conf") {
		t.Errorf("wrote %q, and said\n%s", report.Files, said)
	}
	if _, err := Run(Options{From: filepath.Join(dir, "broker.conf")}); err == nil {
		t.Error("a file with nothing to convert was accepted")
	}
}

func TestChoriasPolicies(t *testing.T) {
	for _, c := range []struct{ line, becomes, reported string }{
		{"allow\tchoria=a.choria admins\t*\tchoria=1\tbase\r", "allow\tcert=a.choria admins\t*\tchoria=1\tbase", ""},
		{"deny\t\t/^choria=(a|b)\\./\t*\t*\t*", "deny\t\t/^cert=(a|b)\\./\t*\t*\t*", ""},
		{"deny\t/\\.choria$/\t*\tenv!=dev\t*", "", ""},
		{"# allow\tchoria=a\t*\t*\t*", "", ""},
		{"deny\t/^cho/\t*\t*\t*", "", "check that /^cho/ matches"},
		{"deny\t/\\.a|ria/\t*\t*\t*", "", "matches the same callers"},
		{"allow\tcert=a\t*\t*\t*", "", "starts to apply"},
		{"deny\tup=a\t*\t*\t*", "", "no caller's id in Muster"},
		{"allow\t*\t*\ta=1 or b=2\t*", "", "never matched in Choria"},
		{"allow\t*\t*\ta=1", "", "rule of four fields"},
		{"allow\t*\t*\t*\t* ", "", "never matched in Choria"},
		{"allow\t*\t*\tbase\t*", "", "a class among the facts"},
		{" allow\t*\t*\t*\t*", "", "Choria passed over"},
		{"deny\t*\t*\tenv=Prod\t*", "", "ignored letter case in env=Prod"},
		{"deny\t*\t*\t*\tRole::Db", "", "ignored letter case in Role::Db"},
		{"allow\t*\t*\tenv!=Prod\t*", "", "ignored letter case"},
	} {
		dir := folder(t, map[string]string{
			"server.conf": "", "policies/rpcutil.policy": c.line + "\n", "policies/groups": "admins choria=b.choria\n",
		})
		report := migrated(t, Options{From: dir})
		said := strings.Join(regexp.MustCompile(`/policies/.*`).FindAllString(decisions(report, dir), -1), "\n")
		if !strings.Contains(said, c.reported) || c.reported == "" && said != "" {
			t.Errorf("%q: reported %q, want %q", c.line, said, c.reported)
		}
		if c.becomes == "" {
			c.becomes = c.line
		}
		for name, want := range map[string]string{"rpcutil.policy": c.becomes, "groups": "admins cert=b.choria"} {
			if got, _ := os.ReadFile(filepath.Join(report.Folder, "policies", name)); string(got) != want+"\n" {
				t.Errorf("%s is %q, want %q", name, got, want)
			}
		}
	}
}

func TestWildcardsMatchWhatTheirExpressionMatched(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	join := func(parts []string) (s string) {
		for range 1 + random.IntN(4) {
			s += parts[random.IntN(len(parts))]
		}
		return s
	}
	converted := 0
	for range 2000 {
		expression := join(strings.Fields(`^ $ a b \. . .* .+ a? (a|b\.) [ab] | b+ (?i)a (^a|b$) [^a]`))
		patterns, ok := wildcardsOf(expression)
		if !ok {
			continue
		}
		converted++
		re := regexp.MustCompile(expression)
		for range 30 {
			if name := join(strings.Fields("a b . A c")); re.MatchString(name) != pki.MatchAny(patterns, name) {
				t.Fatalf("%s and %q differ on %s", expression, patterns, name)
			}
		}
	}
	if converted < 500 {
		t.Errorf("only %d expressions were converted", converted)
	}
}

func TestAStandardAgentTakesThePlaceOfASitesOwn(t *testing.T) {
	for name := range catalog.Actions() {
		if name == "rpcutil" {
			continue
		}
		agent := "lib/mcollective/agent/" + name
		for settings, isDisplaced := range map[string]bool{"": true, "agents = " + name: true, "agents = other": false} {
			dir := folder(t, map[string]string{
				"server.cfg": "libdir = lib\n" + settings, agent + ".rb": "", agent + ".ddl": `action "ours", :description => "x" do`,
			})
			said := decisions(migrated(t, Options{From: dir}), dir)
			if regexp.MustCompile(name+`.rb this agent does not run.*has no action ours`).MatchString(said) != isDisplaced {
				t.Errorf("%s with %q:\n%s", name, settings, said)
			}
		}
	}
	dir := folder(t, map[string]string{
		"server.conf":                            "plugin.choria.agent_provider.mcorpc.libdir = {dir}/lib\n",
		"lib/mcollective/agent/shell/shell.json": `{"metadata": {"provider": "external"}}`,
	})
	expectAll(t, decisions(migrated(t, Options{From: dir}), dir), "shell.json this agent does not run")
}
