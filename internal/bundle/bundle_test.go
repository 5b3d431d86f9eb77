package bundle

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.org/muster/internal/testkit/pkitest"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/policies"
)

const (
	description = `{"metadata": {"name": "greet", "provider": "external"}, "actions": [{"action": "hello"}]}`
	program     = "#!/bin/sh\n"
)

// folder writes files. One that begins with #! is executable, and "-> X" is a link to X.
func folder(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, text := range files {
		path, mode := filepath.Join(dir, name), os.FileMode(0o644)
		if strings.HasPrefix(text, "#!") {
			mode = 0o755
		}
		err := os.MkdirAll(filepath.Dir(path), 0o755)
		if target, isLink := strings.CutPrefix(text, "-> "); err == nil && isLink {
			err = os.Symlink(target, path)
		} else if err == nil {
			err = os.WriteFile(path, []byte(text), mode)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestReadLeavesOutTheRepositorysFiles(t *testing.T) {
	got := pkitest.Must(Read(folder(t, map[string]string{
		".git/config": "", "README.md": "", "LICENSE": "", "tests/policy.yaml": "", "Makefile": "", "data/.gitkeep": "",
		"policies/README": "", "policies/a.policy~": "", "agents/__pycache__/x.pyc": "",
		"policies/a.policy": "a", "agents/greet": program, "modules/m/tests/t": "t", "modules/m.txt": "m",
	})))
	want := Content{
		{"agents/greet", true, []byte(program)}, {"modules/m.txt", false, []byte("m")},
		{"modules/m/tests/t", false, []byte("t")}, {"policies/a.policy", false, []byte("a")},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

// The digest of a folder must not change between releases, or every node would seem to be behind.
func TestPackedBytesAreFixed(t *testing.T) {
	got := pkitest.Must(Content{{"agents/a", true, []byte("x")}, {"data/b", false, nil}}.Pack())
	const want = "muster bundle\n\x01" + "\x01\x08\x00\x00\x00\x01agents/ax" + "\x00\x06\x00\x00\x00\x00data/b"
	if string(got) != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestBadFoldersAreRefused(t *testing.T) {
	site := policies.Site{Actions: map[string][]string{"shell": {"run"}}}
	for want, files := range map[string]map[string]string{
		`policy: a bundle has only the folders agents, data, modules, policies, server.cfg.d; did you mean "policies"?`: {
			"policy/a.policy": "",
		},
		"is not a bundle":                          {"README": ""},
		"policies: it must be a folder":            {"policies": ""},
		"data: a bundle cannot have a link":        {"data": "-> tests", "tests/a": ""},
		"data/a.yaml: a bundle cannot have a link": {"data/a.yaml": "-> ../README", "README": ""},
		"data/a: some systems cannot hold both":    {"data/A": "", "data/a": ""},
		`"data/a:b": a name must be`:               {"data/a:b": ""},
		"larger than the limit of 16 MiB":          {"modules/a": strings.Repeat("x", protocol.MaxBundleSize+1)},
		"policies/a.polcy: nodes read only":        {"policies/a.polcy": ""},
		"policies/a.policy:2: ":                    {"policies/a.policy": "\nallow * * * *\n"},
		"data/stack.cfg:1: ":                       {"data/stack.cfg": "../x\n"},
		"data/nodes/a.yaml:2: ":                    {"data/nodes/a.yaml": "a: 1\na: 2\n"},
		"server.cfg.d/a.conf: nodes read only":     {"server.cfg.d/a.conf": ""},
		`a.cfg:1: unknown key loglevl; did you`:    {"server.cfg.d/a.cfg": "loglevl = debug\n"},
		`a.cfg:2: expected "key = value"`:          {"server.cfg.d/a.cfg": "\nloglevel\n"},
		"a.cfg:1: soft_shutdown_timeout":           {"server.cfg.d/a.cfg": "soft_shutdown_timeout = soon\n"},
		"agents/greet.json:2: ":                    {"agents/greet.json": "{\n,}", "agents/greet": program},
		"agents/greet.json: there is no program":   {"agents/greet.json": description},
		"agents: it has no agent":                  {"agents/greet": program},
		"agents/greet.ddl: a Ruby agent":           {"agents/greet.rb": "", "agents/greet.ddl": ""},
		"agents/greet is not executable":           {"agents/greet.json": description, "agents/greet": "x"},
		"agents/shell: a standard agent has that name": {
			"agents/shell.json": strings.ReplaceAll(description, "greet", "shell"), "agents/shell": program,
		},
	} {
		content, err := Read(folder(t, files))
		if err == nil {
			_, err = content.Check(site)
		}
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "muster-bundle-") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestFilesAsUsersSaveThemPass(t *testing.T) {
	files := map[string]string{
		"policies/greet.policy": "policy default deny\n\nallow\tops\thello\t*\t*\n",
		"policies/groups":       "ops cert=alice\n",
		"data/stack.cfg":        "common\n",
		"data/common.yaml":      "a:\n  b: 1\n",
		"server.cfg.d/a.cfg":    "# A comment.\nLogLevel = Debug\n",
		"agents/greet.json":     description + "\n",
	}
	for name, save := range map[string]func(string) string{
		"CRLF":         func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
		"BOM":          func(s string) string { return "\ufeff" + s },
		"no last line": strings.TrimSpace,
		"UTF-16": func(s string) string {
			return "\xff\xfe" + strings.Join(strings.Split(s, ""), "\x00") + "\x00"
		},
	} {
		saved := map[string]string{"agents/greet-windows_amd64.exe": "MZ"}
		for path, text := range files {
			saved[path] = save(text)
		}
		warnings, err := pkitest.Must(Read(folder(t, saved))).Check(policies.Site{Actions: map[string][]string{}})
		if err != nil || len(warnings) > 0 {
			t.Errorf("%s: %v, %q", name, err, warnings)
		}
	}
}

func TestTooManyFilesAreRefused(t *testing.T) {
	packed := append([]byte(magic), packVersion)
	packed = append(packed, bytes.Repeat([]byte("\x00\x06\x00\x00\x00\x00data/a"), MaxFiles+1)...)
	if _, err := Unpack(packed); !errors.Is(err, errTooMany) {
		t.Error(err)
	}
}

func FuzzUnpack(f *testing.F) {
	packed := pkitest.Must(Content{{"agents/a", true, []byte("x")}, {"data/ab/cd/e", false, nil}}.Pack())
	for _, path := range []string{"ab/cd", "../..", `..\..`, "/////", "a:/cd"} {
		f.Add(bytes.Replace(packed, []byte("ab/cd"), []byte(path), 1))
	}
	f.Add(packed[:len(packed)-1])
	f.Fuzz(func(t *testing.T, packed []byte) {
		content, err := Unpack(packed)
		if err != nil {
			return
		}
		for _, file := range content {
			if !filepath.IsLocal(file.Path) || strings.ContainsAny(file.Path, `\:`) || filepath.Clean(file.Path) != filepath.FromSlash(file.Path) {
				t.Errorf("%q was accepted", file.Path)
			}
		}
		if again, err := content.Pack(); err != nil || !bytes.Equal(again, packed) {
			t.Errorf("packing it again gives %q, %v", again, err)
		}
	})
}

func FuzzSignedHeader(f *testing.F) {
	f.Add(`{"version":1,"signer":"cert=a","serial":2,"size":1,"base":{"serial":1},"collective":"c","issued":1}`, "YQ==.Yg==")
	f.Add(`{"version":2}`, ".")
	f.Fuzz(func(t *testing.T, header, signature string) {
		signed, err := SignedHeader(header, signature)
		if err != nil {
			return
		}
		h, err := protocol.DecodeBundleHeader(signed.Payload)
		if err == nil && (h.Serial <= h.Base.Serial || h.Size <= 0 || h.Size > protocol.MaxBundleSize || h.SignerKey != "") {
			t.Errorf("%+v was accepted", h)
		}
	})
}
