package client

import (
	"strings"
	"testing"

	"example.org/muster/agents"
)

func TestOnlyCostlyPatternsAreLeftToTheNodes(t *testing.T) {
	for name, c := range map[string]struct {
		pattern string
		size    int
		refused bool
	}{
		"usual":                   {`^[0-9]+$`, 10, true},
		"usual, with a long text": {`^[0-9]+$`, 1 << 20, true},
		"named":                   {"ipaddress", 10, true},
		"long":                    {strings.Repeat("b", 5000), 10, false},
		"short, but many steps":   {strings.Repeat(`.{0,1000}`, 20) + "b", 10_000, false},
	} {
		action := agents.Action{Input: map[string]agents.Input{"text": {Type: agents.String, Validation: c.pattern}}}
		inputs := agents.Inputs{"text": agents.Text(strings.Repeat("a", c.size))}
		if _, err := withoutCostlyPatterns(action, inputs).Check(inputs); (err != nil) != c.refused {
			t.Errorf("%s: %.80v", name, err)
		}
		if action.Input["text"].Validation != c.pattern {
			t.Errorf("%s: the plan's own schema was changed", name)
		}
	}
}
