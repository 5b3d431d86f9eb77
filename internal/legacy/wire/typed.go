package wire

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync/atomic"

	"example.org/muster/agents"
	"example.org/muster/internal/legacy/plain"
)

// Typed carries one call's values between a Ruby client and a Ruby agent, with what JSON
// loses: symbols, times, bytes, keys that are not text, and outputs that are not a hash.
// The node's policy and audit work on the JSON.
type Typed struct {
	inputs plain.Hash
	result atomic.Pointer[plain.Value] // An action past its time limit may still set it.
}

type typedKey struct{}

// WithTyped returns a context in which [TypedFrom] finds t.
func WithTyped(ctx context.Context, t *Typed) context.Context {
	return context.WithValue(ctx, typedKey{}, t)
}

// TypedFrom returns nil unless the context is that of a call on MCollective's protocol.
func TypedFrom(ctx context.Context) *Typed {
	t, _ := ctx.Value(typedKey{}).(*Typed)
	return t
}

// Inputs returns, as they were sent, the inputs that the node's checks have left unchanged.
// It leaves out any in which the agent could find a value that the checks did not see.
func (t *Typed) Inputs(checked agents.Inputs) (same plain.Hash) {
	for _, p := range t.inputs {
		name, _ := plain.Text(p.Key)
		if bytes.Equal(plain.ToJSON(p.Value), checked[name]) && !hasRepeatedKey(p.Value) {
			same = append(same, p)
		}
	}
	return same
}

// hasRepeatedKey reports whether two keys of a hash in v are one key in JSON, as :a and "a" are.
func hasRepeatedKey(v plain.Value) bool {
	switch v := v.(type) {
	case plain.Array:
		return slices.ContainsFunc(v, hasRepeatedKey)
	case plain.Hash:
		seen := map[string]bool{}
		for _, p := range v {
			key := string(plain.ToJSON(plain.Hash{{Key: p.Key}}))
			if seen[key] || hasRepeatedKey(p.Value) {
				return true
			}
			seen[key] = true
		}
	}
	return false
}

// SetOutputs keeps an agent's marshalled outputs for the reply, and returns them as a JSON object.
func (t *Typed) SetOutputs(marshalled []byte) (json.RawMessage, error) {
	v, err := plain.Marshal{}.Decode(marshalled)
	if err != nil {
		return nil, fmt.Errorf("the outputs cannot be sent: %w", err)
	}
	t.result.Store(&v)
	return asObject(v), nil
}

func (t *Typed) outputs() (_ plain.Value, isSet bool) {
	if t == nil || t.result.Load() == nil {
		return nil, false
	}
	return *t.result.Load(), true
}

// asObject returns outputs as a JSON object. A Ruby agent may replace them with any value.
func asObject(outputs plain.Value) json.RawMessage {
	if _, isHash := outputs.(plain.Hash); !isHash {
		outputs = plain.Hash{plain.Entry("data", outputs)}
	}
	return plain.ToJSON(outputs)
}
