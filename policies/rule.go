package policies

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"example.org/muster/filter"
	"example.org/muster/internal/base/taskname"
)

const wildcard = "*"

// A policy is the content of one file.
type policy struct {
	rules       []rule
	defaultLine *ruleLine // The last "policy default" line, or nil.
	usesGroups  bool
}

// A ruleLine is a line that allows or denies: a rule or a "policy default" line.
type ruleLine struct {
	allow bool
	line  int
	text  string
}

type rule struct {
	ruleLine
	callers   []string       // callers holds caller ids, keys, group names, /patterns/ or the wildcard.
	actions   []string       // Only in secrets.policy, kill.policy and task.policy can an action contain a wildcard.
	condition *filter.Filter // condition is nil if the rule applies on every node.
	// strict is the condition with every doubt settled against the caller.
	strict *filter.Filter
	// inputTests holds the condition's tests of inputs.
	inputTests []filter.InputTest
	// callerPatterns holds the compiled form of each /pattern/ in callers.
	callerPatterns map[string]*regexp.Regexp
	// requires is what follows "allow with". It is zero for other rules.
	requires requirement
	// asDeny is the deny rule with the same fields. It is nil unless the rule requires something.
	asDeny *rule
}

// groups holds the members of each group.
type groups map[string]map[string]bool

func (r *ruleLine) decision(path, how string) Decision {
	verb := "denied"
	if r.allow {
		verb = "allowed"
	}
	return Decision{
		Allowed: r.allow, File: path, Line: r.line, Rule: r.text,
		Reason: fmt.Sprintf("%s %s %s:%d", verb, how, path, r.line),
	}
}

func (r *rule) hasCaller(caller Signer, members groups) bool {
	return slices.ContainsFunc(r.callers, func(word string) bool {
		if isGroup(word) {
			return caller.isIn(members[word])
		}
		if pattern := r.callerPatterns[word]; pattern != nil && pattern.MatchString(caller.ID) {
			return true
		}
		return word == wildcard || word == caller.ID || caller.Key != "" && word == keyPrefix+caller.Key
	})
}

// namesAKey reports whether one of the rule's callers, or a member of one of its groups, is a key.
func (r *rule) namesAKey(members groups) bool {
	return slices.ContainsFunc(r.callers, func(word string) bool {
		for member := range members[word] {
			if isKey(member) {
				return true
			}
		}
		return isKey(word)
	})
}

func isGroup(word string) bool {
	return word != wildcard && !strings.Contains(word, "=") && !isCallerPattern(word)
}

func isCallerPattern(word string) bool { return strings.HasPrefix(word, "/") }

// hasAction lets a module's name stand for its init task, as it does in a command.
func (r *rule) hasAction(action string) bool {
	isTask := taskname.Valid(action)
	return slices.ContainsFunc(r.actions, func(pattern string) bool {
		return matchWildcards(pattern, action) || isTask && taskname.Action(pattern) == action
	})
}

func evaluate(condition *filter.Filter, node *filter.Node) (bool, error) {
	if condition == nil {
		return true, nil
	}
	if node == nil {
		return false, errors.New("it needs the node's facts and classes")
	}
	verdict, err := condition.Match(node)
	if verdict == filter.Unknown {
		return false, fmt.Errorf("it needs %s, which only the node can answer", condition.Calls()[0])
	}
	return verdict == filter.Yes, err
}

// holdsOnlyInDoubt reports whether a rule that holds would not, but for a missing value.
func (r *rule) holdsOnlyInDoubt(node *filter.Node) bool {
	verdict, _ := r.condition.Assuming(false).Match(node) // An error gives No, which is doubt too.
	return verdict != filter.Yes
}

// matchWildcards reports whether text fits a pattern in which * stands for any
// run of characters, slashes included, and nothing else is special.
func matchWildcards(pattern, text string) bool {
	piece, pattern, more := strings.Cut(pattern, wildcard)
	if !more {
		return piece == text
	}
	text, ok := strings.CutPrefix(text, piece)
	for ok {
		piece, pattern, more = strings.Cut(pattern, wildcard)
		if !more {
			return strings.HasSuffix(text, piece)
		}
		_, text, ok = strings.Cut(text, piece)
	}
	return false
}
