package console

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/internal/config"
	"example.org/muster/internal/data/secrets"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/policies"
)

// The prefixes of the form fields that hold an input's value, and its secret reference.
const (
	inputPrefix  = "in."
	secretPrefix = "secret."
)

// A formReader reads the fields of a run's form, and collects what is wrong with them.
type formReader struct {
	given url.Values
	// Errors holds a message for each wrong field, by the field's name. No message quotes a sensitive value.
	Errors map[string]string
	// Missing names the required inputs that are empty.
	Missing []string
	// public holds the fields that may go into the page's address. A field is private unless it is put here.
	public url.Values
}

func newFormReader(given url.Values) *formReader {
	return &formReader{given: given, Errors: map[string]string{}, public: url.Values{}}
}

// Value returns the text with which a page fills a field. It is empty for a private field.
func (f *formReader) Value(name string) string { return f.public.Get(name) }

// An optionField is a field for one of the command's flags.
type optionField struct{ Name, Label, Placeholder, Value string }

// Option returns a field that is not an input.
func (f *formReader) Option(name, label, placeholder string) optionField {
	return optionField{name, label, placeholder, f.Value(name)}
}

// HasAny reports whether one of some public fields has a value.
func (f *formReader) HasAny(names ...string) bool { return slices.ContainsFunc(names, f.public.Has) }

// Address returns the address that brings the form back, without its private fields.
func (f *formReader) Address() string { return "/run?" + f.public.Encode() }

func (f *formReader) isValid() bool { return len(f.Errors)+len(f.Missing) == 0 }

func (f *formReader) check(field string, err error) {
	if err != nil && f.Errors[field] == "" {
		f.Errors[field] = err.Error()
	}
}

// raw returns a field as it was typed. Browsers send each line break as CRLF.
func (f *formReader) raw(name string) string {
	return strings.ReplaceAll(f.given.Get(name), "\r\n", "\n")
}

// text returns a public field, without the space around it.
func (f *formReader) text(name string) string {
	text := strings.TrimSpace(f.raw(name))
	if text != "" {
		f.public.Set(name, text)
	}
	return text
}

// parseField returns the value of a public field, or the zero value if the field is empty.
func parseField[T any](f *formReader, name string, parse func(string) (T, error)) (value T) {
	if text := f.text(name); text != "" {
		var err error
		value, err = parse(text)
		f.check(name, err)
	}
	return value
}

func (f *formReader) amount(name string) client.Amount {
	return parseField(f, name, client.ParseAmount)
}

func (f *formReader) duration(name string) time.Duration {
	return parseField(f, name, config.ParseDuration)
}

func (f *formReader) count(name string) int {
	return parseField(f, name, func(text string) (int, error) {
		n, err := strconv.ParseUint(text, 10, 31)
		if err != nil {
			return 0, errors.New("must be a whole number")
		}
		return int(n), nil
	})
}

func (f *formReader) limit() client.Amount {
	limit := f.amount("limit")
	if limit.IsSet() && limit.Ceil(1) == 0 {
		f.check("limit", errors.New("a limit of 0 leaves no node"))
	}
	return limit
}

func (f *formReader) lock() string {
	name := f.text("lock")
	if name != "" && !protocol.ValidName(name) {
		f.check("lock", errors.New("use letters, digits and _ . -"))
	}
	return name
}

func (f *formReader) reason() string {
	reason := f.text("reason")
	if reason != "" && policies.IsBlank(reason) {
		f.check("reason", errors.New("it has no letter or digit"))
	}
	f.check("reason", protocol.CheckReason(reason))
	return reason
}

// input returns the text of an input's field, and whether there is any.
func (f *formReader) input(name string, in agents.Input) (text string, given bool) {
	field := inputPrefix + name
	text = f.raw(field)
	if text == "" {
		return "", false
	}
	if !in.Sensitive {
		f.public.Set(field, text)
	}
	f.check(field, checkInput(name, in, text))
	return text, true
}

func checkInput(name string, in agents.Input, text string) error {
	if strings.ToValidUTF8(text, "") != text {
		return errors.New("is not UTF-8 text")
	}
	// A pattern comes from a node, and could be slow. The client applies those that are not.
	const longestPattern, longestText = 256, 4096
	if len(in.Validation) > longestPattern || len(text) > longestText {
		in.Validation = ""
	}
	if len(in.PuppetType) > longestPattern || in.PuppetType != "" && len(text) > longestText {
		in.PuppetType, in.Type = "", ""
	}
	in.Alternative = ""
	_, err := agents.Action{Input: map[string]agents.Input{name: in}}.Check(agents.Inputs{name: agents.Text(text)})
	if err != nil {
		return errors.New(strings.TrimPrefix(err.Error(), "input "+strconv.Quote(name)+" "))
	}
	return nil
}

// checkReference refuses text that is not a secret reference. Such text may be the secret itself.
func checkReference(text string) error {
	if key, isData := strings.CutPrefix(text, protocol.DataScheme); isData && key != "" {
		return nil
	}
	if !strings.HasPrefix(text, secrets.Scheme) {
		return errors.New("a reference has the form sdb://PROFILE/KEY or data://KEY")
	}
	_, err := secrets.ParseRef(text)
	return err
}

// An inputField is what a form shows of one input.
type inputField struct {
	agents.Input
	Name string
	// Field and SecretField are the names of its controls. SecretField is empty if it takes no reference.
	Field, SecretField string
	Value, Secret      string
	// Control is "select", "line" or "text", which takes several lines.
	Control  string
	Choices  []string
	Required bool
	// DefaultText is the default as it would be typed. It is empty for a sensitive input.
	DefaultText string
}

// Example shows how a value that is JSON is written. It is empty for other types.
func (f inputField) Example() string {
	return map[agents.Type]string{agents.Array: `such as ["a", "b"]`, agents.Hash: `such as {"NAME": "value"}`}[f.Type]
}

func hasDefault(in agents.Input) bool { return len(in.Default) > 0 && string(in.Default) != "null" }

func isRequired(in agents.Input) bool { return !in.Optional && !hasDefault(in) }

func (f *formReader) inputField(name string, in agents.Input) inputField {
	in.Type = agents.Type(strings.ToLower(string(in.Type)))
	field := inputField{
		Input: in, Name: name, Field: inputPrefix + name, Value: f.Value(inputPrefix + name),
		Control: "line", Required: isRequired(in),
	}
	if hasDefault(in) && !in.Sensitive && json.Unmarshal(in.Default, &field.DefaultText) != nil {
		field.DefaultText = string(in.Default)
	}
	switch {
	case in.Type == agents.Boolean:
		field.Control, field.Choices = "select", []string{"true", "false"}
	case in.Type == agents.List:
		field.Control, field.Choices = "select", in.List
	case in.Sensitive, in.Type == agents.Array, in.Type == agents.Hash, strings.Contains(field.Value, "\n"),
		in.Type == agents.String && in.Validation == "" && in.MaxLength == 0 && !in.Path:
		field.Control = "text"
	}
	// An address can hold any text, and the form must show what it holds.
	if field.Control == "select" && field.Value != "" && !slices.Contains(field.Choices, field.Value) {
		field.Choices = append(slices.Clone(field.Choices), field.Value)
	}
	return field
}

// inputOrder returns the names of inputs, those that a call must have first.
func inputOrder(inputs map[string]agents.Input) []string {
	rank := func(name string) int {
		switch in := inputs[name]; {
		case isRequired(in):
			return 0
		case in.Alternative != "":
			return 1
		}
		return 2
	}
	names := slices.Sorted(maps.Keys(inputs))
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(rank(a), rank(b)) })
	return names
}
