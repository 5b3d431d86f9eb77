package node

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"example.org/muster/internal/wire/protocol"
)

// truncate cuts an action's outputs down to the limit on a result. If it cuts
// anything, it also returns the original size. The outputs stay a JSON object: the
// largest are shortened if they are text, and otherwise become null.
func truncate(data json.RawMessage) (_ []byte, trueSize int64) {
	return truncateTo(data, protocol.MaxResult)
}

func truncateTo(data json.RawMessage, limit int) (_ []byte, trueSize int64) {
	if len(data) <= limit {
		return data, 0
	}
	var outputs map[string]json.RawMessage
	if json.Unmarshal(data, &outputs) != nil {
		return nil, int64(len(data))
	}
	// The smallest outputs go first, and each may use an equal share of the space
	// left.
	names := slices.SortedFunc(maps.Keys(outputs), func(a, b string) int { return len(outputs[a]) - len(outputs[b]) })
	truncated := []byte{'{'}
	for i, name := range names {
		key, _ := json.Marshal(name) // A string always encodes.
		share := (limit-len(truncated))/(len(names)-i) - len(key) - len(":,")
		value := outputs[name]
		if len(value) > share {
			value = shorten(value, share)
		}
		if len(value) <= share {
			truncated = fmt.Appendf(truncated, "%s:%s,", key, []byte(value))
		}
	}
	if len(truncated) > 1 {
		truncated = truncated[:len(truncated)-1]
	}
	return append(truncated, '}'), int64(len(data))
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
			step = 2
			if value[end+1] == 'u' {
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
