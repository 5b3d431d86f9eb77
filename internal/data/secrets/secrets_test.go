package secrets

import (
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"example.org/muster/internal/config"
)

// A host is a node's files and environment. "@" in its settings stands for
// "plugin.sdb.".
type host struct {
	*testing.T
	dir string
	env map[string]string
}

func newHost(t *testing.T) *host { return &host{t, t.TempDir(), map[string]string{}} }

func (h *host) write(name, content string) string {
	h.Helper()
	file := filepath.Join(h.dir, name)
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		h.Fatal(err)
	}
	if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
		h.Fatal(err)
	}
	return file
}

func (h *host) resolver(settings ...string) *Resolver {
	h.Helper()
	text := "identity = web01\nstatedir = state\n" +
		strings.ReplaceAll("\n"+strings.Join(settings, "\n"), "\n@", "\n"+config.ProfilePrefix)
	getenv := func(name string) string { return h.env[name] }
	cfg, err := config.Load(config.Options{Role: config.Node, File: h.write("server.cfg", text), Getenv: getenv})
	if err != nil {
		h.Fatal(err)
	}
	if warnings := cfg.Warnings(); len(warnings) > 0 {
		h.Fatal(warnings)
	}
	return &Resolver{cfg: cfg, getenv: getenv}
}

func (h *host) resolve(r *Resolver, path string) ([]byte, error) {
	ref, err := ParseRef(Scheme + path)
	if err != nil {
		return nil, err
	}
	return r.Resolve(h.Context(), ref)
}

func (h *host) gives(r *Resolver, path, want string) {
	h.Helper()
	if got, err := h.resolve(r, path); err != nil || string(got) != want {
		h.Errorf("%s = %q, %v; want %q", path, got, err, want)
	}
}

// fails also checks that the error does not hold hunter2, the tests' secret.
func (h *host) fails(r *Resolver, path string, want ...string) {
	h.Helper()
	got, err := h.resolve(r, path)
	if err == nil || got != nil || strings.Contains(err.Error(), "hunter2") {
		h.Errorf("%s = %q, %v; want an error without the secret", path, got, err)
		return
	}
	for _, words := range want {
		if !strings.Contains(err.Error(), words) {
			h.Errorf("%s: %v\nlacks %q", path, err, words)
		}
	}
}

func TestParseRef(t *testing.T) {
	for text, want := range map[string]Ref{
		"sdb://vault/kv/db/password": {"vault", "kv/db/password"},
		"sdb://My_Store-2/a b+c@d&e": {"My_Store-2", "a b+c@d&e"},
		"sdb://y/db:users:0":         {"y", "db:users:0"},
		"sdb://f/.hidden/clé.pem":    {"f", ".hidden/clé.pem"},
	} {
		if got, err := ParseRef(text); err != nil || got != want || got.String() != text {
			t.Errorf("%s: got %+v, %v", text, got, err)
		}
	}
	for _, text := range []string{
		"", "hunter2", "SDB://p/k", "sdb://", "sdb://p", "sdb://p/", "sdb:///k", "sdb://p.q/k", "sdb://p*/k",
		"sdb://é/k",
		"sdb://p/a/../b", "sdb://p/..", "sdb://p/./a", "sdb://p//a", "sdb://p/a//b", "sdb://p/a/", "sdb://p/a.",
		"sdb://p/a /b",
		"sdb://p/a%2Fb", "sdb://p/%2e%2e/b", `sdb://p/a\b`, "sdb://p/a?version=1", "sdb://p/a#b", "sdb://p/..;/b",
		"sdb://p/*",
		"sdb://p/a\x00", "sdb://p/a\nb", "sdb://p/a\tb", "sdb://p/a\u200b", "sdb://p/a\xc0\xaf",
		"sdb://p/" + strings.Repeat("k", 1024),
	} {
		if ref, err := ParseRef(text); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %+v, %v", text, ref, err)
		}
	}
}

