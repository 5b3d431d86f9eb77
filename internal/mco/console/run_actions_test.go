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

func TestNoopIsOfferedOnlyIfEveryVersionHasIt(t *testing.T) {
	version := func(inputs map[string]agents.Input) agents.Schema {
		action := agents.Action{Name: "migrate", OpenInputs: true, Input: inputs}
		return agents.Schema{Metadata: agents.Metadata{Name: "db"}, Actions: []agents.Action{action}}
	}
	with, without := version(map[string]agents.Input{noopInput: {Type: agents.Boolean}}), version(nil)
	if !offeredActions([]agents.Schema{with, with})[0].HasNoop() {
		t.Error("noop is not offered, though every version has it")
	}
	for _, mixed := range [][]agents.Schema{{with, without}, {without, with}} {
		if offeredActions(mixed)[0].HasNoop() {
			t.Error("noop is offered, though a version would ignore it")
		}
	}
}
