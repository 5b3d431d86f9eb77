package layers

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.org/muster/facts"
	"example.org/muster/internal/config"
)

type node struct {
	*testing.T
	*Data
	dir   string
	known facts.Set
}

// newNode writes the files, named from the data directory, for web01.example.com.
func newNode(t *testing.T, settings, factsText string, files map[string]string) *node {
	n := &node{T: t, dir: t.TempDir()}
	for name, content := range files {
		n.write(name, content)
	}
	n.write("../server.cfg", "identity = web01.example.com\n"+settings)
	cfg, err := config.Load(config.Options{
		Role: config.Node, File: filepath.Join(n.dir, "server.cfg"), Getenv: func(string) string { return "" },
	})
	if err != nil {
		t.Fatal(err)
	}
	n.setFacts(factsText)
	n.Data = New(cfg, func() facts.Set { return n.known })
	return n
}

func (n *node) setFacts(text string) {
	var err error
	n.known, err = facts.Parse([]byte(text))
	if err != nil {
		n.Fatal(err)
	}
}

func (n *node) write(name, content string) {
	file := filepath.Join(n.dir, "data", name)
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		n.Fatal(err)
	}
	if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
		n.Fatal(err)
	}
}

func (n *node) gives(key, want string) {
	n.Helper()
	if got, err := n.Get(key); err != nil || string(got) != want {
		n.Errorf("%s = %s, %v; want %s", key, got, err, want)
	}
}

func (n *node) fails(key, want string) {
	n.Helper()
	got, err := n.Get(key)
	_, explainErr := n.Explain(key)
	for _, err := range []error{err, explainErr} {
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			n.Errorf("%s = %s, %v; want the error %q", key, got, err, want)
		}
	}
}

func TestDefaultStack(t *testing.T) {
	files := map[string]string{}
	order := []string{
		"common.yaml", "common/10.yml", "common/9.yaml", "common/Linux/a.yml", "domains/example.com.yaml",
		"domains/example.com/a.yaml", "domains/example.com/Linux/a.yaml", "nodes/web01.example.com.yaml",
		"nodes/web01.example.com/a.yml",
	}
	for _, name := range append([]string{
		"common/windows/a.yaml", "common/.hidden.yaml", "common/a.yaml~", "nodes/db01.yaml",
	}, order...) {
		files[name] = "order: [" + name + "]"
	}
	want, _ := json.Marshal(order)
	n := newNode(t, "", "{kernel: Linux, domain: example.com}", files)
	n.gives("order", string(want))
	n.setFacts("{kernel: Linux, networking: {domain: example.com}}")
	n.gives("order", string(want))
	n.setFacts("{}")
	n.gives("order.3", `"nodes/web01.example.com.yaml"`)
}

func TestStackFile(t *testing.T) {
	n := newNode(t, "", "{os: {family: Debian, major: 12}}", map[string]string{
		"a/1.yaml":         "l: [1]",
		"a/2.yaml":         "l: [2]",
		"a/sub/3.yaml":     "l: [3]",
		"os/Debian-12.yml": "\ufeffl:\r\n- 4\r\n",
		"text.yaml":        "words",
	})
	for _, stack := range []string{
		"a/*\nabsent.yaml\ntext.yaml\n{{ facts.absent }}/x\nos/{{ facts.os.family }}-{{ facts.os.major }}.yml",
		"\ufeff---\r\n# base\r\n  - './a/[!3].yaml' # both\r\n\r\n- \"os\\{{facts.os.family}}-??.yml\"\r\n",
		"a/\ros/{{ facts.absent or facts.os.family }}-12",
	} {
		n.write(stackFile, stack)
		n.gives("l", "[1,2,4]")
	}
	for line, want := range map[string]string{
		"../server.cfg":          "below the data directory",
		"/a/1.yaml":              "below the data directory",
		"a//b":                   "below the data directory",
		"a/**/b":                 "a pattern may use",
		"a/[":                    "a pattern may use",
		"{{ identity":            "not closed",
		"{% if x %}":             "the only templates",
		"{{ __grains__['os'] }}": "neither identity nor facts.NAME", "{{ facts.os }}": "is a list or a map",
	} {
		n.write(stackFile, "a\n"+line)
		n.fails("l", filepath.Join(n.dir, "data", "stack.cfg:2: "))
		n.fails("l", want)
	}
}

func TestAFactStaysAName(t *testing.T) {
	n := newNode(t, "", "", map[string]string{
		stackFile: "roles/{{ facts.role }}\nroles/{{ facts.dot }}{{ facts.dot }}/*.yaml\nroles/.{{ " +
			"facts.dot }}/*.yaml",
		"roles/db.yaml":   "k: db",
		"roles/[d]b.yaml": "k: literal",
		"top.yaml":        "k: hunter2",
		"../outside.yaml": "k: hunter2",
	})
	for _, role := range []string{"..", "../top", "../../outside", `..\top`, "/etc", "db\x00"} {
		text, _ := json.Marshal(map[string]string{"role": role})
		n.setFacts(string(text))
		n.fails("k", "cannot be part of a file's name")
	}
	n.setFacts("dot: .")
	n.fails("k", "cannot be part of a file's name")
	for role, want := range map[string]string{"db": `"db"`, "*": "", "d?": "", "[d]b": `"literal"`} {
		n.setFacts("role: '" + role + "'")
		n.gives("k", want)
	}
	n.setFacts("role: link")
	if err := os.Symlink("../../outside.yaml", filepath.Join(n.dir, "data", "roles", "link.yaml")); err != nil {
		t.Fatal(err)
	}
	n.fails("k", "roles/link.yaml: path escapes")
}

