//go:build unix

package factsource

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"example.org/muster/internal/config"
)

type bench struct {
	*testing.T
	*Source
	dir    string
	writes int
}

func newBench(t *testing.T) *bench { return &bench{T: t, dir: t.TempDir()} }

func (b *bench) must(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b *bench) open(settings ...string) {
	b.Helper()
	all := map[string]string{"facts.builtin": "false", "classesfile": "classes.txt", "statedir": "state"}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		all[key] = value
	}
	cfg, err := config.Of(config.Node, b.dir, all)
	b.must(err)
	b.Source = Open(b.Context(), cfg, zerolog.Nop())
}

// write dates the file in the past, so that it counts as quiet at once.
func (b *bench) write(name, text string) {
	b.Helper()
	b.writes++
	path, when := filepath.Join(b.dir, name), time.Now().Add(-time.Hour+time.Duration(b.writes)*time.Second)
	b.must(os.WriteFile(path, []byte(text), 0o700))
	b.must(os.Chtimes(path, when, when))
}

func (b *bench) state() string {
	encoded, _ := b.Current().Facts.MarshalJSON()
	return string(encoded)
}

// expect polls, and checks the facts and the one problem, if there should be one.
func (b *bench) expect(facts, problem string) {
	b.Helper()
	b.Poll(b.Context())
	problems := strings.Join(b.Current().Problems, "\n")
	if b.state() != facts || !strings.Contains(problems, problem) || (problem == "") != (problems == "") {
		b.Fatalf("got %.200s with problems %q; want %.200s with %q", b.state(), problems, facts, problem)
	}
}

func (b *bench) await(done func() bool) {
	b.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); b.Poll(b.Context()) {
		if time.Now().After(deadline) {
			b.Fatalf("still %s with %q", b.state(), b.Current().Problems)
		}
		time.Sleep(5 * time.Millisecond)
	}
}

func TestReopeningReadsTheFilesAgain(t *testing.T) {
	b := newBench(t)
	cfg, err := config.Of(config.Node, b.dir, map[string]string{"facts.builtin": "false", "classesfile": "classes.txt"})
	b.must(err)
	for _, role := range []string{"web", "web", "db"} {
		b.write("facts.yaml", "role: "+role+"\n")
		b.Source = Reopen(t.Context(), cfg, zerolog.Nop(), b.Source)
		if want := `{"role":"` + role + `"}`; b.state() != want {
			t.Fatalf("got %s, want %s", b.state(), want)
		}
	}
}

func TestFilesMergeAndChange(t *testing.T) {
	b := newBench(t)
	b.write("a.yaml", "role: web\nzone: 1\n")
	b.write("b.json", "\uFEFF{\"zone\": 2}\r\n")
	b.write("classes.txt", "ntp\r\n\r\n apache \r\nntp\r\n")
	b.open("plugin.yaml=a.yaml:b.json")
	b.expect(`{"role":"web","zone":2}`, "")
	if got := b.Current().Classes; !slices.Equal(got, []string{"apache", "ntp"}) {
		t.Errorf("classes %q", got)
	}
	b.write("a.yaml", "# the same\nzone: 1\nrole: web\n")
	if b.Poll(t.Context()) {
		t.Error("a rewrite with the same facts counts as a change")
	}
	b.write("a.yaml", "role: db\n")
	b.must(os.Remove(filepath.Join(b.dir, "classes.txt")))
	if !b.Poll(t.Context()) || len(b.Current().Classes) > 0 {
		t.Errorf("the change went unnoticed: %+v", b.Current())
	}
	b.expect(`{"role":"db","zone":2}`, "")
}

func TestABrokenFileKeepsTheLastGoodFacts(t *testing.T) {
	b := newBench(t)
	const good = `{"environment":"production","role":"web"}`
	b.write("facts.yaml", "role: web\nenvironment: production\n")
	b.open("plugin.yaml=facts.yaml")
	for text, problem := range map[string]string{
		"":                             "no facts",
		"---\n":                        "no facts",
		"role: [web\n":                 "line 1",
		"puppet not found\n":           "must be a map",
		"role: web\nenvironment: prod": "cut off",
	} {
		b.write("facts.yaml", text)
		b.expect(good, problem)
	}
	b.must(os.Remove(filepath.Join(b.dir, "facts.yaml")))
	b.expect(good, "no such file")
	b.must(syscall.Mkfifo(filepath.Join(b.dir, "facts.yaml"), 0o600))
	b.expect(good, "not a regular file")
	b.must(os.Remove(filepath.Join(b.dir, "facts.yaml")))
	b.write("facts.yaml", "role: web\n")
	b.expect(`{"role":"web"}`, "")
	b.write("facts.yaml", "{}")
	b.expect(`{}`, "")
}

func TestAFileThatLostMostOfItsLinesWaits(t *testing.T) {
	b := newBench(t)
	text := "a: 1\n"
	for i := range 100 {
		text += fmt.Sprintf("fact%d: 1\n", i)
	}
	b.write("facts.yaml", text)
	b.open()
	whole := b.state()
	b.write("facts.yaml", "a: 1\n")
	b.expect(whole, "may be unfinished")
	b.files[0].since = time.Now().Add(-suspectTime)
	b.expect(`{"a":1}`, "")
}

