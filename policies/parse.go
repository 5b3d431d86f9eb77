package policies

import (
	"errors"
	"fmt"
	"iter"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"example.org/muster/filter"
	"example.org/muster/internal/base/taskname"
)

// lines yields the number and trimmed text of each line that is not blank or a comment.
func lines(text string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		number := 0
		for line := range strings.Lines(text) {
			number++
			line = strings.TrimSpace(line)
			if line != "" && line[0] != '#' && !yield(number, line) {
				return
			}
		}
	}
}

// checkLines refuses control characters, which an editor may hide or show as a line
// break. It checks comments too, because a bare CR could make part of a comment look
// like a rule.
func checkLines(text string, report *report) {
	number := 0
	for line := range strings.Lines(text) {
		number++
		line = strings.TrimRight(line, "\r\n")
		if i := strings.IndexFunc(line, func(r rune) bool { return r != '\t' && unicode.IsControl(r) }); i >= 0 {
			report.fail(number,
				fmt.Errorf("the line holds the control character %+.1q; "+
					"save the file as text with LF or CRLF line ends", line[i:]))
		}
	}
}

// cutComment splits a line at the first # that follows white space and is not
// inside a quoted value.
func cutComment(line string) (code, comment string) {
	for i := 1; i < len(line); i++ {
		switch c, before := line[i], line[i-1]; {
		case c == '#' && (before == ' ' || before == '\t'):
			return line[:i], line[i:]
		case (c == '"' || c == '\'') && strings.IndexByte("=<>~( ", before) >= 0:
			i += max(0, filter.QuotedLength(line[i:])-1)
		}
	}
	return line, ""
}

func isName(s string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_.-", r)
	})
}

// checkCaller refuses a word that can be neither a caller id nor a group's name. A deny
// rule with such a word would silently match nobody.
func checkCaller(word string) error {
	kind, name, isID := strings.Cut(word, "=")
	if isKey(word) {
		return CheckKey(name)
	}
	if !isName(kind) || isID && !isName(name) {
		return fmt.Errorf("%.64q is neither a caller, such as cert=alice, nor a group's name; "+
			"put only spaces between them", word)
	}
	return nil
}

func parsePolicy(text string, report *report) policy {
	var p policy
	name := strings.TrimSuffix(strings.ToLower(filepath.Base(report.path)), extension)
	for number, line := range lines(text) {
		code, comment := cutComment(line)
		words := strings.Fields(code)
		if strings.EqualFold(words[0], "policy") {
			allow, ok := parseVerb(words[len(words)-1])
			if !ok || len(words) != 3 || !strings.EqualFold(words[1], "default") {
				report.fail(number, errors.New(`expected "policy default allow" or "policy default deny"`))
				continue
			}
			if p.defaultLine != nil {
				report.warn(number, "this default replaces the one on line %d", p.defaultLine.line)
			}
			p.defaultLine = &ruleLine{allow, number, line}
			continue
		}
		r, err := parseRule(code, name)
		if err == nil && strings.Contains(comment, "\t") &&
			!strings.Contains(code[len(strings.TrimSpace(code)):], "\t") {
			err = errors.New("a comment starts inside a field and hides the fields after it; " +
				"move it to the end of the line")
		}
		if err != nil {
			report.fail(number, err)
			continue
		}
		r.line, r.text = number, line
		p.rules = append(p.rules, r)
		p.usesGroups = p.usesGroups || r.requires.group != "" || slices.ContainsFunc(r.callers, isGroup)
	}
	return p
}

func parseVerb(word string) (allow, ok bool) {
	allow = strings.EqualFold(word, "allow")
	return allow, allow || strings.EqualFold(word, "deny")
}

// parseRule reads a rule of the policy with this name.
func parseRule(code, policyName string) (rule, error) {
	forSecrets := policyName == secretsName
	var fields []string
	for field := range strings.SplitSeq(code, "\t") {
		field = strings.TrimSpace(field)
		if field != "" {
			fields = append(fields, field)
		}
	}
	allow, requires, err := parseFirstField(fields)
	if err != nil {
		return rule{}, err
	}
	if len(fields) < 4 || len(fields) > 5 {
		return rule{}, fmt.Errorf("a rule has 4 or 5 fields between tabs (allow or deny, callers, actions, facts, "+
			"classes), and this one has %d", len(fields))
	}
	r := rule{ruleLine: ruleLine{allow: allow}, callers: strings.Fields(fields[1]), actions: strings.Fields(fields[2])}
	if err := r.parseCallers(); err != nil {
		return rule{}, err
	}
	for _, word := range r.actions {
		switch {
		case word == wildcard:
		case policyName == killName && strings.ContainsAny(word, "/*"):
			if !validKillPattern(word) {
				return rule{}, fmt.Errorf("%.64q is not AGENT/ACTION; "+
					"write it as shell/run, shell/* or */*, with only spaces between patterns", word)
			}
		case policyName == taskname.Agent && isTaskPattern(word):
		case !forSecrets && isTaskPattern(word):
			return rule{}, fmt.Errorf("%.64q is a task, and only task.policy can name one", word)
		case forSecrets && (strings.Contains(word, "://") || strings.HasSuffix(word, ",") ||
			!strings.ContainsAny(word, "/*") || word[0] == '/'):
			return rule{}, fmt.Errorf("%.64q is not PROFILE/KEY; write it without sdb://, "+
				"with * for any text and only spaces between patterns", word)
		case !forSecrets && !isName(word):
			return rule{}, fmt.Errorf("%.64q is not an action's name; "+
				"give * or exact names with only spaces between them", word)
		}
	}
	r.condition, err = parseCondition(fields[3:])
	if err != nil {
		return rule{}, err
	}
	r.strict, r.inputTests = r.condition.Assuming(!allow), r.condition.InputTests()
	if requires != (requirement{}) {
		asDeny := r
		asDeny.allow, asDeny.strict = false, r.condition.Assuming(true)
		r.requires, r.asDeny = requires, &asDeny
	}
	return r, r.checkInputTests(policyName)
}

