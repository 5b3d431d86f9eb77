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

// Check validates a policy file, a groups file, or all such files in a directory. It
// returns the files that it read and their problems, in order. It looks up group names
// in the groups file beside a policy, and checks that file too. It returns an error
// only if the path does not exist or cannot be listed.
func Check(path string) (files []string, problems []Problem, err error) { return Site{}.Check(path) }

// Check is like the function [Check]. It also warns of names that look misspelt, and of
// rights in the default policy that an agent's own file takes away.
func (s Site) Check(path string) (files []string, problems []Problem, err error) {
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
	beside := &folder{Site: s, dir: dir, members: members, policies: map[string]*parsed[policy]{}}
	var fallback *parsed[policy]
	if s.DefaultName != "" {
		fallback = beside.load(s.DefaultName)
	}
	for _, name := range names {
		if name == groupsName {
			continue
		}
		if file := loadOnce(filepath.Join(dir, name), parsePolicy); file != nil {
			checkGroups(file.content, members, &file.report)
			warnOfUnreachable(file.content, &file.report)
			agent := strings.TrimSuffix(name, extension)
			s.warnOfUnknownNames(agent, file.content, &file.report)
			beside.warnOfInputMistakes(agent, file.content, &file.report)
			beside.warnOfApprovalMistakes(file.content, &file.report)
			if agent == killName {
				s.warnOfKillMistakes(file.content, &file.report)
			} else if fallback != nil && agent != s.DefaultName && agent != secretsName && len(file.problems) == 0 {
				s.warnOfLostRights(agent, file.content, fallback.content, members, &file.report)
			}
			files, problems = append(files, file.path), append(problems, file.all()...)
		}
	}
	return files, problems, nil
}

// checkGroups reports the groups that p names but that are not defined. In a deny rule
// this is an error, because the callers that it should deny would be allowed.
func checkGroups(p policy, members groups, report *report) {
	hint := func(word string) string { return suggest.Hint(word, slices.Collect(maps.Keys(members))) }
	for _, r := range p.rules {
		for _, word := range r.callers {
			switch {
			case !isGroup(word) || members[word] != nil:
			case r.allow && len(report.warnings) < maxProblems:
				report.warn(r.line, "there is no group %s, so it matches nobody%s", word, hint(word))
			case !r.allow && len(report.problems) < maxProblems:
				report.fail(r.line,
					fmt.Errorf("there is no group %s, so the rule cannot tell whom to deny%s", word, hint(word)))
			}
		}
	}
}

// warnOfUnreachable warns of each rule that can never apply, because an earlier rule
// without conditions covers the same callers and actions. That happens, for example,
// when a tool sorts every allow above every deny.
func warnOfUnreachable(p policy, report *report) {
	type scope struct{ callers, actions string }
	decided := map[scope]int{}
	for _, r := range p.rules {
		own := scope{strings.Join(r.callers, " "), strings.Join(r.actions, " ")}
		earlier := cmp.Or(decided[own], decided[scope{wildcard, own.actions}], decided[scope{own.callers, wildcard}],
			decided[scope{wildcard, wildcard}])
		if earlier > 0 {
			report.warn(r.line, "this rule is never reached: line %d decides first", earlier)
		} else if r.condition == nil {
			decided[own] = r.line
		}
	}
}
