package policies

import (
	"cmp"
	"fmt"
	"slices"
)

// maxProblems limits the number of errors, and of warnings, that are kept for one file.
const maxProblems = 100

// A Problem is a mistake in a file.
type Problem struct {
	File    string
	Line    int // 0 if it concerns the whole file.
	Message string
	// Warning is true if the line works but may not do what was meant. Any other problem
	// denies every request that the file would decide.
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
	unreadable         bool // unreadable is true if the file could not be read.
	problems, warnings []Problem
}

func (r *report) fail(line int, err error) {
	if len(r.problems) < maxProblems {
		r.problems = append(r.problems, Problem{File: r.path, Line: line, Message: err.Error()})
	}
}

func (r *report) warn(line int, format string, args ...any) {
	if len(r.warnings) < maxProblems {
		r.warnings = append(r.warnings, Problem{
			File: r.path, Line: line, Message: fmt.Sprintf(format, args...), Warning: true,
		})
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