// parseFirstField reads "allow", "deny" or "allow with ...".
func parseFirstField(fields []string) (allow bool, requires requirement, err error) {
	words := strings.Fields(fields[0])
	allow, ok := parseVerb(words[0])
	hasWith := len(words) > 1 && strings.EqualFold(words[1], "with")
	switch {
	case !ok:
		err = fmt.Errorf("expected allow, deny or policy, found %.32q", words[0])
	case hasWith && !allow:
		err = errors.New(`only an allow rule can have "with"`)
	case hasWith && len(fields) > 1:
		requires, err = parseRequirement(words[2:])
	case len(words) > 1:
		err = errors.New("the fields of a rule are separated by tabs, and this one has spaces")
	case len(fields) > 1 && strings.HasPrefix(strings.ToLower(fields[1]), "with ") && allow:
		// The words would otherwise pass for the names of groups.
		err = errors.New(`put a space between "allow" and "with", and not a tab`)
	}
	return allow, requires, err
}

// parseCallers checks the rule's callers, and compiles those that are patterns.
func (r *rule) parseCallers() error {
	for _, word := range r.callers {
		switch {
		case word == wildcard:
		case !isCallerPattern(word):
			if err := checkCaller(word); err != nil {
				return err
			}
		case len(word) < len("/./") || !strings.HasSuffix(word, "/"):
			return fmt.Errorf("%.64q is not a /pattern/; it needs a closing /, and takes no spaces or flags", word)
		default:
			pattern, err := regexp.Compile(word[1 : len(word)-1])
			if err != nil {
				return fmt.Errorf("the callers' pattern %.64q: %w", word, err)
			}
			if r.callerPatterns == nil {
				r.callerPatterns = map[string]*regexp.Regexp{}
			}
			r.callerPatterns[word] = pattern
		}
	}
	return nil
}

// parseCondition joins the facts and classes fields. Each is *, an expression as
// for -S, or a list of terms as for -W.
func parseCondition(fields []string) (*filter.Filter, error) {
	var spec filter.Spec
	for i, field := range fields {
		if field == wildcard {
			continue
		}
		_, asExpression := filter.Parse(filter.Spec{Select: []string{field}})
		if asExpression == nil {
			spec.Select = append(spec.Select, field)
			continue
		}
		_, asList := filter.Parse(filter.Spec{With: []string{field}})
		if asList != nil {
			return nil, fmt.Errorf("the %s field: %w", [...]string{"facts", "classes"}[i],
				furthestError(asExpression, asList))
		}
		spec.With = append(spec.With, field)
	}
	if spec.IsZero() {
		return nil, nil
	}
	return filter.Parse(spec)
}

// furthestError returns the syntax error of whichever parse got further into the text,
// because that is probably the form that was meant. It leaves out the name of the flag.
func furthestError(asExpression, asList error) error {
	best, ok := errors.AsType[*filter.SyntaxError](asExpression)
	if !ok {
		return asExpression
	}
	if other, ok := errors.AsType[*filter.SyntaxError](asList); ok && other.Column > best.Column {
		best = other
	}
	return fmt.Errorf("at character %d of %.80q: %s", best.Column, best.Text,
		strings.Replace(best.Message, "need -S", "cannot be mixed with a plain list of terms", 1))
}

func parseGroups(text string, report *report) groups {
	all := groups{}
	for number, line := range lines(text) {
		code, _ := cutComment(line)
		words := strings.Fields(code)
		name := words[0]
		if !isName(name) {
			report.fail(number,
				fmt.Errorf("%.64q is not a group's name: use letters, digits and _ . -, then a space and the callers",
					name))
			continue
		}
		if all[name] != nil {
			report.warn(number, "this line replaces the earlier members of %s", name)
		}
		all[name] = map[string]bool{}
		for _, word := range words[1:] {
			if isCallerPattern(word) {
				report.fail(number, fmt.Errorf("a group cannot hold the pattern %.64q; write it in the rule", word))
			} else if err := checkCaller(word); err != nil {
				report.fail(number, err)
			} else if isGroup(word) {
				report.warn(number, "%s is not a caller, such as cert=%[1]s, and groups do not nest", word)
			} else {
				all[name][word] = true
			}
		}
	}
	return all
}
