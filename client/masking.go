package client

import (
	"encoding/json"
	"slices"

	"example.org/muster/internal/base/mask"
)

// MaskedInputs returns the call's inputs as text for a person, not escaped for display. A secret
// appears as its reference. An input is masked if a target declares it sensitive, or if no schema
// describes it.
func (p *Plan) MaskedInputs() map[string]string {
	shown := map[string]string{}
	described := len(p.Action.Input) > 0 || p.Action.OpenInputs
	for name, value := range p.req.Inputs {
		var text string
		switch {
		case !described || slices.Contains(p.sensitive, name):
			text = mask.Marker
		case json.Unmarshal(value, &text) != nil:
			text = string(value)
		}
		shown[name] = text
	}
	for name, reference := range p.req.Secrets {
		shown[name] = reference
	}
	return shown
}
