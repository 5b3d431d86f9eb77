package facts

import (
	"iter"
	"strings"
)

// Without returns the set without the facts at these dotted paths. A path leads through maps only.
func (s Set) Without(paths []string) Set {
	for _, path := range paths {
		if _, found := s.Lookup(path); found {
			s, _ = newSet(mapWithout(s.All(), path)) // It is a map.
		}
	}
	return s
}

func mapWithout(all iter.Seq2[string, Value], path string) Value {
	var kept []entry
	for name, value := range all {
		if name == path {
			continue
		}
		if rest, inside := strings.CutPrefix(path, name+"."); inside && value.Kind() == Map {
			value = mapWithout(value.All(), rest)
		}
		kept = append(kept, entry{name, value})
	}
	return newMap(kept)
}
