package node

import (
	"encoding/json"
	"maps"
	"slices"

	"example.org/muster/internal/wire/protocol"
)

// fit cuts an action's outputs down to the limit on a result, and then also
// returns their true size. They stay a JSON object: the largest outputs are
// shortened if they are text, and otherwise become null.
func fit(data json.RawMessage) (_ []byte, trueSize int64) {
	return fitWithin(data, protocol.MaxResult)
}

func fitWithin(data json.RawMessage, limit int) (_ []byte, trueSize int64) {
	if len(data) <= limit {
		return data, 0
	}
	var outputs map[string]json.RawMessage
	if json.Unmarshal(data, &outputs) != nil {
		return nil, int64(len(data))
	}
	// The small ones go first, and each may have an equal share of what is left.
	names := slices.SortedFunc(maps.Keys(outputs), func(a, b string) int { return len(outputs[a]) - len(outputs[b]) })
	fitted := []byte{'{'}
	for i, name := range names {
		key, _ := json.Marshal(name) // A string always encodes.
		share := (limit-len(fitted))/(len(names)-i) - len(key) - len(":,")
		value := outputs[name]
		if len(value) > share {
			value = shorten(value, share)
		}
		if len(value) <= share {
			fitted = append(append(append(append(fitted, key...), ':'), value...), ',')
		}
	}
	if len(fitted) > 1 {
		fitted = fitted[:len(fitted)-1]
	}
	return append(fitted, '}'), int64(len(data))
}

// shorten returns the start of a JSON string, in at most size bytes, or null.
func shorten(value json.RawMessage, size int) json.RawMessage {
	if value[0] != '"' || size < len(`""`) {
		return json.RawMessage("null")
	}
	end := 1
	for {
		step := 1
		if value[end] == '\\' {
			if step = 2; value[end+1] == 'u' {
				step = len(`\u0000`)
			}
		}
		for value[end+step]&0xC0 == 0x80 { // The rest of a UTF-8 character.
			step++
		}
		if end+step >= size {
			return append(value[:end:end], '"')
		}
		end += step
	}
}