func TestAnAcceptedKeySurvivesNormalizing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pieces := rapid.SampledFrom([]string{"a", "b", "c", "/", ".", "..", "%2f", "?", "#", " ", `\`})
		key := strings.Join(rapid.SliceOfN(pieces, 1, 5).Draw(t, "key"), "")
		if _, err := ParseRef("sdb://p/" + key); err != nil {
			return
		}
		u, err := url.Parse("https://store/" + key)
		if err != nil || path.Clean(u.Path) != "/"+key {
			t.Fatalf("%q is taken for %v, %v", key, u, err)
		}
	})
}

func FuzzParseRef(f *testing.F) {
	f.Add("sdb://p/a/b")
	f.Fuzz(func(t *testing.T, text string) {
		if ref, err := ParseRef(text); err == nil && (ref.String() != text || path.Clean(ref.Path()) != ref.Path()) {
			t.Errorf("%q became %+v", text, ref)
		}
	})
}

func TestProfileErrors(t *testing.T) {
	h := newHost(t)
	r := h.resolver("@files.driver = file", "@env.driver = env", "@yaml.driver = yaml", "@none.dir = x",
		"@a.driver = vault", "@a.url = https://127.0.0.1:1", "@a.token = sdb://b/x/y",
		"@b.driver = vault", "@b.url = https://127.0.0.1:1", "@b.token = sdb://a/x/y")
	h.fails(r, "file/k", `sdb://file/k: unknown profile "file"`, `did you mean "files"`)
	h.fails(r, "Files/k", "unknown profile")
	h.fails(r, "files/k", "no directory in plugin.sdb.files.dir")
	h.fails(r, "env/k", "plugin.sdb.env.allow")
	h.fails(r, "yaml/k", "plugin.sdb.yaml.files")
	h.fails(r, "none/k", "plugin.sdb.none.driver")
	h.fails(r, "a/x/y", "a > b > a")
	if _, err := r.Resolve(t.Context(), Ref{"files", "a/../b"}); err == nil || !strings.Contains(err.Error(), "..") {
		t.Errorf("a Ref that was not parsed: %v", err)
	}
}

func TestFiles(t *testing.T) {
	h := newHost(t)
	r := h.resolver("@f.driver = file", "@f.dir = store", "@raw.driver = file", "@raw.dir = store", "@raw.exact = yes")
	for content, want := range map[string]string{
		"pass word":                      "pass word",
		" pw \n":                         " pw ",
		"\ufeffpw\r\n  \r\n":             "pw",
		"\xff\xfep\x00w\x00\r\x00\n\x00": "pw",
		"two\r\nlines\r\n":               "two\r\nlines\r\n",
		"\x00\xfe\x01\n":                 "\x00\xfe\x01\n",
	} {
		h.write("store/db/password", content)
		h.gives(r, "f/db/password", want)
		h.gives(r, "raw/db/password", content)
	}
	h.write("store/empty", "\n")
	h.write("store/large", strings.Repeat("x", MaxSize+1))
	h.fails(r, "f/empty", "empty")
	h.fails(r, "f/large", "1 MiB")
	h.fails(r, "f/db", "not a regular file")
	h.fails(r, "f/DB/password", "DB/password", filepath.Join(h.dir, "store"))
}

func TestEnvironment(t *testing.T) {
	h := newHost(t)
	h.env["DB"], h.env["OTHER"] = "pw", "hunter2"
	r := h.resolver("@e.driver = env", "@e.allow = DB, UNSET")
	h.gives(r, "e/DB", "pw")
	h.fails(r, "e/OTHER", "not listed in plugin.sdb.e.allow")
	h.fails(r, "e/UNSET", "$UNSET is not set")
	if _, err := r.Check(t.Context(), "e"); err == nil || !strings.HasSuffix(err.Error(), ": UNSET") {
		t.Errorf("Check: %v", err)
	}
}

func TestYAML(t *testing.T) {
	h := newHost(t)
	h.write("a.yaml", "db: {password: old, pin: 0070, flag: no, n: 1.10, none: ~}\nusers: [{pw: hunter2}]")
	h.write("b.yaml", "db: {password: new}")
	r := h.resolver("@y.driver = yaml", "@y.files = a.yaml, b.yaml")
	for key, want := range map[string]string{
		"db:password": "new", "db:pin": "0070", "db:flag": "no", "db:n": "1.10", "users:0:pw": "hunter2",
	} {
		h.gives(r, "y/"+key, want)
	}
	for _, other := range []string{"users:pw", "users:-1:pw", "users:00:pw", "users:+0:pw"} {
		h.fails(r, "y/"+other, "by its index")
	}
	h.fails(r, "y/users:0", "a list or a map")
	h.fails(r, "y/db:none", "no value")
	h.fails(r, "y/db/password", "no such key", "A:B:C")
	h.write("b.yaml", "db: {password: *hunter2}")
	h.fails(r, "y/db:password", "b.yaml")
	h.write("b.yaml", "hunter2")
	h.fails(r, "y/db:password", "b.yaml is not a YAML map")
}

func TestResolveConfig(t *testing.T) {
	h := newHost(t)
	h.write("store/broker", "hunter2\n")
	common := "@f.driver = file\n@f.dir = store\nplugin.nats.pool.1.host = localhost\ndata.value.pw = sdb://f/absent"
	r := h.resolver(common, "plugin.nats.pool.1.password = sdb://f/broker")
	if err := ResolveConfig(t.Context(), r.cfg); err != nil {
		t.Fatal(err)
	}
	if got := config.NATSPool.Member(1).Password().
		Get(r.cfg) + " " + config.DataValue("pw").Get(r.cfg); got != "hunter2 sdb://f/absent" {
		t.Errorf("got %q", got)
	}

	r = h.resolver(common, "plugin.nats.pool.1.password = sdb://f/absent", "plugin.nats.pool.1.user = sdb://g/user")
	err := r.ResolveConfig(t.Context())
	for _, want := range []string{"server.cfg:8: plugin.nats.pool.1.password: sdb://f/absent", `unknown profile "g"`} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v lacks %q", err, want)
		}
	}
}
