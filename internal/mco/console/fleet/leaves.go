package fleet

import (
	"iter"

	"example.org/muster/facts"
)

// Leaves yields, in name order, the dotted path and value of each fact that holds no further keys.
// A list is one value.
func Leaves(set facts.Set) iter.Seq2[string, facts.Value] {
	return func(yield func(string, facts.Value) bool) { yieldLeaves("", set.All(), yield) }
}

func yieldLeaves(prefix string, entries iter.Seq2[string, facts.Value], yield func(string, facts.Value) bool) bool {
	for key, value := range entries {
		var more bool
		if value.Kind() == facts.Map && value.Len() > 0 {
			more = yieldLeaves(prefix+key+".", value.All(), yield)
		} else {
			more = yield(prefix+key, value)
		}
		if !more {
			return false
		}
	}
	return true
}
