package mco

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
)

type bundleDiffOptions struct {
	targets  *selectFlags
	proposal string
	json     bool
}

func newBundleDiffCommand(a *app) *cobra.Command {
	var opts bundleDiffOptions
	cmd := &cobra.Command{
		Use:   "diff DIR | --proposal ID",
		Short: "Show what a push would change",
		Long: `Compares the bundle in DIR with each bundle that the selected nodes have. Exits 2 if
one of those cannot be read.`,
		Example:           "  mco bundle diff bundle/ -F role=web\n  mco bundle diff --proposal 4f1c9a2e",
		Args:              takes(0, 1),
		ValidArgsFunction: completeFolder,
		RunE:              runWith(a, &opts, runBundleDiff),
	}
	addJSONFlag(cmd, &opts.json)
	cmd.Flags().Var(wordFlag{&opts.proposal}, "proposal", "show the push that the proposal with this `ID` would make")
	opts.targets = addSelectFlags(cmd)
	return cmd
}

func (a *app) diffBundle(ctx context.Context, opts bundleDiffOptions, args []string) ([]client.BundleDiff, error) {
	if (opts.proposal == "") == (len(args) == 0) {
		return nil, usageError(errors.New("give a bundle's folder, or --proposal ID"))
	}
	sel, err := a.selection(ctx, opts.targets)
	if err != nil {
		return nil, err
	}
	var b *client.Bundle
	if opts.proposal == "" {
		b, err = a.readBundle(args[0])
	} else if !sel.Filter.IsZero() || sel.Nodes != nil {
		err = usageError(errors.New("--proposal takes no filter, because the proposal has its own"))
	}
	if err != nil {
		return nil, err
	}
	c, err := a.connect(ctx)
	if err != nil {
		return nil, err
	}
	if b != nil {
		return c.DiffBundle(ctx, b, sel)
	}
	proposal, err := c.Proposal(ctx, opts.proposal)
	if err != nil {
		return nil, err
	}
	return proposal.DiffBundle(ctx)
}

func runBundleDiff(ctx context.Context, a *app, opts bundleDiffOptions, args []string) error {
	diffs, err := a.diffBundle(ctx, opts, args)
	if err != nil {
		return err
	}
	code := 0
	if slices.ContainsFunc(diffs, func(d client.BundleDiff) bool { return d.Error != "" }) {
		code = exitFailed
	}
	if opts.json {
		return cmp.Or(a.printJSON(diffs), exit(code))
	}
	for _, d := range diffs {
		a.printBlock(a.groupHeading(d.Nodes, client.OK) + indented(bundleDiffText(d), "    "))
	}
	return exit(code)
}

func bundleDiffText(d client.BundleDiff) string {
	from := "from " + bundleName(d.Serial, d.Digest)
	if d.Serial == 0 {
		from = "in place of the node's own files"
	}
	if d.Error != "" {
		return from + ": unknown: " + printable.Line(d.Error)
	}
	changes := client.FileChanges{Changes: d.Changes, Counts: map[string]int{}}
	for _, c := range d.Changes {
		changes.Counts[c.Change]++
	}
	return strings.TrimSpace(from + ": " + countChanges(changes, true) + printable.Text(listChanges(changes, true)))
}
