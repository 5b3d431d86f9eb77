package agents_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"example.org/muster/agents"
)

func TestConversion(t *testing.T) {
	text := func(validation string) agents.Input { return agents.Input{Type: agents.String, Validation: validation} }
	of := func(kind agents.Type) agents.Input { return agents.Input{Type: kind} }
	for _, c := range []struct {
		in          agents.Input
		typed, want string // An empty want is a refusal.
	}{
		{text(""), "007", `"007"`}, {text(""), "true", `"true"`}, {text(""), "", `""`},
		{text(`^\w+$`), "good", `"good"`}, {text(`^\w+$`), "good\nbad;", ""}, {text("("), "x", ""},
		{text("shellsafe"), "a b", `"a b"`}, {text("shellsafe"), "a&b", ""}, {text("shellsafe"), "a\nb", ""},
		{text("ipv4address"), "192.0.2.1", `"192.0.2.1"`}, {text("ipv4address"), "0.0.0.0/0", ""},
		{text("ipv6address"), "192.0.2.1", ""},
		{agents.Input{Type: agents.String, MaxLength: 2}, "üü", `"üü"`},
		{agents.Input{Type: agents.String, MaxLength: 2}, "abc", ""},
		{agents.Input{Type: agents.List, List: []string{"a"}}, "a", `"a"`},
		{agents.Input{Type: agents.List, List: []string{"a"}}, "A", ""},
		{of(agents.Boolean), "YES", "true"}, {of(agents.Boolean), "0", "false"}, {of(agents.Boolean), "maybe", ""},
		{of(agents.Integer), "-010", "-10"}, {of(agents.Integer), "1.5", ""}, {of(agents.Integer), "0x10", ""},
		{of(agents.Float), "5", "5"}, {of(agents.Number), "1.50", "1.5"}, {of(agents.Float), "NaN", ""},
		{of(agents.Float), "1e999", ""},
		{of("Array"), `["a"]`, `["a"]`}, {of(agents.Array), "a,b", ""}, {of(agents.Hash), `{"a":1}`, `{"a":1}`},
		{of(agents.Hash), "[]", ""},
	} {
		action := agents.Action{Input: map[string]agents.Input{"x": c.in}}
		got, err := action.Check(agents.Inputs{"x": agents.Text(c.typed)})
		if string(got["x"]) != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%q as %+v: got %s, %v; want %s", c.typed, c.in, got["x"], err, c.want)
		}
	}
}

func TestCheck(t *testing.T) {
	action := agents.Action{Name: "run", Input: map[string]agents.Input{
		"command": {Type: agents.String},
		"noop":    {Type: agents.Boolean, Optional: true, Default: json.RawMessage("false")},
		"env":     {Type: agents.Hash, Optional: true, Sensitive: true},
	}}
	got, err := action.Check(agents.Inputs{"env": json.RawMessage(`{"A":"1"}`), "env.B": agents.Text("2")}, "command")
	if encoded, _ := json.Marshal(got); err != nil || string(encoded) != `{"env":{"A":"1","B":"2"},"noop":false}` {
		t.Errorf("got %s, %v", encoded, err)
	}
	if !action.Sensitive("env.B") || action.Sensitive("command") {
		t.Error("a hash's keys are as sensitive as the hash")
	}
	for _, c := range []struct {
		given  agents.Inputs
		status agents.Status
		text   string
	}{
		{nil, agents.MissingInput, `needs the input "command"`},
		{agents.Inputs{"nooop": agents.Text("hunter2")}, agents.InvalidInput, `did you mean "noop"?`},
		{agents.Inputs{"noop": agents.Text("hunter2")}, agents.InvalidInput, "true or false"},
		{agents.Inputs{"command": json.RawMessage("1.10")}, agents.InvalidInput, "must be text"},
	} {
		_, err := action.Check(c.given)
		if e, ok := errors.AsType[*agents.Error](err); !ok || e.Status != c.status ||
			!strings.Contains(e.Message, c.text) || strings.Contains(e.Message, "hunter2") {
			t.Errorf("%s: got %v, want status %d with %q", c.given, err, c.status, c.text)
		}
	}
}

func TestTimeLimit(t *testing.T) {
	schema := agents.Schema{Metadata: agents.Metadata{Timeout: 60}}
	action := agents.Action{TimeoutInput: "timeout"}
	for given, want := range map[string]time.Duration{
		"": time.Minute, "0": time.Minute, "600": 610 * time.Second, "1e300": 30*24*time.Hour + 10*time.Second,
	} {
		if got := schema.TimeLimit(action, agents.Inputs{"timeout": json.RawMessage(given)}); got != want {
			t.Errorf("timeout=%s: %v, want %v", given, got, want)
		}
	}
}

func TestComplete(t *testing.T) {
	action := agents.Action{Output: map[string]agents.Output{"a": {}, "b": {Default: json.RawMessage("3")}}}
	for data, want := range map[string]string{
		"": `{"a":null,"b":3}`, `{"b":1,"c":2}`: `{"a":null,"b":1,"c":2}`, "[]": "",
	} {
		if got, err := action.Complete(json.RawMessage(data)); string(got) != want || (err != nil) != (want == "") {
			t.Errorf("%s: got %s, %v", data, got, err)
		}
	}
}
