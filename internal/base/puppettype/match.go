package puppettype

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// accepts reports whether a decoded JSON value has the type. Numbers are json.Number.
func (t *Type) accepts(value any) bool {
	wrapped := func() bool { return len(t.inner) == 0 || t.inner[0].accepts(value) }
	switch t.name {
	case "any", "data", "richdata":
		return true
	case "undef":
		return value == nil
	case "optional":
		return value == nil || wrapped()
	case "notundef":
		return value != nil && wrapped()
	case "sensitive":
		return wrapped()
	case "variant":
		return slices.ContainsFunc(t.inner, func(member *Type) bool { return member.accepts(value) })
	}
	isScalar := t.name == "scalar" || t.name == "scalardata"
	switch v := value.(type) {
	case bool:
		return isScalar || t.name == "boolean" && (t.words == nil || slices.Contains(t.words, strconv.FormatBool(v)))
	case json.Number:
		return isScalar || t.acceptsNumber(v)
	case string:
		return isScalar || t.acceptsText(v)
	case []any:
		return t.acceptsArray(v)
	case map[string]any:
		return t.acceptsHash(v)
	}
	return false
}

// acceptsNumber lets a whole number be a Float, because JSON and YAML writers drop the point of 2.0.
func (t *Type) acceptsNumber(number json.Number) bool {
	switch t.name {
	case "integer":
		n, err := number.Int64()
		return err == nil && t.whole.has(n)
	case "float", "numeric":
		n, err := number.Float64()
		return err == nil && t.real.has(n)
	}
	return false
}

func (t *Type) acceptsText(text string) bool {
	switch t.name {
	case "string":
		return t.whole.has(int64(utf8.RuneCountInString(text)))
	case "enum":
		return t.words == nil || slices.ContainsFunc(t.words, func(word string) bool {
			return word == text || t.anyCase && strings.EqualFold(word, text)
		})
	case "pattern":
		return t.patterns == nil || slices.ContainsFunc(t.patterns, func(p *regexp.Regexp) bool {
			return p.MatchString(text)
		})
	}
	return false
}

// acceptsArray applies a Tuple's last type to any further items.
func (t *Type) acceptsArray(items []any) bool {
	if t.name != "array" && t.name != "tuple" && t.name != "collection" || !t.whole.has(int64(len(items))) {
		return false
	}
	for i, item := range items {
		if len(t.inner) > 0 && !t.inner[min(i, len(t.inner)-1)].accepts(item) {
			return false
		}
	}
	return true
}

func (t *Type) acceptsHash(hash map[string]any) bool {
	if t.name == "struct" {
		return t.acceptsStruct(hash)
	}
	if t.name != "hash" && t.name != "collection" || !t.whole.has(int64(len(hash))) {
		return false
	}
	for key, value := range hash {
		if len(t.inner) > 0 && (!t.inner[0].accepts(key) || !t.inner[1].accepts(value)) {
			return false
		}
	}
	return true
}

func (t *Type) acceptsStruct(hash map[string]any) bool {
	declared := map[string]bool{}
	for _, f := range t.fields {
		value, found := hash[f.key]
		if found && !f.value.accepts(value) || !found && !f.optional {
			return false
		}
		if found {
			declared[f.key] = true
		}
	}
	return len(declared) == len(hash)
}
