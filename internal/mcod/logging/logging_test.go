package logging

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"example.org/muster/internal/config"
)

func settings(t *testing.T, dir string, values map[string]string) *config.Config {
	t.Helper()
	cfg, err := config.Of(config.Node, dir, values)
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func open(t *testing.T, dir string, values map[string]string) (zerolog.Logger, *Output, *strings.Builder) {
	t.Helper()
	console := new(strings.Builder)
	log, out, err := New(settings(t, dir, values), console)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { out.Close() })
	return log, out, console
}

func expectMessages(t *testing.T, path string, want ...string) (text string) {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for line := range strings.Lines(string(data)) {
		var entry struct{ Message string }
		if err := json.Unmarshal([]byte(line), &entry); err != nil {
			t.Fatalf("%v in %q", err, line)
		}
		got = append(got, entry.Message)
	}
	if !slices.Equal(got, want) {
		t.Errorf("%s holds %q, want %q", path, got, want)
	}
	return string(data)
}

func TestAnotherProgramRotatesWithNoSignal(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "logs", "mcod.log")
	log, _, _ := open(t, dir, map[string]string{"logfile": path})
	log.Info().Msg("before")
	if err := os.Rename(path, path+".1"); err != nil {
		t.Fatal(err)
	}
	log.Info().Msg("after")
	expectMessages(t, path+".1", "before")
	expectMessages(t, path, "after")

	if err := os.Truncate(path, 0); err != nil { // As copytruncate does.
		t.Fatal(err)
	}
	log.Info().Msg("last")
	expectMessages(t, path, "last")
}

func TestRotationBySize(t *testing.T) {
	for _, c := range []struct {
		size, keep string
		want       map[string][]string
	}{
		{"1", "2", map[string][]string{"log": {"3"}, "log.0": {"2"}, "log.1": {"1"}}},
		{"0", "2", map[string][]string{"log": {"0", "1", "2", "3"}}},
		{"1", "0", map[string][]string{"log": {"0", "1", "2", "3"}}},
	} {
		dir := t.TempDir()
		log, _, _ := open(t, dir, map[string]string{"logfile": "log", "max_log_size": c.size, "keeplogs": c.keep})
		for i := range 4 {
			log.Info().Msg(fmt.Sprint(i))
		}
		for name, want := range c.want {
			expectMessages(t, filepath.Join(dir, name), want...)
		}
		if files, _ := os.ReadDir(dir); len(files) != len(c.want) {
			t.Errorf("max_log_size %s and keeplogs %s left %v", c.size, c.keep, files)
		}
	}
}

const controlText = "a\x1b[2Jb\u009bc\u202ed\r\n2026-01-01 INF forged"

func expectOneSafeLine(t *testing.T, text string) {
	t.Helper()
	if strings.ContainsAny(text, "\x1b\u009b\u202e\r") || strings.Count(text, "\n") != 1 ||
		!strings.Contains(text, "forged") {
		t.Errorf("the log holds %q", text)
	}
}

func TestTextStaysText(t *testing.T) {
	dir := t.TempDir()
	log, _, console := open(t, dir, nil)
	log.Info().Str("caller", controlText).Msg(controlText)
	expectOneSafeLine(t, console.String())

	log, _, _ = open(t, dir, map[string]string{"logfile": "log"})
	log.Info().Str("caller", controlText).Msg(controlText)
	expectOneSafeLine(t, expectMessages(t, filepath.Join(dir, "log"), controlText))
}

func TestConfigureSwitchesOrLeavesAllAsItWas(t *testing.T) {
	dir := t.TempDir()
	log, out, _ := open(t, dir, map[string]string{"logfile": "first", "loglevel": "warn"})
	if err := out.Configure(settings(t, dir, map[string]string{"logfile": "first/below", "loglevel": "debug"})); err == nil {
		t.Error("a log below a file was accepted")
	}
	log.Info().Msg("too slight")
	log.Warn().Msg("kept")
	if err := out.Configure(settings(t, dir, map[string]string{"logfile": "second", "loglevel": "debug"})); err != nil {
		t.Fatal(err)
	}
	log.Debug().Msg("detail")
	expectMessages(t, filepath.Join(dir, "first"), "kept")
	expectMessages(t, filepath.Join(dir, "second"), "detail")
}
