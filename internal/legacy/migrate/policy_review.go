package migrate

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"example.org/muster/facts"
	"example.org/muster/internal/base/textfile"
)

// A reviewer finds the policy lines that Muster reads differently. It uses the site's
// facts and callers to leave out differences that cannot matter.
type reviewer struct {
	facts   facts.Set
	callers map[string]bool
	// term finds a name or a data call, with any comparison after it.
	term *regexp.Regexp
}

func newReviewer(main *configFile) *reviewer {
	r := &reviewer{
		callers: map[string]bool{},
		term:    regexp.MustCompile(`(/\S+/|[^\s()=<>!]+(?:\([^)]*\)\.\w+)?)(?:\s*([=<>!~]+)\s*('[^']*'|"[^"]*"|[^\s)]*))?`),
	}
	for _, path := range filepath.SplitList(main.get("plugin.yaml")) {
		// Facts only sharpen the review, and may well be on another host.
		if text, err := textfile.Read(path); err == nil {
			set, _ := facts.Parse(text)
			r.facts = facts.Merge(r.facts, set)
		}
	}
	for _, path := range list(main.get("plugin.ssl_client_cert_dir"), ".pem") {
		r.callers["cert="+strings.TrimSuffix(filepath.Base(path), ".pem")] = true
	}
	return r
}

func (r *reviewer) learnCallers(text string) {
	for word := range strings.FieldsSeq(text) {
		kind, _, _ := strings.Cut(word, "=")
		if slices.Contains([]string{"cert", "choria", "sshkey", "uid", "gid", "user", "group", "identity"}, kind) && kind != word {
			r.callers[word] = true
		}
	}
}

// reviewLineStart handles what MCollective and Choria, which system names, read alike. It returns
// a rule without its comment, or else the differences in any other line.
func reviewLineStart(line, system string) (rule string, differences []string) {
	clean := strings.TrimSpace(strings.TrimPrefix(line, "\uFEFF"))
	if clean == "" || clean[0] == '#' {
		return "", nil
	}
	for _, mark := range []string{" #", "\t#"} {
		clean, _, _ = strings.Cut(clean, mark)
	}
	skipped := system + " passed over this line, for its indentation, letter case or byte order mark; Muster applies it"
	if words := strings.Fields(clean); strings.EqualFold(words[0], "policy") {
		switch {
		case !strings.HasPrefix(line, "policy") || !slices.Contains(words, "default"):
			return "", []string{skipped}
		case words[len(words)-1] != "allow" && strings.EqualFold(words[len(words)-1], "allow"):
			return "", []string{system + " took any word but a lower-case allow for deny; Muster allows"}
		}
		return "", nil
	}
	if !strings.HasPrefix(line, "allow\t") && !strings.HasPrefix(line, "deny\t") {
		return "", []string{skipped}
	}
	return clean, nil
}

func splitFields(rule string) []string {
	return strings.FieldsFunc(rule, func(c rune) bool { return c == '\t' })
}

