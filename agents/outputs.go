package agents

import (
	"encoding/json"
	"errors"
)

// Complete returns the reply data with every declared output that it lacks set
// to its default, or to null. It fails if data is not a JSON object.
func (a Action) Complete(data json.RawMessage) (json.RawMessage, error) {
	var outputs map[string]json.RawMessage
	if len(data) > 0 {
		if err := json.Unmarshal(data, &outputs); err != nil {
			return nil, errors.New("the action's outputs are not a JSON object")
		}
	}
	complete := outputs != nil
	if !complete {
		outputs = map[string]json.RawMessage{}
	}
	for name, out := range a.Output {
		if _, ok := outputs[name]; !ok {
			outputs[name], complete = out.Default, false
		}
	}
	if complete {
		return data, nil
	}
	return json.Marshal(outputs)
}