func TestAFileStillOpenForWritingWaits(t *testing.T) {
	b := newBench(t)
	b.write("facts.yaml", "a: 1\nb: 1\n")
	b.open()
	writer, err := os.Create(filepath.Join(b.dir, "facts.yaml"))
	b.must(err)
	_, err = writer.WriteString("a: 2\n")
	b.must(err)
	if runtime.GOOS == "linux" {
		b.expect(`{"a":1,"b":1}`, "open for writing")
	}
	_, err = writer.WriteString("b: 2\n")
	b.must(err)
	b.must(writer.Close())
	b.expect(`{"a":2,"b":2}`, "")
}

func TestANewChangeIsNotReadBeforeTheFileIsQuiet(t *testing.T) {
	b := newBench(t)
	b.write("facts.yaml", "a: 1\n")
	b.open()
	b.write("facts.yaml", "a: 2\n")
	future := time.Now().Add(time.Hour)
	b.must(os.Chtimes(filepath.Join(b.dir, "facts.yaml"), future, future))
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if b.Poll(ended) {
		t.Error("the file was read without a wait")
	}
	b.expect(`{"a":2}`, "")
}

func TestIncompleteUntilEverySourceHasLoaded(t *testing.T) {
	b := newBench(t)
	b.open()
	if b.Current().Incomplete || len(b.Current().Problems) > 0 {
		t.Errorf("a bare node: %+v", b.Current())
	}
	b.write("facts.yaml", "a: [")
	b.open()
	if !b.Current().Incomplete {
		t.Error("a file that was broken at the start is not marked")
	}
	b.write("facts.yaml", "a: 1")
	b.expect(`{"a":1}`, "")
	if b.Current().Incomplete {
		t.Error("still incomplete")
	}
}

func TestACommandsUserDataIsLeftOut(t *testing.T) {
	const (
		output = `{"ec2_userdata":"secret","gce":{"instance":{"attributes":{"role":"web","startup-script":"secret"}}}}`
		want   = `{"gce":{"instance":{"attributes":{"role":"web"}}}}`
	)
	b := newBench(t)
	b.write("output", output)
	b.open("facts.command=cat output", "facts.command.exclude=other")
	b.await(func() bool { return b.state() == output })
	b.open("facts.command=cat output")
	b.expect(want, "")

	b.open("facts.command=cat ./output")
	b.await(func() bool { return b.state() == want })
	saved, err := os.ReadFile(filepath.Join(b.dir, "state", "command-facts.json"))
	b.must(err)
	if strings.Contains(string(saved), "secret") {
		t.Errorf("the node stored %s", saved)
	}
}

func TestCommand(t *testing.T) {
	b := newBench(t)
	b.write("facts.yaml", "role: file\n")
	b.write("gather", "echo \"{arg: '$1', role: command}\"\n")
	settings := []string{"facts.command=/bin/sh gather '$HOME; x'", "facts.command.interval=10ms"}
	const good = `{"arg":"$HOME; x","role":"file"}`
	b.open(settings...)
	b.await(func() bool { return b.state() == good })
	for script, problem := range map[string]string{"echo 'a: 1'; exit 3": "status 3", "echo oops": "must be a map"} {
		b.write("gather", script)
		b.await(func() bool { return strings.Contains(strings.Join(b.Current().Problems, ""), problem) })
		if b.state() != good {
			t.Errorf("after %q: %s", script, b.state())
		}
	}

	b.open(settings[0], "facts.command.interval=1h")
	b.expect(good, "")
	if b.command.running != nil || b.Current().Incomplete {
		t.Error("a restart did not take up the saved facts and schedule")
	}

	b.write("state/command-facts.json", `{"version":2}`)
	b.open("facts.command=echo 'a: 1'")
	b.await(func() bool { return !b.Current().Incomplete })
	b.expect(`{"a":1,"role":"file"}`, "from a later release")

	b.open("facts.command=sleep 600", "facts.command.timeout=50ms")
	b.await(func() bool { return strings.Contains(strings.Join(b.Current().Problems, ""), "timed out") })
}

func TestBuiltinFactsAreStableAndYieldToFiles(t *testing.T) {
	b := newBench(t)
	b.write("facts.yaml", "hostname: mine\n")
	b.open("facts.builtin=true", "fact_cache_time=0")
	for path, want := range map[string]string{
		"hostname": "mine", "processors.count": fmt.Sprint(runtime.NumCPU()), "kernel": facterName(runtime.GOOS),
	} {
		if got, _ := b.Current().Facts.Lookup(path); got.String() != want {
			t.Errorf("%s = %q, want %q", path, got, want)
		}
	}
	if b.Poll(t.Context()) {
		t.Error("gathering again changed the facts")
	}
}

func TestSystemsHaveFactersNames(t *testing.T) {
	for system, want := range map[[4]string]string{
		{"linux", "ubuntu", "debian", "22.04"}:                                  "Ubuntu Debian 22.04 22.04 amd64",
		{"linux", "rocky", "rhel", "9.3"}:                                       "Rocky RedHat 9.3 9 x86_64",
		{"linux", "debian", "debian", "trixie/sid"}:                             "Debian Debian trixie/sid  amd64",
		{"windows", "Microsoft Windows Server", "Server", "10.0.17763 Build 1"}: "windows windows 10.0.17763 10 x64",
	} {
		b := builtin{HardwareModel: "x86_64"}
		b.describeSystem(system[0], system[1], system[2], system[3])
		if got := strings.Join([]string{
			b.OSName, b.OSFamily, b.OSRelease, b.OSMajRelease, b.Architecture,
		}, " "); got != want {
			t.Errorf("%q: got %q, want %q", system, got, want)
		}
	}
}