func TestOrderOfStores(t *testing.T) {
	n := newNode(t, "data.value.a = config\nloglevel = warn\ndata.value.db.password = sdb://v/kv/db/pw",
		"{a: fact, b: {c: fact}}", map[string]string{
			"common.yaml": "a: layer\nb: {c: layer, d: layer}\nttl: layer\nnone:\nhosts: {web01.example.com: " +
				"[x, y]}\nx.y: 1\nref: sdb://v/k",
		})
	for key, want := range map[string]string{
		"a":                          `"config"`,
		"loglevel":                   `"warn"`,
		"b.c":                        `"fact"`,
		"b:c":                        `"fact"`,
		"b:d":                        `"layer"`,
		"ttl":                        `"layer"`,
		"none":                       "null",
		"absent":                     "",
		"hosts:web01.example.com:-1": `"y"`, "x.y:": "1", "ref": `"sdb://v/k"`, "db:password": `"sdb://v/kv/db/pw"`,
	} {
		n.gives(key, want)
	}
	for _, key := range []string{"", "a..b", ":a", "a."} {
		n.fails(key, "no empty step")
	}
	n.fails(strings.Repeat("k", MaxKeyLength+1), "limit")
}

func TestSecretSettingsAreNeverGiven(t *testing.T) {
	n := newNode(t, "plugin.sdb.v.token = hunter2\nplugin.backup.key = hunter2\n"+
		"plugin.nats.pool.1.host = localhost\nplugin.nats.pool.1.user = "+
		"sdb://v/user\nplugin.nats.pool.1.password = hunter2", "", nil)
	if err := n.cfg.Resolve(func(string, string) (string, error) { return "hunter2", nil }); err != nil {
		t.Fatal(err)
	}
	for _, key := range []string{"plugin.sdb.v.token", "plugin:backup:key", "plugin.nats.pool.1.password:"} {
		n.fails(key, "never shown")
	}
	n.gives("plugin.nats.pool.1.user", `"sdb://v/user"`)
	for _, key := range []string{"plugin", "plugin.sdb.v", "PLUGIN.SDB.v.TOKEN"} {
		n.gives(key, "")
	}
}

func TestAChangeShowsAtTheNextLookUp(t *testing.T) {
	n := newNode(t, "", "", nil)
	n.gives("k", "")
	for _, value := range []string{"1", "2"} {
		n.write("common.yaml", "k: "+value)
		n.gives("k", value)
	}
	n.write("common/broken.yaml", "a: 1\na: 2")
	n.fails("k", filepath.Join(n.dir, "data", "common")+"/broken.yaml:2: ")
	newNode(t, "data.dir = mistyped", "", nil).fails("k", "data.dir")
}

func TestExplain(t *testing.T) {
	n := newNode(t, "", "rack: r1", map[string]string{
		stackFile:   "*.yaml\nabsent\n{{ facts.role }}",
		"1.yaml":    "ntp:\n  burst: true\n  servers:\n    - a\nrack: r2",
		"2.yaml":    "other: 1",
		"3.yaml":    "ntp:\n  servers: [b]\n  x.y: {}",
		"4.yaml":    "ntp: {__: remove, burst: }",
		"none.yaml": "",
	})
	raw := func(s string) json.RawMessage { return json.RawMessage(s) }
	got, err := n.Explain("ntp")
	if diff := cmp.Diff(&Explanation{
		Store: Layers, Value: raw(`{"servers":["a","b"],"x.y":{}}`),
		Origins: []Origin{
			{"ntp.servers.0", raw(`"a"`), "1.yaml:4"}, {"ntp.servers.1", raw(`"b"`), "3.yaml:2"},
			{"ntp:x.y", raw("{}"), "3.yaml:3"},
		},
		Steps: []Step{{"1.yaml", Sets}, {"2.yaml", NoChange}, {"3.yaml", Changes}, {"4.yaml", Changes},
			{"none.yaml", EmptyFile}, {"absent", NoFile}, {"{{ facts.role }}", NoFact}},
	}, got); err != nil || diff != "" {
		t.Error(err, diff)
	}
	got, err = n.Explain("ntp.burst")
	if err != nil || got.Store != "" || got.Value != nil || got.Steps[3].Effect != Removes {
		t.Errorf("a removed key: %+v, %v", got, err)
	}
	got, err = n.Explain("rack")
	if err != nil || got.Store != Facts || string(got.Value) != `"r1"` || got.Steps[0].Effect != Sets {
		t.Errorf("a fact that hides a layer: %+v, %v", got, err)
	}
}

func FuzzStack(f *testing.F) {
	f.Add("- a/{{ facts.k or identity }}/*.yaml", "x*")
	f.Fuzz(func(t *testing.T, text, identity string) {
		entries, _ := parseStack(text)
		for _, e := range entries {
			if pattern, err := e.render(nodeInfo{identity: identity}); err == nil &&
				strings.Contains("/"+pattern+"/", "/../") {
				t.Errorf("%q leads up: %q", e.text, pattern)
			}
		}
	})
}
