package doctor

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"example.org/muster/internal/base/table"
	"example.org/muster/internal/config"
)

// A Level is the severity of a finding.
type Level string

// These are the levels. A Problem means that something does not work or is not safe.
const (
	OK      Level = "ok"
	Warning Level = "warning"
	Problem Level = "problem"
)

// A Finding is the result of one check. Its JSON is an entry of --json.
type Finding struct {
	Role    string `json:"role"`
	Check   string `json:"check"`
	Level   Level  `json:"level"`
	Message string `json:"message"`
	// Fix is empty only for OK.
	Fix string `json:"fix,omitempty"`
}

// A Report collects findings. Its zero value is empty.
type Report struct {
	Findings []Finding
	role     config.Role
}

// OK records a check that passed.
func (r *Report) OK(check, message string) { r.add(check, OK, message, "") }

// Warn records something that works but needs attention.
func (r *Report) Warn(check, message, fix string) { r.add(check, Warning, message, fix) }

// Fail records a problem.
func (r *Report) Fail(check, message, fix string) { r.add(check, Problem, message, fix) }

func (r *Report) add(check string, level Level, message, fix string) {
	f := Finding{Role: r.role.String(), Check: check, Level: level, Message: message, Fix: fix}
	if !slices.Contains(r.Findings, f) {
		r.Findings = append(r.Findings, f)
	}
}

// okSince records that a check passed, if the report still has only n findings.
func (r *Report) okSince(n int, check, message string) {
	if len(r.Findings) == n {
		r.OK(check, message)
	}
}

// Count returns the number of findings of one level.
func (r *Report) Count(level Level) (n int) {
	for _, f := range r.Findings {
		if f.Level == level {
			n++
		}
	}
	return n
}

// ExitCode returns 2 if there is a problem, and otherwise 0.
func (r *Report) ExitCode() int {
	if r.Count(Problem) > 0 {
		return 2
	}
	return 0
}

// Print writes the findings for a person, under a heading for each role. paint may colour the name
// of a level.
func (r *Report) Print(w io.Writer, paint func(Level, string) string) {
	layout := table.Layout{
		Gap:       1,
		MinWidths: []int{len(Problem), len("configuration")},
		Style: func(_, column int, text string) string {
			if column > 0 {
				return text
			}
			if text != "" {
				text = paint(Level(text), text)
			}
			return "  " + text
		},
	}
	role := ""
	for _, f := range r.Findings {
		if f.Role != role {
			role = f.Role
			fmt.Fprintf(w, "The %s:\n", role)
		}
		fmt.Fprint(w, layout.Format(f.rows()))
	}
	fmt.Fprintf(w, "\nProblems: %d. Warnings: %d.\n", r.Count(Problem), r.Count(Warning))
}

// rows returns a table row for each line of the message and the fix. Only the first row has the
// level and the check.
func (f Finding) rows() (rows [][]string) {
	text := f.Message
	if f.Fix != "" {
		text += "\nfix: " + f.Fix
	}
	level, check := string(f.Level), f.Check
	for line := range strings.SplitSeq(text, "\n") {
		rows = append(rows, []string{level, check, line})
		level, check = "", ""
	}
	return rows
}

// inParallel runs n checks at once, so that unreachable hosts cost one timeout in total. It adds
// their findings in order.
func (r *Report) inParallel(n int, examine func(r *Report, i int)) {
	parts := make([]Report, n)
	var running sync.WaitGroup
	for i := range parts {
		parts[i].role = r.role
		running.Go(func() { examine(&parts[i], i) })
	}
	running.Wait()
	for _, part := range parts {
		for _, f := range part.Findings {
			r.add(f.Check, f.Level, f.Message, f.Fix)
		}
	}
}
