package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

type files = map[string]string

func tree(t testing.TB, content files) string {
	dir := t.TempDir()
	for name, text := range content {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700),
			os.WriteFile(path, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func environment(pairs ...string) func(string) string {
	return func(name string) string {
		if i := slices.Index(pairs, name); i >= 0 && i%2 == 0 {
			return pairs[i+1]
		}
		return ""
	}
}

func loadText(t testing.TB, role Role, text string) (*Config, error) {
	return Load(Options{Role: role, File: filepath.Join(tree(t, files{"f.cfg": text}), "f.cfg"), Getenv: environment()})
}

func must(t testing.TB) func(*Config, error) *Config {
	return func(c *Config, err error) *Config {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return c
	}
}

func wantValues(t *testing.T, c *Config, want map[string]string) {
	t.Helper()
	for key, value := range want {
		if got := c.text(key); got != value {
			t.Errorf("%s = %q, want %q", key, got, value)
		}
	}
}

func TestANodesFilesInOrder(t *testing.T) {
	dir := tree(t, files{
		"common.cfg": "identity = common\nloglevel = warn\nlibdir = a",
		"server.cfg": "identity = first\nidentity = main\nplugin.x.a = main\nplugin.x.b " +
			"= main\nkeeplogs = 1",
		"plugin.d/x.cfg":         "a = plugin\nb = plugin",
		"server.cfg.d/10.cfg":    "keeplogs = 10\nplugin.x.b = fragment\nlibdir = b",
		"server.cfg.d/9.cfg":     "\nkeeplogs = 9\nlogfile = ../log",
		"server.cfg.d/.swap.cfg": "not read",
		"server.cfg.d/a.cfg~":    "not read",
	})
	c := must(t)(Load(Options{Role: Node, Dirs: []string{t.TempDir(), dir}, Getenv: environment()}))
	wantValues(t, c, map[string]string{
		"identity": "main", "loglevel": "warn", "plugin.x.a": "plugin", "plugin.x.b": "fragment", "keeplogs": "9",
		"logfile": filepath.Join(dir, "log"), "logger_type": "file",
		"libdir": filepath.Join(dir, "a") + "," + filepath.Join(dir, "server.cfg.d", "b"),
	})
	if got, want := c.source("keeplogs"), filepath.Join(dir, "server.cfg.d", "9.cfg")+":2"; got != want ||
		c.source("ttl") != "default" || c.Dir() != dir {
		t.Errorf("sources %s and %s, directory %s", got, c.source("ttl"), c.Dir())
	}
}

func TestAClientsFiles(t *testing.T) {
	dir := tree(t, files{
		"etc/client.cfg": "ttl = 1\nidentity = system\nplugin.psk = in-a-file", "etc/plugin.d/x.cfg": "a = 1",
		"home/.mcollective": "ttl = 2\nplugin.x509.key = ~/key",
		"other/mine.cfg":    "identity = named",
		"other/common.cfg":  "ttl = 3",
	})
	home, named := filepath.Join(dir, "home"), filepath.Join(dir, "other", "mine.cfg")
	load := func(file, system string, more ...string) *Config {
		getenv := environment(append(more, "HOME", home, "USERPROFILE", home)...)
		return must(t)(Load(Options{
			Role: Client, File: file, Dirs: []string{filepath.Join(dir, system)}, Getenv: getenv,
		}))
	}
	wantValues(t, load("", "etc"), map[string]string{
		"ttl": "2", "identity": "system", "plugin.x509.key": filepath.Join(home, "key"), "plugin.x.a": "",
	})
	wantValues(t, load("", "absent"), map[string]string{"ttl": "2"})
	wantValues(t, load(named, "etc", "MCO_CONFIG", "absent"), map[string]string{"ttl": "3", "identity": "named"})
	wantValues(t, load("", "etc", "MCO_CONFIG", named), map[string]string{"ttl": "3", "identity": "named"})
	if c := load("", "etc", "MCOLLECTIVE_PSK", "from-env"); c.text("plugin.psk") != "from-env" ||
		c.source("plugin.psk") != "$MCOLLECTIVE_PSK" {
		t.Errorf("plugin.psk is from %s", c.source("plugin.psk"))
	}
}

func TestNoConfiguration(t *testing.T) {
	dir := t.TempDir()
	_, err := Load(Options{Role: Client, Dirs: []string{dir}, Getenv: environment("HOME", dir, "USERPROFILE", dir)})
	missing, ok := errors.AsType[*NotFoundError](err)
	if !ok || !errors.Is(err, fs.ErrNotExist) ||
		!slices.Equal(missing.Tried, []string{filepath.Join(dir, "client.cfg"), filepath.Join(dir, ".mcollective")}) {
		t.Errorf("got %v", err)
	}
}

func TestFilesAsUsersSaveThem(t *testing.T) {
	for _, text := range []string{
		"ttl=60\nrpclimitmethod=random\ncollectives=eu,us",
		"\ufeffttl = 060\r\n\r\n  # a = comment\r\n\trpclimitmethod\t=\tRandom  \r\ncollectives = eu, us,\r\n",
		"TTL = \"60\" # seconds\nRpcLimitMethod = 'random'\ncollectives = eu,us\t# both",
		"\xff\xfe" + strings.Join(strings.Split("ttl=1m\r\nrpclimitmethod=random\r\ncollectives=eu,us", ""), "\x00") +
			"\x00",
	} {
		c := must(t)(loadText(t, Client, text))
		wantValues(t, c, map[string]string{"rpclimitmethod": "random", "collectives": "eu,us", "main_collective": "eu"})
		if TTL.Get(c).Seconds() != 60 || len(c.Warnings()) > 0 {
			t.Errorf("%q: ttl %v, warnings %q", text, TTL.Get(c), c.Warnings())
		}
	}
}

func TestAllProblemsAreReportedTogether(t *testing.T) {
	_, err := loadText(t, Node,
		"hunter2\nmax_ttl = soon\n[main]\nrpcaudit =\nloglevel = warning\nplugin.nats.pool.1.host = a:4222\nidentiy = x")
	for _, want := range []string{
		`f.cfg:1: expected "key = value"`, `f.cfg:2: max_ttl: "soon" must be`, "f.cfg:3: these files have no sections",
		"f.cfg:4: rpcaudit has no value",
		`f.cfg:5: loglevel`, "one of debug, info, warn", "f.cfg:6: ",
		`f.cfg:7: unknown key identiy; did you mean "identity"?`,
	} {
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%v\nlacks %q", err, want)
		}
	}
	for text, want := range map[string]string{
		"collectives = eu\nmain_collective = us":                 `f.cfg:2: main_collective "us" is not among`,
		"plugin.nats.pool.2.port = 1":                            "f.cfg:1: plugin.nats.pool.2.host is missing",
		"plugin.nats.pool.1 = a:4222":                            "f.cfg:1: plugin.nats.pool.1.host is missing",
		"plugin.activemq.pool.1. = a\nconnector = activemq":      "f.cfg:1: plugin.activemq.pool.1.host is missing",
		"plugin.nats.pool.size = 2\nplugin.nats.pool.1.host = a": "size is 2, but 1 of",
		"# Ours.\rb = 2":                                         "control character",
		"a = 1\rb = 2":                                           "control character",
		strings.Repeat("junk\n", 1000):                           "too many problems",
	} {
		if _, err := loadText(t, Node, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %s", text, err, want)
		}
	}
}

func TestPoolsGoByNumber(t *testing.T) {
	text := "plugin.nats.pool.10.host = c\nplugin.nats.pool.2.host = b\nplugin.nats.pool.1.host = a\n"
	for size, want := range map[string]string{"": "1 2 10", "plugin.nats.pool.size = 2": "1 2"} {
		c := must(t)(loadText(t, Node, text+size))
		if got := strings.ReplaceAll(strings.Trim(fmt.Sprint(NATSPool.Members(c)), "[]"), "plugin.nats.pool.",
			""); got != want || NATSPool.Member(2).Port().Get(c) != 4222 {
			t.Errorf("%q: members %s", size, got)
		}
	}
}

func TestSecretsAreKeptWholeAndNotShown(t *testing.T) {
	c := must(t)(loadText(t, Node,
		"securityprovider = psk\nplugin.psk = \"hunter2\" # x\nplugin.own.key = hunter2\nplugin.nats.pool.1.host = "+
			"a\nplugin.nats.pool.1.user = sdb://p/user"))
	if err := c.Resolve(func(string, string) (string, error) { return "hunter2", nil }); err != nil {
		t.Fatal(err)
	}
	wantValues(t, c, map[string]string{"plugin.psk": `"hunter2" # x`, "plugin.nats.pool.1.user": "hunter2"})
	shown := map[string]string{}
	for _, s := range c.Settings() {
		if s.Secret || strings.Contains(s.Value, "hunter2") {
			shown[s.Key] = s.Value
		}
	}
	if diff := cmp.Diff(map[string]string{
		"plugin.psk": Masked, "plugin.own.key": Masked, "plugin.nats.pool.1.user": "sdb://p/user",
	}, shown); diff != "" {
		t.Error(diff)
	}
	if warnings := strings.Join(c.Warnings(), "\n"); !strings.Contains(warnings, "taken as written") ||
		strings.Contains(warnings, "hunter2") {
		t.Errorf("warnings: %s", warnings)
	}
}

// Keys of a family are found by their beginnings, which users may also set.
func TestAKeyCutShortIsReported(t *testing.T) {
	for _, f := range declared().families {
		parts := strings.Split(f.spell(nil), ".")
		for n := 1; n < len(parts); n++ {
			for _, end := range []string{"", "."} {
				name := strings.Replace(strings.Join(parts[:n], "."), ".N", ".1", 1) + end
				if k, _ := declared().find(name); k != nil {
					continue
				}
				c, err := loadText(t, Node, name+" = x")
				if err == nil && len(c.Warnings()) == 0 {
					t.Errorf("%s is accepted in silence", name)
				}
			}
		}
	}
}

func FuzzLoad(f *testing.F) {
	f.Add("ttl = 1d2h # c\nmax_log_size = 2 MiB\nplugin.nats.pool.1.host = 'a'\nplugin.sdb.v.dir = x")
	path := filepath.Join(f.TempDir(), "f.cfg")
	f.Fuzz(func(t *testing.T, text string) {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		c, err := Load(Options{Role: Node, File: path, Getenv: environment()})
		if err != nil {
			return
		}
		for _, s := range c.Settings() {
			if s.Secret && s.Value != "" && s.Value != Masked && !strings.HasPrefix(s.Value, referencePrefix) {
				t.Errorf("%s is shown", s.Key)
			}
		}
	})
}

func TestARetiredKeyIsNeverSuggested(t *testing.T) {
	warnings := must(t)(loadText(t, Node, "plugin.motd.file = x")).Warnings()
	if len(warnings) != 1 || !strings.Contains(warnings[0], "belongs in plugin.d/motd.cfg") {
		t.Errorf("got %q", warnings)
	}
}

func TestSuggestionsStayWithinAPlugin(t *testing.T) {
	for typed, want := range map[string]string{
		"plugin.stomp.host": "", "plugin.stomp.port": "", "pluign.stomp.password": "", "plugin.stomp.pool.size": "",
		"plugin.nats.host": "", "plugin.redis.user": "", "plugin.choria.ssldir": "", "plugin.ssh_client_public": "",
		"plugin.redis.hots":           "plugin.redis.host",
		"plugin.activmq.pool.2.host":  "plugin.activemq.pool.2.host",
		"plugin.ntas.pool.1.host":     "plugin.nats.pool.1.host",
		"plugins.puppet.splay":        "plugin.puppet.splay",
		"plugin.ssl_server_pubilc":    "plugin.ssl_server_public",
		"plugin.backup.activateagent": "plugin.backup.activate_agent",
		"plugin.pks":                  "plugin.psk",
	} {
		warning := must(t)(loadText(t, Node, typed+" = 1")).Warnings()[0]
		_, got, _ := strings.Cut(warning, "did you mean ")
		if got = strings.Trim(got, `"?`); got != want {
			t.Errorf("%s gets %q, want %q", typed, got, want)
		}
	}
}

func TestSendKeyIsABooleanOrAPath(t *testing.T) {
	for value, want := range map[string]bool{"true": true, "1": true, "no": false, "keys/id.pub": true} {
		c := must(t)(loadText(t, Node, "securityprovider = sshkey\nplugin.sshkey.server.send_key = "+value))
		wantPath := ""
		if strings.HasSuffix(value, ".pub") {
			wantPath = filepath.Join(c.Dir(), value)
		}
		if on, path := SSHKeyServer.SendKey().Get(c); on != want || path != wantPath {
			t.Errorf("%s gives %v and %q", value, on, path)
		}
	}
}
