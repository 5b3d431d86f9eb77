package mco

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
)

type bundleStatusOptions struct {
	targets       *selectFlags
	history, json bool
}

func newBundleStatusCommand(a *app) *cobra.Command {
	var opts bundleStatusOptions
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Group nodes by their bundle, and say why any is behind",
		Long: `Shows what the nodes have registered with the broker, down nodes included. Exits 2
if a node lacks the latest bundle that is for it.`,
		Example: "  mco bundle status\n  mco bundle status --history -F role=web",
		Args:    takes(0, 0),
		RunE:    runWith(a, &opts, runBundleStatus),
	}
	addJSONFlag(cmd, &opts.json)
	cmd.Flags().BoolVar(&opts.history, "history", false, "also list the bundles that the broker keeps")
	opts.targets = addSelectFlags(cmd)
	return cmd
}

func runBundleStatus(ctx context.Context, a *app, opts bundleStatusOptions, _ []string) error {
	sel, err := a.selection(ctx, opts.targets)
	if err != nil {
		return err
	}
	c, err := a.connect(ctx)
	if err != nil {
		return err
	}
	status, err := c.BundleStatus(ctx, sel)
	if err != nil {
		return err
	}
	code := 0
	if len(status.Behind()) > 0 {
		code = exitFailed
	}
	if opts.json {
		return cmp.Or(a.printJSON(status), exit(code))
	}
	if opts.history && len(status.Bundles) > 0 {
		a.printBlock(a.bundleHistory(status.Bundles))
	}
	a.printBundleGroups(status.Nodes)
	totals := fmt.Sprintf("%s: %d behind\n", count(len(status.Nodes), "node"), len(status.Behind()))
	return cmp.Or(a.paragraph(totals), exit(code))
}

// printBundleGroups prints the nodes under their bundle and their state, the latest bundle first.
func (a *app) printBundleGroups(nodes []client.NodeBundle) {
	type group struct {
		serial         uint64
		heading, state string
	}
	names := map[group][]string{}
	for _, n := range nodes {
		g := group{serial: n.Serial, heading: bundleName(n.Serial, n.Digest)}
		if n.Serial > 0 {
			g.heading += ", by " + printable.Line(n.Signer)
		}
		if n.Behind {
			g.state = fmt.Sprintf("behind bundle %d: %s", n.Due, printable.Line(n.Reason))
		} else if !n.Connected {
			g.state = "down"
		}
		names[g] = append(names[g], n.Identity)
	}
	for _, g := range slices.SortedFunc(maps.Keys(names), func(x, y group) int {
		return cmp.Or(cmp.Compare(y.serial, x.serial), cmp.Compare(x.heading, y.heading), cmp.Compare(x.state, y.state))
	}) {
		text := a.stdout.paint(bold, g.heading) + "  " + a.stdout.paint(faint, "("+count(len(names[g]), "node")+")") + "\n"
		shown := names[g]
		if g.state != "" {
			text += "    " + a.stdout.paint(red, g.state) + "\n"
		} else if !a.verbose {
			shown = []string{someOf(shown)}
		}
		a.printBlock(text + wrapNames(shown, "    ", a.stdout.width()))
	}
}

func (a *app) bundleHistory(bundles []client.KeptBundle) string {
	rows := [][]string{{"SERIAL", "DIGEST", "STATE", "SIGNED", "BY", "FOR", "REASON"}}
	for _, b := range bundles {
		f := b.Filter
		terms := slices.Concat([]string{b.Collective}, f.Facts, f.Classes, f.Agents, f.With, f.Select)
		rows = append(rows, []string{
			strconv.FormatUint(b.Serial, 10), fmt.Sprintf("%.12s", b.Digest), string(b.State), toMinute(b.Issued), b.Signer,
			strings.TrimSpace(strings.Join(terms, " ") + " " + someOf(f.Identities)), b.Reason,
		})
	}
	return a.headedTable(rows)
}

// completeSerials completes the serials of the bundles that the broker keeps.
func (a *app) completeSerials(
	cmd *cobra.Command, args []string, typed string,
) ([]cobra.Completion, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	a.holdWarnings()
	words := candidates{}
	if c, err := a.connect(ctx); err == nil && len(args) == 0 {
		status, _ := c.BundleStatus(ctx, client.Selection{}) // Without a broker there are no candidates.
		for _, b := range status.Bundles {
			words.add(strconv.FormatUint(b.Serial, 10), toMinute(b.Issued)+" "+b.Signer+" "+b.Reason)
		}
	}
	return words.complete(typed, "", ""), cobra.ShellCompDirectiveNoFileComp
}
