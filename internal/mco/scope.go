package mco

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
)

// confirmWholeFleet decides whether a call that can change things, and has neither a filter nor
// --all, may go to every node. Only a person at a terminal can allow that.
func (a *app) confirmWholeFleet(ctx context.Context, f *callFlags, plan *client.Plan, emptyPipe bool) error {
	action := plan.Schema.Metadata.Name + " " + plan.Action.Name
	nodes := count(len(plan.Targets), "node")
	hint := ""
	if f.all {
		hint = "\n--all counts only on the command line, not in " + extraOptions + "."
	} else if a.yes {
		hint = "\n--yes does not stand in for --all."
	}
	switch {
	case emptyPipe:
		return fmt.Errorf("stdin gave no targets, and %s can change things; "+
			"give a filter, --all to run it on %s, or --nodes - to wait for a list%s", action, nodes, hint)
	case f.given.DryRun:
		a.warn("there is no filter, so the real run needs --all, or a yes on a terminal")
		return nil
	case a.interactive() && !a.yes:
		fmt.Fprint(a.stderr, describeInputs(plan))
		return a.confirm(ctx, fmt.Sprintf("There is no filter. Run %s on %s?", action, nodes))
	}
	return fmt.Errorf("there is no filter, and %s can change things; nothing was sent. "+
		"Give a filter, or --all to run it on %s%s", action, nodes, hint)
}

// describeInputs returns a heading and a line for each of a call's inputs, with sensitive values
// masked. It returns nothing for a call without inputs.
func describeInputs(plan *client.Plan) string {
	inputs := plan.MaskedInputs()
	if len(inputs) == 0 {
		return ""
	}
	var b strings.Builder
	fmt.Fprintf(&b, "Inputs of %s:\n", printable.Line(plan.Schema.Metadata.Name+" "+plan.Action.Name))
	for _, name := range slices.Sorted(maps.Keys(inputs)) {
		fmt.Fprintf(&b, "    %s\n", printable.Line(name+"="+inputs[name]))
	}
	return b.String()
}