// review returns the differences in one valid line, which is given exactly as it was
// saved.
func (r *reviewer) review(line string) (differences []string) {
	clean, differences := reviewLineStart(line, "MCollective")
	fields, saved := splitFields(strings.TrimSpace(clean)), splitFields(line)
	if len(fields) < 4 {
		return differences
	}
	never := func(why string) string {
		return fmt.Sprintf("this %s rule never matched in MCollective, and does in Muster: %s", fields[0], why)
	}
	switch {
	case len(fields) == 4 && strings.TrimSpace(fields[3]) == "*":
		return []string{never("a * as the last of four fields was read as a class")}
	case len(saved) > len(fields) || line != clean && strings.TrimSpace(fields[len(fields)-1]) == "*" ||
		strings.Contains(line, " #"):
		return []string{never("what follows the last field (a CR, a space or a comment) was read as part of a class")}
	}
	for i, field := range fields[1:] {
		if field != "*" && slices.Contains(strings.Fields(field), "*") {
			differences = append(differences, fmt.Sprintf("in the %s field a * counted in MCollective only alone, "+
				"with no space beside it; Muster takes it to match everything",
				[]string{"callers", "actions", "facts", "classes"}[min(i, 3)]))
		}
	}
	for _, caller := range strings.Fields(fields[1]) {
		if strings.HasPrefix(caller, "/") {
			differences = append(differences, fmt.Sprintf("Muster reads %s as a pattern of callers, "+
				"as Choria does; MCollective's own plugin did not", caller))
			continue
		}
		for end := range len(caller) {
			if shorter := caller[:end]; r.callers[shorter] && !slices.Contains(strings.Fields(fields[1]), shorter) {
				differences = append(differences, fmt.Sprintf("MCollective applied this %s rule to %s too, "+
					"as a part of %s; Muster does not", fields[0], shorter, caller))
			}
		}
	}
	for i, field := range fields[3:] {
		field = strings.TrimSpace(field)
		if field != "*" {
			differences = append(differences, r.reviewCondition(field, len(fields) == 4, i == 0, never)...)
		}
	}
	return differences
}

// reviewCondition takes the facts or the classes field.
func (r *reviewer) reviewCondition(
	field string, isLastOfFour, isFacts bool, never func(string) string,
) (differences []string) {
	var keywords []string
	var terms [][]string
	for _, match := range r.term.FindAllStringSubmatch(field, -1) {
		if slices.Contains([]string{"and", "or", "not"}, match[0]) {
			keywords = append(keywords, match[0])
		} else {
			terms = append(terms, match)
		}
	}
	compound := len(keywords) > 0 || strings.ContainsAny(strings.ReplaceAll(field, "!=", ""), "!(")
	if isLastOfFour && len(terms) > 1 && len(keywords) == 0 {
		return []string{"a list of terms in a rule of four fields was an error in MCollective; " +
			"in Muster all must hold, and the rule applies"}
	}
	if at := slices.Index(keywords, "or"); at >= 0 && slices.Contains(keywords[at:], "and") {
		differences = append(differences, `MCollective read "a or b and c" as "(a or b) and c"; `+
			`in Muster "and" binds tighter, so check the parentheses`)
	}
	for _, term := range terms {
		name, operator, value := term[1], term[2], term[3]
		held, _ := r.facts.Lookup(name)
		unmatched := func(why string) {
			differences = append(differences, fmt.Sprintf("%s never held in MCollective, "+
				"and can in Muster: %s", term[0], why))
		}
		switch isList := !compound && !isLastOfFour; {
		case isList && isFacts && operator == "":
			differences = append(differences, never(name+" is a class in the list of facts"))
		case isList && !isFacts && operator != "":
			differences = append(differences, never(term[0]+" is a fact in the list of classes"))
		case operator == "":
		case strings.Contains(name, "("):
			if strings.ContainsAny(operator, "<>") {
				differences = append(differences, term[0]+" was false in MCollective if the field is text; "+
					"Muster orders text too")
			}
		case !slices.Contains([]string{"=", "<", ">"}, operator):
			unmatched("its policies knew only =, < and >")
		case len(value) > 2 && value[0] == '/' && value[len(value)-1] == '/':
			unmatched("its policies had no patterns for facts")
		case strings.Contains(name, "."):
			unmatched("its policies did not follow dotted paths")
		case held.Kind() == facts.List || held.Kind() == facts.Map:
			unmatched("its policies did not look inside a list or a map")
		case operator != "=":
			differences = append(differences, term[0]+" compared text in MCollective (32 < 4), "+
				"and took a missing fact for empty; "+
				"Muster compares numbers and versions, and a missing fact never matches")
		case strings.Contains(held.String(), "'"):
			differences = append(differences, term[0]+" was an error in MCollective, "+
				"for the apostrophe in the fact; Muster compares it as text")
		case strings.ContainsAny(value, `'"`):
			differences = append(differences, term[0]+" has quotes, which Muster removes, "+
				"and MCollective pasted into Ruby")
		}
	}
	return differences
}
