package agents

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"example.org/muster/internal/base/suggest"
)

const (
	defaultTimeout = 10 * time.Second
	cleanupTime    = 10 * time.Second
	maxTimeout     = 30 * 24 * time.Hour
)

// Action returns the named action. The error is an [Error] that offers the
// nearest valid name.
func (s Schema) Action(name string) (Action, error) {
	var names []string
	for _, a := range s.Actions {
		if a.Name == name {
			return a, nil
		}
		names = append(names, a.Name)
	}
	return Action{}, Errorf(UnknownAction, "%s has no action %q%s", s.Metadata.Name, name, alternatives(name, names))
}

// TimeLimit returns how long the action may run with these checked inputs.
func (s Schema) TimeLimit(a Action, in Inputs) time.Duration {
	seconds := func(n float64) time.Duration {
		return time.Duration(min(n, maxTimeout.Seconds()) * float64(time.Second))
	}
	var asked float64
	switch {
	case a.TimeoutInput != "" && json.Unmarshal(in[a.TimeoutInput], &asked) == nil && asked > 0:
		return seconds(asked) + cleanupTime
	case a.Timeout > 0:
		return seconds(float64(a.Timeout))
	case s.Metadata.Timeout > 0:
		return seconds(float64(s.Metadata.Timeout))
	}
	return defaultTimeout
}

// Text returns s as an input. Text is converted by the input's declared type.
func Text(s string) json.RawMessage {
	encoded, _ := json.Marshal(s) // A string always encodes.
	return encoded
}

// Check converts inputs to their declared types, validates them and fills in
// defaults. A JSON string is text as a user typed it; any other value must have
// the declared type already. The inputs named in later are supplied afterwards,
// so they count as present and are left out of the result.
//
// The error is an [Error], and never quotes a value.
func (a Action) Check(given Inputs, later ...string) (Inputs, error) {
	checked := make(Inputs, len(a.Input))
	present := make(map[string]bool, len(a.Input))
	keys := map[string]Inputs{}
	for _, name := range append(slices.Sorted(maps.Keys(given)), later...) {
		value, now := given[name]
		declared, key, err := a.resolve(name)
		if err != nil {
			return nil, err
		}
		present[declared] = true
		switch {
		case !now:
		case slices.Contains(later, name):
			return nil, Errorf(InvalidInput, "input %q is given both as a value and as a secret", name)
		case key != "":
			if keys[declared] == nil {
				keys[declared] = Inputs{}
			}
			keys[declared][key] = value
		default:
			if checked[name], err = a.Input[name].convert(value); err != nil {
				return nil, Errorf(InvalidInput, "input %q %v", name, err)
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
	if len(a.Input) == 0 {
		return "", "", Errorf(InvalidInput, "%s has no input %q; it takes none", a.Name, name)
	}
	return "", "", Errorf(InvalidInput, "%s has no input %q%s", a.Name, name, alternatives(name, slices.Collect(maps.Keys(a.Input))))
}

func alternatives(typed string, known []string) string {
	if hint := suggest.Hint(typed, known); hint != "" {
		return hint
	}
	slices.Sort(known)
	return "; it has " + strings.Join(known, ", ")
}

// kind is the declared type in lower case: DDL files also write Array and Hash.
func (in Input) kind() Type { return Type(strings.ToLower(string(in.Type))) }

func (in Input) convert(value json.RawMessage) (json.RawMessage, error) {
	value = bytes.TrimSpace(value)
	if !json.Valid(value) || !utf8.Valid(value) {
		return nil, errors.New("is not valid JSON in UTF-8")
	}
	text := string(value)
	isText := value[0] == '"'
	if isText {
		if err := json.Unmarshal(value, &text); err != nil {
			return nil, err
		}
	}
	switch in.kind() {
	case "":
		return value, nil
	case String:
		if !isText {
			return nil, errors.New("must be text")
		}
		return value, in.validate(text)
	case List:
		if !slices.Contains(in.List, text) {
			return nil, fmt.Errorf("must be one of %s", strings.Join(in.List, ", "))
		}
		return Text(text), nil
	case Boolean:
		switch strings.ToLower(text) {
		case "true", "t", "yes", "y", "1":
			return json.RawMessage("true"), nil
		case "false", "f", "no", "n", "0":
			return json.RawMessage("false"), nil
		}
		return nil, errors.New("must be true or false")
	case Integer, Float, Number:
		return convertNumber(text, in.kind() == Integer)
	case Array:
		return convertContainer(text, "[", `a JSON array, such as ["a","b"]`)
	case Hash:
		return convertContainer(text, "{", `a JSON object, such as {"a":"b"}`)
	}
	return nil, fmt.Errorf("has the unknown type %q", in.Type)
}

func convertNumber(text string, whole bool) (json.RawMessage, error) {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return strconv.AppendInt(nil, n, 10), nil
	}
	if whole {
		return nil, errors.New("must be a whole number")
	}
	// ParseFloat alone would also take hexadecimal, "Inf" and "1_0".
	n, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsInf(n, 0) || strings.Trim(text, "0123456789+-.eE") != "" {
		return nil, errors.New("must be a number")
	}
	return json.Marshal(n)
}

func convertContainer(text, opening, want string) (json.RawMessage, error) {
	text = strings.TrimSpace(text)
	if !strings.HasPrefix(text, opening) || !json.Valid([]byte(text)) {
		return nil, errors.New("must be " + want)
	}
	return json.RawMessage(text), nil
}

func (in Input) validate(text string) error {
	if in.MaxLength > 0 && utf8.RuneCountInString(text) > in.MaxLength {
		return fmt.Errorf("is longer than %d characters", in.MaxLength)
	}
	switch in.Validation {
	case "":
	case "shellsafe":
		if strings.ContainsAny(text, "`$;|&<>\n\r\x00") {
			return errors.New("must not contain a line break or any of ` $ ; | & < >")
		}
	case "ipv4address", "ipv6address", "ipaddress":
		addr, err := netip.ParseAddr(text)
		if err != nil || addr.Zone() != "" || in.Validation == "ipv4address" && !addr.Is4() || in.Validation == "ipv6address" && !addr.Is6() {
			return fmt.Errorf("must be one address (%s)", in.Validation)
		}
	default:
		pattern, err := regexp.Compile(in.Validation)
		if err != nil {
			return fmt.Errorf("has a validation pattern that cannot be used: %w", err)
		}
		if !pattern.MatchString(text) {
			return fmt.Errorf("must match %s", in.Validation)
		}
	}
	return nil
}

// Complete returns the reply data with every declared output that it lacks set
// to its default, or to null. It fails if data is not a JSON object.
func (a Action) Complete(data json.RawMessage) (json.RawMessage, error) {
	var outputs map[string]json.RawMessage
	if len(data) > 0 {
		if err := json.Unmarshal(data, &outputs); err != nil {
			return nil, errors.New("the action's outputs are not a JSON object")
		}
	}
	whole := outputs != nil
	if !whole {
		outputs = map[string]json.RawMessage{}
	}
	for name, out := range a.Output {
		if _, ok := outputs[name]; !ok {
			outputs[name], whole = out.Default, false
		}
	}
	if whole {
		return data, nil
	}
	return json.Marshal(outputs)
}
