package protocol

import (
	"encoding/json"
	"testing"
)

func TestSearchMatches(t *testing.T) {
	text := SearchableText(map[string]json.RawMessage{
		"command": []byte(`"echo \"Größe\" \u003e /tmp/x"`), "env": []byte(`{"LANG":["C",10000000]}`),
	}, "Ticket OPS-12")
	matches := func(s Search) bool {
		return s.MatchesNode("web01.example.com") && s.MatchesCaller("cert=alice") && s.MatchesAction("shell", "run") &&
			s.MatchesOutcome(Failed) && s.MatchesTime(10) && s.MatchesText(text)
	}
	for _, s := range []Search{
		{}, {Nodes: []string{"db", "WEB01"}}, {Nodes: []string{"web01.example.com"}},
		{Callers: []string{"alice"}}, {Callers: []string{"cert=alice"}},
		{Actions: []string{"shell"}}, {Actions: []string{"run"}}, {Actions: []string{"shell.run"}},
		{Outcomes: []Outcome{OK, Failed}}, {Since: 10, Until: 11},
		{Text: `"GRÖßE" >`}, {Text: "ops-12 command=echo"}, {Text: "lang 10000000"},
	} {
		if !matches(s) {
			t.Errorf("%+v does not match", s)
		}
	}
	for _, s := range []Search{
		{Nodes: []string{"web0"}}, {Nodes: []string{"web01.example"}}, {Callers: []string{"user=alice"}},
		{Callers: []string{"cert"}}, {Actions: []string{"shell start"}}, {Outcomes: []Outcome{OK}},
		{Since: 11}, {Until: 10}, {Text: "echo nothing"}, {Text: "u003e"},
	} {
		if matches(s) {
			t.Errorf("%+v matches", s)
		}
	}
}
