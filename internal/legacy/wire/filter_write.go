package wire

import (
	"strings"

	"example.org/muster/filter"
	"example.org/muster/internal/legacy/plain"
)

const alphanumeric = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

// A Filter holds tests that a Ruby node answers as Muster does.
type Filter struct {
	facts, classes, agents, compounds plain.Array
}

// WriteFilter returns the items of a valid spec that Ruby answers as Muster does,
// and whether that is all of them. If it is not, the result selects too many
// nodes, and whoever sends it must test those that answer. Identities are always
// left to the sender.
//
// Among what Ruby gets wrong are orderings, !=, dotted paths and data functions.
// Under "not", a term that never matches there would select every node.
func WriteFilter(spec filter.Spec) (f Filter, whole bool) {
	whole = true
	for _, item := range spec.Facts {
		whole = f.addFact(item) && whole
	}
	for _, item := range spec.Classes {
		whole = addName(&f.classes, item) && whole
	}
	for _, item := range spec.Agents {
		whole = item != "mcollective" && addName(&f.agents, item) && whole
	}
	for _, item := range spec.With {
		whole = f.addTerms(strings.Fields(item)) && whole
	}
	for _, item := range spec.Select {
		whole = f.addCompound(item) && whole
	}
	return f, whole
}

// Value encodes the filter, for the nodes with these identities or else for all.
func (f Filter) Value(identities []string) plain.Value {
	return plain.Hash{
		plain.Entry("fact", f.facts), plain.Entry("cf_class", f.classes), plain.Entry("agent", f.agents),
		plain.Entry("identity", plain.Strings(identities)), plain.Entry("compound", f.compounds),
	}
}

func madeOf(s, others string) bool { return s != "" && strings.Trim(s, alphanumeric+others) == "" }

// portablePattern accepts a pattern that means the same in Ruby and in Go. It rewrites the
// anchors, because in Ruby ^ and $ match at every line.
func portablePattern(s string) (string, bool) {
	source, slashed := cutSlashes(s)
	source, start := strings.CutPrefix(source, "^")
	source, end := strings.CutSuffix(source, "$")
	simple := strings.NewReplacer(`\.`, ".", `\d`, ".", `\w`, ".").Replace(source)
	if !slashed || !madeOf(simple, ":.-*+?|()[]") || strings.Contains(source, "(?") ||
		strings.Contains(source, "[") && !simpleSets(simple) {
		return "", false
	}
	if start {
		source = `\A` + source
	}
	if end {
		source += `\z`
	}
	return "/" + source + "/", true
}

// simpleSets reports whether each [set] holds only letters, digits and ranges.
func simpleSets(source string) bool {
	for _, opened := range strings.Split(source, "[")[1:] {
		if set, _, closed := strings.Cut(opened, "]"); !closed || !madeOf(set, "-") {
			return false
		}
	}
	return true
}

func portableName(s string) (string, bool) {
	if madeOf(s, ":.-") {
		return s, true
	}
	return portablePattern(s)
}

// portableFact passes NAME=TEXT and NAME=/PATTERN/ for a top-level fact.
func portableFact(s string) (name, operator, value string, ok bool) {
	name, value, _ = strings.Cut(s, "=")
	if madeOf(value, ":.-+@/") && value[0] != '/' {
		return name, "==", value, madeOf(name, "-")
	}
	value, ok = portablePattern(value)
	return name, "=~", value, ok && madeOf(name, "-")
}

func addName(list *plain.Array, item string) bool {
	name, ok := portableName(item)
	if ok {
		*list = append(*list, plain.String(name))
	}
	return ok
}

func (f *Filter) addFact(item string) bool {
	name, operator, value, ok := portableFact(item)
	if ok {
		f.facts = append(f.facts, plain.Hash{
			textField("fact", name), textField("value", value), textField("operator", operator),
		})
	}
	return ok
}

// addTerms adds all of the words or none, since one may be part of a quoted value.
func (f *Filter) addTerms(words []string) bool {
	next := *f
	for _, word := range words {
		if !next.addFact(word) && !addName(&next.classes, word) {
			return false
		}
	}
	*f = next
	return true
}

func (f *Filter) addCompound(item string) bool {
	var tokens plain.Array
	add := func(kind, text string) { tokens = append(tokens, plain.Hash{plain.Entry(kind, plain.String(text))}) }
	for word := range strings.FieldsSeq(item) {
		term := strings.TrimLeft(word, "(!")
		for _, opening := range word[:len(word)-len(term)] {
			kind := strings.Replace(string(opening), "!", "not", 1)
			add(kind, kind)
		}
		closings := len(term)
		term = strings.TrimRight(term, ")")
		closings -= len(term)
		if term == "and" || term == "or" || term == "not" {
			add(term, term)
		} else if class, ok := portableName(term); ok {
			add("statement", class)
		} else if name, _, value, ok := portableFact(term); ok {
			add("statement", name+"="+value)
		} else if term != "" {
			return false
		}
		for range closings {
			add(")", ")")
		}
	}
	f.compounds = append(f.compounds, tokens)
	return true
}
