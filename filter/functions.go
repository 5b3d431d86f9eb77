package filter

import "strings"

// FindFunction returns the key of functions that a data function's name stands for, or else the
// name itself. As in MCollective, case is ignored, and so is the suffix _data. A key that is spelt
// exactly as the name comes first.
func FindFunction[V any](functions map[string]V, name string) string {
	if _, exact := functions[name]; exact {
		return name
	}
	found := ""
	for key := range functions {
		// Taking the least key gives the same answer every time.
		if namesFunction(name, key) && (found == "" || key < found) {
			found = key
		}
	}
	if found == "" {
		return name
	}
	return found
}

func namesFunction(name, function string) bool {
	return strings.EqualFold(name, function) || strings.EqualFold(name, function+"_data")
}

// NeedsLooseSyntax reports whether the filter has an escaped quote, or names fact() or one of a
// node's functions by another spelling. A node of release 1.0 cannot evaluate such a filter.
func (f *Filter) NeedsLooseSyntax(functions map[string][]string) bool {
	for _, call := range f.calls {
		if FindFunction(functions, call.Function) != call.Function {
			return true
		}
	}
	return f.loose
}
