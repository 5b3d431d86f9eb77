package migrate

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// renameCallers returns a policy or the groups file with cert=NAME for each choria=NAME, and
// reports the callers whose meaning that may change. Every line keeps its number.
func (m *migration) renameCallers(path, text string) string {
	// The second group holds the callers: a group's members, or the second field of a rule.
	parts := regexp.MustCompile(`^(\s*[^#\s]+\t\s*)([^\t\n]+)((?s).*)$`)
	if filepath.Base(path) == "groups" {
		parts = regexp.MustCompile(`^(\s*[^#\s]+)(\s[^#\n]+)((?s).*)$`)
	}
	word := regexp.MustCompile(`\S+`)
	var renamed strings.Builder
	number := 0
	for line := range strings.Lines(text) {
		number++
		if match := parts.FindStringSubmatch(line); match != nil {
			line = match[1] + word.ReplaceAllStringFunc(match[2], func(caller string) string {
				caller, doubt := renameCaller(caller)
				if doubt != "" {
					m.decide(path, number, "%s", doubt)
				}
				return caller
			}) + match[3]
		}
		renamed.WriteString(line)
	}
	return renamed.String()
}

func renameCaller(caller string) (renamed, doubt string) {
	if strings.HasPrefix(caller, "/") {
		renamed = strings.ReplaceAll(caller, "choria=", "cert=")
		// A pattern that starts with the id's kind, or with a dot, can match only in the name.
		isSure := hasAnyPrefix(caller, "/^choria=", "/choria=", `/\.`, `/.*\.`, `/.+\.`) &&
			!strings.Contains(regexp.MustCompile(`\([^()]*\)`).ReplaceAllString(caller, ""), "|")
		if !isSure {
			doubt = fmt.Sprintf("check that %s matches the same callers, whose ids start with cert= and not choria=", renamed)
		}
		return renamed, doubt
	}
	switch kind, name, isID := strings.Cut(caller, "="); {
	case !isID:
	case kind == "choria":
		return "cert=" + name, ""
	case kind == "cert":
		doubt = fmt.Sprintf("%s was no caller's id in Choria, and is one in Muster, so this line starts to apply", caller)
	default:
		doubt = fmt.Sprintf("%s is no caller's id in Muster; write cert= and the name of that person's certificate", caller)
	}
	return caller, doubt
}

// reviewChoriaGroup returns the differences in a line of the groups file, as it was saved.
func reviewChoriaGroup(line string) []string {
	clean := strings.TrimSpace(line)
	if clean != "" && clean[0] != '#' && (line[0] == ' ' || strings.Contains(line, "\t")) {
		return []string{"Choria split this line at spaces only, and lost the members beside a tab or after " +
			"indentation; Muster counts them all"}
	}
	return nil
}

// reviewChoriaRule returns the differences between Choria's server and Muster in one valid line
// of a policy, as it was saved.
func reviewChoriaRule(line string) (differences []string) {
	line = strings.TrimSuffix(line, "\r")
	clean, differences := reviewLineStart(line, "Choria")
	fields := splitFields(clean)
	if len(fields) < 4 {
		return differences
	}
	verb := fields[0]
	never := func(why string) []string {
		return []string{fmt.Sprintf("this %s rule never matched in Choria, and does in Muster: %s", verb, why)}
	}
	words := strings.Fields(strings.Join(fields[3:], " "))
	hasKeyword := slices.ContainsFunc(words, func(word string) bool {
		return slices.Contains([]string{"and", "or", "not"}, word) || word[0] == '!' ||
			strings.Contains(word, "(") && strings.Contains(word, ")")
	})
	isTest := func(word string) bool { return strings.ContainsAny(word, "=<>") }
	isStray := func(field string) bool { return field != "*" && slices.Contains(strings.Fields(field), "*") }
	switch {
	case hasKeyword:
		return never("Choria passes over a rule with and, or, not, ! or parentheses")
	case len(fields) == 4:
		return []string{"Choria denied the call when it came to a rule of four fields with its caller and action; " +
			"Muster applies the rule"}
	case line != strings.TrimSpace(clean) || slices.ContainsFunc(fields[1:], isStray):
		return never("a comment, or a space at the end or beside a *, was read as part of the field")
	case slices.ContainsFunc(strings.Fields(fields[4]), isTest),
		fields[3] != "*" && !slices.ContainsFunc(strings.Fields(fields[3]), isTest):
		return never("a fact among the classes, or a class among the facts, was an error")
	}
	for _, term := range words {
		isNegated := strings.Contains(term, "!=")
		switch {
		case strings.ContainsAny(term, "<>"):
			differences = append(differences, term+" may be ordered differently, since Muster compares versions as versions")
		case term != "*" && isNegated == (verb == "allow"):
			// In the other cases, telling letter case apart can only allow less.
			differences = append(differences, fmt.Sprintf("Choria ignored letter case in %s, and Muster does not, "+
				"so a value in another case may be allowed", term))
		}
	}
	return differences
}
