package agents

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"example.org/muster/internal/base/suggest"
	"example.org/muster/internal/base/taskname"
)

// Text returns s as an input. Text is converted by the input's declared type.
func Text(s string) json.RawMessage {
	encoded, _ := json.Marshal(s) // A string always encodes.
	return encoded
}

// Check converts inputs to their declared types, validates them and fills in defaults.
// A JSON string is treated as text that a user typed, and any other value must already
// have the declared type. The inputs named in later are secrets that the node adds
// afterwards, so they count as present but are left out of the result.
//
// The error is an [Error], and never quotes a value.
func (a Action) Check(given Inputs, later ...string) (Inputs, error) {
	if a.Broken != "" {
		return nil, Errorf(OtherError, "%s cannot be used: %s", a.Name, a.Broken)
	}
	checked := make(Inputs, len(a.Input))
	present := make(map[string]bool, len(a.Input))
	keys := map[string]Inputs{}
	for _, name := range append(slices.Sorted(maps.Keys(given)), later...) {
		value, hasValue := given[name]
		declared, key, err := a.resolve(name)
		if err != nil {
			return nil, err
		}
		present[declared] = true
		switch {
		case !hasValue:
		case slices.Contains(later, name):
			return nil, Errorf(InvalidInput, "input %q is given both as a value and as a secret", name)
		case key != "":
			if keys[declared] == nil {
				keys[declared] = Inputs{}
			}
			keys[declared][key] = value
		default:
			checked[name], err = a.Input[name].convert(value)
			if err != nil {
				return nil, Errorf(InvalidInput, "input %q %v", name, err)
			}
			// For a task null means absent, so a policy must not see such an input either.
			if string(checked[name]) == "null" && (a.Input[name].PuppetType != "" || taskname.Valid(a.Name)) {
				delete(checked, name)
			}
		}
	}
	for name, added := range keys {
		hash := Inputs{}
		var err error
		if whole, ok := checked[name]; ok {
			err = json.Unmarshal(whole, &hash)
		}
		maps.Copy(hash, added)
		if err == nil {
			checked[name], err = json.Marshal(hash)
		}
		if err != nil {
			return nil, Errorf(InvalidInput, "input %q must be a JSON object", name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(a.Input)) {
		switch in := a.Input[name]; {
		case present[name]:
		case len(in.Default) > 0 && string(in.Default) != "null":
			checked[name] = in.Default
		case !in.Optional:
			return nil, Errorf(MissingInput, "%s needs the input %q", a.Name, name)
		case in.Alternative != "" && !present[in.Alternative]:
			return nil, Errorf(MissingInput, "%s needs the input %q or %q", a.Name, name, in.Alternative)
		}
	}
	return checked, nil
}

// Sensitive reports whether the named input, or the hash that it is a key of,
// is declared sensitive.
func (a Action) Sensitive(name string) bool {
	declared, _, err := a.resolve(name)
	return err == nil && a.Input[declared].Sensitive
}

// resolve splits an input's name into the declared input and, for NAME.KEY, the
// key within that hash.
func (a Action) resolve(name string) (declared, key string, err error) {
	if _, ok := a.Input[name]; ok {
		return name, "", nil
	}
	if hash, key, _ := strings.Cut(name, "."); key != "" && a.Input[hash].kind() == Hash {
		return hash, key, nil
	}
	if a.OpenInputs {
		return name, "", nil
	}
	if name == "noop" && taskname.Valid(a.Name) {
		return "", "", Errorf(InvalidInput, "%s does not support noop", a.Name)
	}
	if len(a.Input) == 0 {
		return "", "", Errorf(InvalidInput, "%s has no input %q; it takes none", a.Name, name)
	}
	return "", "", Errorf(InvalidInput, "%s has no input %q%s", a.Name, name,
		alternatives(name, slices.Collect(maps.Keys(a.Input))))
}

// alternatives ends a message with the nearest known name, or else with all of them.
func alternatives(typed string, known []string) string {
	if hint := suggest.Hint(typed, known); hint != "" {
		return hint
	}
	const most = 40
	slices.Sort(known)
	if len(known) > most {
		known = append(known[:most], "...")
	}
	return "; it has " + strings.Join(known, ", ")
}
