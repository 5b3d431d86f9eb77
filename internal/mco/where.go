package mco

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"example.org/muster/client"
	"example.org/muster/filter"
)

// whereFlag is the value of --where.
type whereFlag struct {
	// conditions must all hold. There is one for each use of the flag.
	conditions []*filter.Condition
	// outputs is set by a command that reports other outputs than its action's.
	outputs []string
}

func (w *whereFlag) isSet() bool { return len(w.conditions) > 0 }

// addReplyFlags is addOutputFlags with --where and --columns, for a command that prints one
// action's replies.
func addReplyFlags(cmd *cobra.Command) *outputFlags {
	f := addOutputFlags(cmd)
	defer section(cmd.Flags(), "Output")()
	cmd.Flags().Func("where", "show only the replies that match this `EXPRESSION`, as for -S", func(text string) error {
		condition, err := filter.ParseCondition(text)
		if bad, ok := errors.AsType[*filter.SyntaxError](err); ok {
			return fmt.Errorf("column %d: %s", bad.Column, bad.Message) // The flag parser quotes the text.
		}
		f.where.conditions = append(f.where.conditions, condition)
		// Some views hide ok replies by default, which would leave nothing to choose from.
		f.display = cmp.Or(f.display, "all")
		return err
	})
	addTableFlags(cmd, &f.table)
	return f
}

// check refuses a field that is not among the action's outputs.
func (w *whereFlag) check(agent, action string, outputs []string) error {
	if w.outputs != nil {
		outputs = w.outputs
	}
	for _, condition := range w.conditions {
		if err := condition.Check(outputs); err != nil {
			return fmt.Errorf("--where: %s %s has %w", agent, action, err)
		}
	}
	return nil
}

// checkWhere refuses a --where that cannot apply to a call.
func (f *callFlags) checkWhere(req *client.Request, plan *client.Plan) error {
	if !f.where.isSet() {
		return nil
	}
	if req.Detach {
		return errors.New("--detach prints no replies for --where to choose from; give --where to mco jobs watch")
	}
	if f.tails() && !f.machine() {
		return errors.New("--tail prints lines before there is a reply for --where to test; use one or the other")
	}
	return f.where.check(req.Agent, req.Action, plan.Outputs())
}

// whereTally counts what --where did with a report's results.
type whereTally struct{ matched, hiddenNotOK int }

// passesWhere reports whether --where lets a result be printed, and counts it.
func (r *report) passesWhere(result client.Result) bool {
	for _, condition := range r.flags.where.conditions {
		meets, err := result.Meets(condition)
		if err != nil {
			r.warn("--where leaves a reply out: " + err.Error())
		}
		if !meets {
			if result.Outcome != client.OK && !result.Unmatched {
				r.where.hiddenNotOK++
			}
			return false
		}
	}
	r.where.matched++
	return true
}

// warnOfHidden explains an exit code that the entries of --json do not account for.
func (r *report) warnOfHidden() {
	if n := r.where.hiddenNotOK; n > 0 {
		r.warn("not ok, and left out by --where: " + count(n, "target"))
	}
}
