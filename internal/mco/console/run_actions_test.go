package console

import (
	"testing"

	"example.org/muster/agents"
)

func TestAnyNodeCanMakeAnInputSensitiveOrAnActionChanging(t *testing.T) {
	version := func(careful bool) agents.Schema {
		return agents.Schema{Metadata: agents.Metadata{Name: "db"}, Actions: []agents.Action{{
			Name: "login", ReadOnly: !careful, Input: map[string]agents.Input{"key": {Sensitive: careful}},
		}}}
	}
	for _, first := range []bool{true, false} {
		action := offeredActions([]agents.Schema{version(first), version(!first)})[0]
		if action.ReadOnly || !action.Sensitive("key") {
			t.Errorf("the merged action is %+v", action)
		}
	}
}
