package agents

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"example.org/muster/internal/base/puppettype"
)

// kind returns the declared type in lower case, because DDL files also write Array and
// Hash.
func (in Input) kind() Type { return Type(strings.ToLower(string(in.Type))) }

func (in Input) convert(value json.RawMessage) (json.RawMessage, error) {
	value = bytes.TrimSpace(value)
	if !json.Valid(value) || !utf8.Valid(value) {
		return nil, errors.New("is not valid JSON in UTF-8")
	}
	if in.PuppetType != "" {
		return in.convertByPuppetType(value)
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

// convertByPuppetType takes null for the default, as Bolt does.
func (in Input) convertByPuppetType(value json.RawMessage) (json.RawMessage, error) {
	declared, err := puppettype.Parse(in.PuppetType, nil)
	if err != nil {
		return nil, fmt.Errorf("has a type that cannot be used: %w", err)
	}
	if !in.Optional || string(value) != "null" {
		value, err = declared.Convert(value)
	}
	if string(value) == "null" && len(in.Default) > 0 {
		return in.Default, nil
	}
	return value, err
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
		wrongFamily := in.Validation == "ipv4address" && !addr.Is4() || in.Validation == "ipv6address" && !addr.Is6()
		if err != nil || addr.Zone() != "" || wrongFamily {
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
