package filter

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"example.org/muster/facts"
	"example.org/muster/internal/base/suggest"
)

// A typo is something that a test names and that no node has. The zero typo is no mistake.
type typo struct {
	problem string
	meant   string // meant is the correction as it is shown, or "" if there is none.
}

func (t typo) String() string {
	if t.meant == "" {
		return t.problem
	}
	return t.problem + "; did you mean " + t.meant + "?"
}

// typo looks for what a test names among nodes. It stops at the first node that has it.
func (e *expr) typo(nodes []*Node) typo {
	isPlain := e.comparison.pattern == nil
	switch {
	case e.kind == identityList:
		for _, name := range e.names[:min(len(e.names), maxTypos)] {
			if t := identityTypo(name, nodes); t.meant != "" {
				return t
			}
		}
	case e.kind == classTest && isPlain:
		return listTypo("class", "-C", e.comparison.text, nodes, func(n *Node) []string { return n.Classes })
	case e.kind == agentTest && isPlain:
		return listTypo("agent", "-A", e.comparison.text, nodes, func(n *Node) []string { return n.Agents })
	case e.fact != "" && !anyHasFact(nodes, e.fact):
		return typo{fmt.Sprintf("no node has the fact %.80q", e.fact), quoted(nearestFact(e.fact, nodes))}
	case e.kind == factTest && isPlain && !e.comparison.orders():
		return valueTypo(e.fact, e.comparison.text, nodes)
	}
	return typo{}
}

func identityTypo(name string, nodes []*Node) typo {
	if slices.ContainsFunc(nodes, func(n *Node) bool { return n.Identity == name }) {
		return typo{}
	}
	search := suggest.NewSearch(name)
	for _, n := range nodes {
		search.Offer(n.Identity, n.Identity)
		if host, _, isQualified := strings.Cut(n.Identity, "."); isQualified && !strings.Contains(name, ".") {
			search.Offer(host, n.Identity)
		}
	}
	return typo{fmt.Sprintf("no node is named %.80q", name), correction("-I", name, search.Best())}
}

func listTypo(noun, flag, name string, nodes []*Node, list func(*Node) []string) typo {
	if slices.ContainsFunc(nodes, func(n *Node) bool { return slices.Contains(list(n), name) }) {
		return typo{}
	}
	search := suggest.NewSearch(name)
	for _, n := range nodes {
		for _, known := range list(n) {
			search.Offer(known, known)
			// The class role::web is offered for "web".
			search.Offer(known[strings.LastIndexByte(known, ':')+1:], known)
		}
	}
	return typo{fmt.Sprintf("no node has the %s %.80q", noun, name), correction(flag, name, search.Best())}
}

// valueTypo offers only a near miss of the value that was typed, because a policy may
// keep the caller from reading facts. It offers no other number or version.
func valueTypo(fact, text string, nodes []*Node) typo {
	search := suggest.NewSearch(text)
	isTyped := func(value string, _ facts.Kind) bool { return value == text }
	offer := func(value string, _ facts.Kind) bool {
		search.Offer(value, value)
		return false
	}
	for _, test := range []func(string, facts.Kind) bool{isTyped, offer} {
		for _, n := range nodes {
			if value, found := n.Facts.Lookup(fact); found && anyScalar(value, test) {
				return typo{}
			}
		}
	}
	meant := correction("", text, search.Best())
	if meant == "" || isDotted(text) {
		return typo{}
	}
	return typo{fmt.Sprintf("no node's %.80s is %.80q", fact, text), meant}
}

func anyHasFact(nodes []*Node, path string) bool {
	return slices.ContainsFunc(nodes, func(n *Node) bool {
		_, found := n.Facts.Lookup(path)
		return found
	})
}

// nearestFact returns a path that a node has, and that differs from path in one step.
// It returns "" if there is none.
func nearestFact(path string, nodes []*Node) string {
	const maxSteps = 8
	steps := strings.Split(path, ".")
	if len(steps) > maxSteps {
		return ""
	}
	wrong := len(steps) - 1
	for wrong > 0 && !anyHasFact(nodes, strings.Join(steps[:wrong], ".")) {
		wrong--
	}
	parent := strings.Join(steps[:wrong], ".")
	search := suggest.NewSearch(steps[wrong])
	var previous facts.Set
	for _, n := range nodes {
		keys := n.Facts.All()
		if wrong > 0 {
			value, _ := n.Facts.Lookup(parent)
			keys = value.All()
		} else if n.Facts.SameNames(previous) {
			continue
		}
		previous = n.Facts
		for key := range keys {
			search.Offer(key, key)
		}
	}
	steps[wrong] = search.Best()
	if meant := strings.Join(steps, "."); steps[wrong] != "" && anyHasFact(nodes, meant) {
		return meant
	}
	return ""
}

// correction returns how to write what a shell wildcard or a list with commas probably
// meant, and otherwise the nearest known text.
func correction(flag, typed, nearest string) string {
	const maxLength = 200
	switch {
	case len(typed) > maxLength:
		return ""
	case strings.ContainsAny(typed, "*?"):
		pattern := strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace("^" + regexp.QuoteMeta(typed) + "$")
		return "the pattern '/" + strings.TrimSuffix(pattern, ".*$") + "/'"
	case strings.ContainsAny(typed, ", ") && nearest == "" && flag != "":
		names := strings.Fields(strings.ReplaceAll(typed, ",", " "))
		return flag + " " + strings.Join(names, " "+flag+" ")
	}
	return quoted(nearest)
}

func quoted(text string) string {
	if text == "" {
		return ""
	}
	return fmt.Sprintf("%q", text)
}
