package policies

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.org/muster/internal/base/suggest"
)

// mostProblems bounds the errors, and the warnings, kept for one file.
const mostProblems = 100

// A Problem is a mistake in a file.
type Problem struct {
	File    string
	Line    int // 0 if it concerns the whole file.
	Message string
	// Warning marks a line that works, though perhaps not as meant. Any other
	// problem denies every request that the file would decide.
	Warning bool
}

// String returns "FILE:LINE: MESSAGE", with "warning: " before a warning's message.
func (p Problem) String() string {
	place := p.File
	if p.Line > 0 {
		place = fmt.Sprintf("%s:%d", p.File, p.Line)
	}
	if p.Warning {
		return place + ": warning: " + p.Message
	}
	return place + ": " + p.Message
}

func (p Problem) denial() Decision {
	return Decision{Doubt: true, File: p.File, Line: p.Line, Reason: "denied by a broken policy: " + p.String()}
}

// A report collects the problems of one file.
type report struct {
	path               string
	unread             bool
	problems, warnings []Problem
}

func (r *report) fail(line int, err error) {
	if len(r.problems) < mostProblems {
		r.problems = append(r.problems, Problem{File: r.path, Line: line, Message: err.Error()})
	}
}

func (r *report) warn(line int, format string, args ...any) {
	if len(r.warnings) < mostProblems {
		r.warnings = append(r.warnings, Problem{File: r.path, Line: line, Message: fmt.Sprintf(format, args...), Warning: true})
	}
}

func (r *report) firstError() (Problem, bool) {
	if len(r.problems) == 0 {
		return Problem{}, false
	}
	return r.problems[0], true
}

func (r *report) all() []Problem {
	all := slices.Concat(r.problems, r.warnings)
	slices.SortStableFunc(all, func(a, b Problem) int { return cmp.Compare(a.Line, b.Line) })
	return all
}

// Check validates a policy file, a groups file, or all of those in a directory.
// It returns the files that it read and their problems, in order. Group names
// are looked up in the groups file beside a policy, which is checked too. The
// error is for a path that cannot be seen or listed.
func Check(path string) (files []string, problems []Problem, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, nil, err
	}
	dir, names := filepath.Dir(path), []string{filepath.Base(path)}
	if info.IsDir() {
		entries, err := os.ReadDir(path)
		if err != nil {
			return nil, nil, err
		}
		dir, names = path, nil
		for _, entry := range entries {
			if strings.HasSuffix(entry.Name(), extension) {
				names = append(names, entry.Name())
			}
		}
	}
	var members groups
	if file := loadOnce(filepath.Join(dir, groupsName), parseGroups); file != nil {
		members, files, problems = file.content, []string{file.path}, file.all()
	}
	for _, name := range names {
		if name == groupsName {
			continue
		}
		if file := loadOnce(filepath.Join(dir, name), parsePolicy); file != nil {
			checkGroups(file.content, members, &file.report)
			warnOfUnreachable(file.content, &file.report)
			files, problems = append(files, file.path), append(problems, file.all()...)
		}
	}
	return files, problems, nil
}

// checkGroups reports the groups that p names and members lacks. In a deny rule
// that is an error, since those whom it was meant to keep out would be let in.
func checkGroups(p policy, members groups, report *report) {
	hint := func(word string) string { return suggest.Hint(word, slices.Collect(maps.Keys(members))) }
	for _, r := range p.rules {
		for _, word := range r.callers {
			switch {
			case !isGroup(word) || members[word] != nil:
			case r.allow && len(report.warnings) < mostProblems:
				report.warn(r.line, "there is no group %s, so it matches nobody%s", word, hint(word))
			case !r.allow && len(report.problems) < mostProblems:
				report.fail(r.line, fmt.Errorf("there is no group %s, so the rule cannot tell whom to deny%s", word, hint(word)))
			}
		}
	}
}

// warnOfUnreachable finds rules that an earlier one without conditions always
// comes before, as when a tool has sorted every allow above every deny.
func warnOfUnreachable(p policy, report *report) {
	type scope struct{ callers, actions string }
	decided := map[scope]int{}
	for _, r := range p.rules {
		own := scope{strings.Join(r.callers, " "), strings.Join(r.actions, " ")}
		earlier := cmp.Or(decided[own], decided[scope{wildcard, own.actions}], decided[scope{own.callers, wildcard}], decided[scope{wildcard, wildcard}])
		if earlier > 0 {
			report.warn(r.line, "this rule is never reached: line %d decides first", earlier)
		} else if r.condition == nil {
			decided[own] = r.line
		}
	}
}
