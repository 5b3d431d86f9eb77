package external

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/rs/zerolog"

	"example.org/muster/agents"
	"example.org/muster/internal/base/textfile"
)

const maxNameLength = 64

// CheckName refuses a name that an agent in libdir cannot have.
func CheckName(name string) error {
	switch name {
	case "rpcutil", "discovery", "choria_util", "choria_provision", "choria_registry", "scout":
		return fmt.Errorf("the name %s is reserved", name)
	}
	if !isWord(name) {
		return fmt.Errorf("%q cannot name an agent: use up to %d letters, digits, _ and -, "+
			"starting with a letter or digit", name, maxNameLength)
	}
	return nil
}

func isWord(s string) bool {
	return s != "" && len(s) <= maxNameLength && s[0] != '-' && !strings.ContainsFunc(s, func(c rune) bool {
		return (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9') && c != '_' && c != '-'
	})
}

// readDescription reads a JSON DDL. Its errors name the file and line.
func readDescription(path string) (agents.Schema, error) {
	var schema agents.Schema
	text, err := textfile.Read(path)
	if err != nil {
		return schema, err
	}
	err = json.Unmarshal(text, &schema)
	line := func(offset int64) int { return 1 + bytes.Count(text[:min(offset, int64(len(text)))], []byte("\n")) }
	if bad, ok := errors.AsType[*json.SyntaxError](err); ok {
		return schema, fmt.Errorf("%s:%d: %w", path, line(bad.Offset), err)
	}
	if bad, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return schema, fmt.Errorf("%s:%d: %s cannot be a JSON %s", path, line(bad.Offset),
			cmp.Or(bad.Field, "the description"), bad.Value)
	}
	return schema, err
}

// normalizeSchema checks the description of the named agent, and rewrites the parts
// that Choria interprets differently from package agents.
func normalizeSchema(name string, schema *agents.Schema, log zerolog.Logger) error {
	if err := CheckName(name); err != nil {
		return err
	}
	switch {
	case !strings.EqualFold(schema.Metadata.Provider, "external"):
		return errors.New(`metadata.provider must be "external"`)
	case schema.Metadata.Name != name:
		return fmt.Errorf("metadata.name is %q, but the file's name says %q", schema.Metadata.Name, name)
	case len(schema.Actions) == 0:
		return errors.New("it declares no actions")
	}
	seen := map[string]bool{}
	for i := range schema.Actions {
		action := &schema.Actions[i]
		switch {
		case !isWord(action.Name):
			return fmt.Errorf(`action %d needs a name of letters, digits and _ under the key "action"`, i+1)
		case seen[action.Name]:
			return fmt.Errorf("the action %s is declared twice", action.Name)
		}
		seen[action.Name] = true
		for key, in := range action.Input {
			if err := normalizeInput(&in, log.With().Str("action", action.Name).Str("input", key).
				Logger()); err != nil {
				return fmt.Errorf("action %s, input %s: %w", action.Name, key, err)
			}
			action.Input[key] = in
		}
		// The converter from Ruby's DDL writes each aggregate twice.
		functions := map[[2]string]bool{}
		action.Aggregate = slices.DeleteFunc(action.Aggregate, func(a agents.Aggregate) bool {
			key := [2]string{a.Function, fmt.Sprintf("%s", a.Args)}
			repeated := functions[key]
			functions[key] = true
			return repeated
		})
	}
	return nil
}

func normalizeInput(in *agents.Input, log zerolog.Logger) error {
	in.Type = agents.Type(strings.ToLower(string(in.Type)))
	switch in.Type {
	case "int":
		in.Type = agents.Integer
	case "", agents.String, agents.Boolean, agents.Integer, agents.Float, agents.Number, agents.Array, agents.Hash:
	case agents.List:
		if len(in.List) == 0 {
			return errors.New(`the type list needs its choices under "list"`)
		}
	default:
		return fmt.Errorf("the type %q is not one of string, list, boolean, integer, float, number, array and hash",
			in.Type)
	}
	switch v := in.Validation; {
	case in.Type != agents.String, v == "shellsafe", v == "ipaddress", v == "ipv4address", v == "ipv6address":
	case isWord(v) && v[0] >= 'a':
		// A bare word names one of Ruby's validator plugins, which cannot run here. The
		// author wanted a check, so the input gets the most general one.
		log.Warn().Str("validation", v).Msg("There is no such validator, so the input is checked as shellsafe")
		in.Validation = "shellsafe"
	default:
		// Ruby writes a pattern without flags as (?-mix:PATTERN).
		in.Validation = strings.ReplaceAll(v, "(?-mix:", "(?:")
		if _, err := regexp.Compile(in.Validation); err != nil {
			log.Warn().Err(err).Msg("The validation pattern cannot be used, so the input is always refused")
		}
	}
	return nil
}
