package mco

import (
	"fmt"
	"strings"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/mco/playbook"
)

// A playbookPrinter prints a run as it goes: a heading for each step, and a line
// for each target.
type playbookPrinter struct {
	*app
	flags   *outputFlags
	dryRun  bool
	entries *jsonWriter // Nil for a person.
	indent  string      // Of the current step's heading.
	heading string      // Under --only-errors, the heading that waits for a failure.
}

func (a *app) playbookPrinter(f *outputFlags, dryRun bool) *playbookPrinter {
	p := &playbookPrinter{app: a, flags: f, dryRun: dryRun}
	if f.machine() {
		p.entries = a.jsonWriter(f)
	}
	return p
}

// Step prints a step's heading.
func (p *playbookPrinter) Step(s playbook.Start) {
	if p.entries != nil {
		return
	}
	var details []string
	if s.Action != "" {
		details = append(details, s.Agent+"."+s.Action)
	}
	if s.Of > 1 {
		details = append(details, fmt.Sprintf("batch %d of %d", s.Number, s.Of))
	}
	if s.Action == "" {
		details = append(details, someOf(s.Targets))
	}
	if p.indent = ""; s.InGroup {
		p.indent = "  "
	}
	p.heading = p.indent + p.stdout.paint(bold, s.Step) + "  " + p.stdout.paint(faint, strings.Join(details, ", ")) + "\n"
	if !p.flags.onlyErrors {
		p.printHeading()
	}
}

func (p *playbookPrinter) printHeading() {
	if p.indent == "" && p.heading != "" {
		_ = p.paragraph(p.heading) // The account reports a stdout that fails.
	} else {
		fmt.Fprint(p.stdout, p.heading)
	}
	p.heading = ""
}

// Result prints a target's outcome.
func (p *playbookPrinter) Result(r playbook.Result) {
	switch {
	case p.flags.onlyErrors && r.Outcome == client.OK:
		return
	case p.entries != nil:
		p.entries.add(r)
		return
	case r.Outcome == client.Skipped, r.Outcome == client.Down && r.Tries == 0:
		return // They belong to no batch that started, and the account names them.
	}
	p.printHeading()
	line := p.indent + "  " + p.stdout.paint(outcomeStyle(r.Outcome), fmt.Sprintf("%-7s", r.Outcome)) + " " + r.Sender
	if r.Tries > 1 {
		line += p.stdout.paint(faint, fmt.Sprintf("  after %d tries", r.Tries))
	}
	detail := ""
	if r.Outcome != client.OK {
		detail = indented(printable.Text(r.Message), "")
	}
	if p.verbose || shows(p.flags.display, r.Result) {
		detail += outputsText(agents.Action{}, r.Result, true)
	}
	fmt.Fprint(p.stdout, line+"\n"+indented(detail, p.indent+strings.Repeat(" ", 10)))
}

// Note prints progress.
func (p *playbookPrinter) Note(step, text string) {
	if !p.quiet && !p.flags.onlyErrors {
		fmt.Fprintln(p.stderr, p.stderr.paint(faint, printable.Line(step+": "+text)))
	}
}

func (p *playbookPrinter) abandon() {
	if p.entries != nil {
		_ = p.entries.close() // The run's own error is the one to tell.
	}
}

func (p *playbookPrinter) finish(s playbook.Summary) error {
	if p.entries != nil {
		if s.Stopped != "" {
			p.warn("the playbook stopped at " + s.Stopped)
		}
		return p.entries.close()
	}
	if p.flags.onlyErrors && s.ExitCode() == 0 {
		return nil
	}
	var b strings.Builder
	verb := "Finished"
	if p.dryRun {
		verb = "Dry run: nothing ran. Checked"
	} else if s.Stopped != "" {
		verb = "Stopped"
	}
	fmt.Fprintf(&b, "%s in %s", verb, elapsed(s.Elapsed))
	if counts := p.counts(s.Counts); len(counts) > 0 {
		b.WriteString(": " + strings.Join(counts, ", "))
	}
	if b.WriteString("\n"); s.Stopped != "" {
		b.WriteString(p.stdout.paint(red, "Cause: ") + printable.Text(s.Stopped) + "\n")
	}
	var steps []string
	byStep := map[string][]client.Result{}
	for _, r := range s.NotOK {
		if byStep[r.Step] == nil {
			steps = append(steps, r.Step)
		}
		byStep[r.Step] = append(byStep[r.Step], r.Result)
	}
	for _, step := range steps {
		b.WriteString("\n" + p.stdout.paint(bold, step) + "\n" + indented(p.notOK(byStep[step]), "  "))
	}
	return p.paragraph(b.String())
}
