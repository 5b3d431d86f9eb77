package facts

import (
	"strconv"
	"strings"
)

// Lookup follows a dotted path of map keys and list indexes, which start at 0. A key
// may itself contain dots, and the longest key that leads to a value wins.
func (v Value) Lookup(path string) (Value, bool) {
	if v.Len() == 0 {
		return Value{}, false
	}
	return followPath(path, v.child)
}

func followPath(path string, step func(string) (Value, bool)) (Value, bool) {
	for end := len(path); end >= 0; end = strings.LastIndexByte(path[:end], '.') {
		child, ok := step(path[:end])
		if ok && end < len(path) {
			child, ok = child.Lookup(path[end+1:])
		}
		if ok {
			return child, true
		}
	}
	return Value{}, false
}

func (v Value) child(step string) (Value, bool) {
	if v.Kind() == List {
		const maxDigits = 9
		if step == "" || len(step) > maxDigits || strings.Trim(step, "0123456789") != "" {
			return Value{}, false
		}
		i, err := strconv.Atoi(step)
		if err != nil || i >= v.Len() {
			return Value{}, false
		}
		return Value{v.part(i)}, true
	}
	for low, high := 0, v.Len(); low < high; {
		middle := (low + high) / 2
		switch order := strings.Compare(v.part(2*middle), step); {
		case order == 0:
			return Value{v.part(2*middle + 1)}, true
		case order < 0:
			low = middle + 1
		default:
			high = middle
		}
	}
	return Value{}, false
}
