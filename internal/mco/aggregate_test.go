package mco

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/internal/config"
)

// appWithoutRuby returns an app whose libdir has the aggregate function "mine".
func appWithoutRuby(t *testing.T) *app {
	t.Helper()
	dir := t.TempDir()
	if err := os.MkdirAll(filepath.Join(dir, "mcollective", "aggregate"), 0o700); err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"client.cfg":                    "libdir = " + dir + "\nlegacy.ruby = no-ruby\n",
		"mcollective/aggregate/mine.rb": "", "mcollective/outside.rb": "",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	a, _ := printingApp(t)
	var err error
	a.cfg, err = config.Load(config.Options{Role: config.Client, File: filepath.Join(dir, "client.cfg"), Getenv: a.getenv})
	if err != nil {
		t.Fatal(err)
	}
	return a
}

// summarize returns the text of one aggregate of the output v.
func summarize(t *testing.T, function, options string, values ...string) string {
	t.Helper()
	a := appWithoutRuby(t)
	declared := agents.Summarize(function, "v")
	declared.Args = append(declared.Args, json.RawMessage(options))
	set := a.newAggregates(agents.Action{Aggregate: []agents.Aggregate{declared}})
	for _, value := range values {
		set.add(okResult("a", `{"v":`+value+`}`))
	}
	return strings.Join(set.texts(a.stdout, true), "")
}

func TestAggregates(t *testing.T) {
	const heading = "Summary of v:\n    "
	for _, c := range []struct{ function, options, values, want string }{
		{"average", `{}`, "0.0004", "Average of v: 0.0004 (from 0.0004 to 0.0004)"},
		{"average", `{}`, "0.00001234 1234.56789", "Average of v: 617.284 (from 0.0000123 to 1234.568)"},
		{"sum", `{}`, "0.1 0.2", "Sum of v: 0.3"},
		{"sum", `{}`, "1e-300", "Sum of v: 1e-300"},
		{"average", `{"format":"mean %.6f s"}`, "0.0003 0.0005", heading + "mean 0.000400 s"},
		{"sum", `{"format":"%s files"}`, "3 4", heading + "7 files"},
		{"sum", `{"format":"\u001b[2J%s"}`, "3.0", heading + `\x1b[2J3.0`},
		{"summary", `{"format":"%-4s|%2d"}`, `"b" "a\n" "b"`, heading + "b   | 2\n    a\\n | 1"},
		{"boolean_summary", `{"true":"Up","format":"%s: %d"}`, "true", heading + "Up: 1"},
		{
			"sum", `{"format":"%999999999d"}`, "2",
			"Sum of v: 2\n    (The schema's format was not used: a width or precision is above 100.)",
		},
		{
			"summary", `{"format":"%d"}`, `"a"`,
			heading + "a = 1\n    (The schema's format was not used: %d needs a number.)",
		},
	} {
		if got := summarize(t, c.function, c.options, strings.Fields(c.values)...); got != c.want+"\n" {
			t.Errorf("%s %s of %s: got %q, want %q", c.function, c.options, c.values, got, c.want)
		}
	}
}

func TestASitesAggregateThatCannotRunSaysWhy(t *testing.T) {
	for _, c := range []struct{ function, options, value, want string }{
		{"biggest", `{}`, "7", "no libdir on this host has mcollective/aggregate/biggest.rb"},
		{"../outside", `{}`, "7", "not a function's name"},
		{"mine", `{}`, "7", "it needs Ruby"},
		{"mine", `{"format":"%999999999d"}`, "7", "its format is refused"},
		{"mine", `{}`, `"` + strings.Repeat("x", maxKeptReplies) + `"`, "larger than the limit"},
	} {
		got := summarize(t, c.function, c.options, c.value)
		if !strings.Contains(got, "was not computed: ") || !strings.Contains(got, c.want) || strings.Contains(got, "= 1") {
			t.Errorf("%s: got %.200q, want %q", c.function, got, c.want)
		}
	}
}

func TestTheConsoleStartsRubyOnlyOnceAJobHasEnded(t *testing.T) {
	action := agents.Action{Aggregate: []agents.Aggregate{agents.Summarize("mine", "v")}}
	format := appWithoutRuby(t).consoleFormat(&client.Job{}, action)
	format.Describe(okResult("a", `{"v":7}`))
	if got := format.Aggregates(false); !strings.Contains(got, "it runs when the job has ended") {
		t.Errorf("while it runs: %q", got)
	}
	if got := format.Aggregates(true); !strings.Contains(got, "it needs Ruby") {
		t.Errorf("at its end: %q", got)
	}
}
