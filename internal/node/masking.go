package node

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"example.org/muster/agents"
	"example.org/muster/internal/base/mask"
)

// isMasked returns a function that reports whether an input's value must stay out of
// the logs. A value is shown only if this node declares the input and neither end
// marks it as sensitive, because a password under a mistyped name is still a password.
func (r *request) isMasked() func(name string) bool {
	_, action, err := r.agentSet.find(r.Agent, r.Action)
	private := make(map[string]bool, len(r.PrivateNames))
	for _, name := range r.PrivateNames {
		private[name] = true
	}
	return func(name string) bool {
		hash, _, _ := strings.Cut(name, ".")
		input, declared := action.Input[hash]
		return err != nil || !declared && !action.OpenInputs || input.Sensitive || action.Sensitive(name) || private[name]
	}
}

func (r *request) maskedInputs() map[string]json.RawMessage {
	if r.Kill != nil {
		return killInputs(r.Kill)
	}
	shown := make(map[string]json.RawMessage, len(r.Inputs))
	if len(r.Inputs) == 0 {
		return shown
	}
	isMasked := r.isMasked()
	for name, value := range r.Inputs {
		if isMasked(name) {
			value = agents.Text(mask.Marker)
		}
		shown[name] = value
	}
	return shown
}

// hasMaskedInputs reports whether a message could quote an input that must stay out of the logs.
func (r *request) hasMaskedInputs() bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(r.Inputs)), r.isMasked())
}

// maskedMessage masks the values of sensitive inputs that an action quotes in a
// message.
func (r *request) maskedMessage(message string) string {
	if message == "" {
		return ""
	}
	return r.maskOf(r.isMasked()).String(message)
}

// maskOf returns the mask for the values of some of the inputs.
func (r *request) maskOf(chosen func(name string) bool) *mask.Mask {
	var values [][]byte
	for name, value := range r.Inputs {
		if !chosen(name) {
			continue
		}
		values = mask.AppendScalars(values, value)
		// A hash or an array may come as the text that was typed.
		var text string
		if json.Unmarshal(value, &text) == nil && json.Valid([]byte(text)) {
			values = mask.AppendScalars(values, []byte(text))
		}
	}
	return mask.New(values...)
}
