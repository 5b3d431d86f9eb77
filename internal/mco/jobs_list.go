package mco

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/base/table"
	"example.org/muster/internal/mco/calltext"
)

type jobsListOptions struct {
	search     client.Search
	limit      uint32
	cursor     string
	json, fold bool
	flags      *pflag.FlagSet
}

func newJobsListCommand(a *app) *cobra.Command {
	var opts jobsListOptions
	cmd := &cobra.Command{
		Use:   "list",
		Short: "Search the jobs, newest first: yours, or everyone's for an administrator or auditor",
		Long: `Lists who called what, and how it ended. The run of a playbook is one line, and is
found by any of its steps.

A poll is a call that its caller has repeated ten times within a day. The table
shows only the latest calls of a few polls; --fold=false and --json list them all.`,
		Example: `  mco jobs list --node web01 --since tuesday --until tuesday
  mco jobs list --changing --caller alice --since 7d
  mco jobs list --action shell --search "rm -rf" --limit 0 --json`,
		Args: takes(0, 0),
		RunE: runWith(a, &opts, runJobsList),
	}
	opts.flags = cmd.Flags()
	addSearchFlags(opts.flags, &opts.search)
	opts.flags.Uint32Var(&opts.limit, "limit", 20, "list at most `N` jobs; 0 is all")
	opts.flags.Var(wordFlag{&opts.cursor}, "cursor", "go on from the `CURSOR` that an earlier listing printed")
	opts.flags.BoolVar(&opts.fold, "fold", false, "leave out the earlier calls of polls (default true without --json)")
	opts.flags.BoolVarP(&opts.json, "json", "j", false, "print a JSON array")
	return cmd
}

func runJobsList(ctx context.Context, a *app, opts jobsListOptions, _ []string) error {
	if err := opts.search.Validate(); err != nil {
		return usageError(err)
	}
	if !opts.flags.Changed("fold") {
		opts.fold = !opts.json
	}
	c, err := a.connect(ctx)
	if err != nil {
		return err
	}
	listing, err := readHistory(ctx, c, opts)
	switch {
	case err != nil:
	case opts.json:
		err = a.printJSON(listing.Entries)
	case len(listing.Entries) > 0:
		_, err = fmt.Fprint(a.stdout, a.historyTable(listing.Entries))
	case listing.Folded: // Polls may match.
	case opts.search.IsZero() && opts.cursor == "":
		fmt.Fprintln(a.stderr, "There are no jobs.")
	default:
		fmt.Fprintln(a.stderr, "No job that you may see matches.")
	}
	if err != nil {
		return err
	}
	if listing.Folded {
		fmt.Fprintln(a.stderr, "Calls of polls are left out; --fold=false lists them all.")
	}
	if listing.Next != "" {
		fmt.Fprintf(a.stderr, "There are more: add --cursor %s for the next, or --limit 0 for all.\n",
			printable.Line(listing.Next))
	}
	return nil
}

// readHistory reads pages until it has the limit, and knows whether there are more.
func readHistory(ctx context.Context, c *client.Client, opts jobsListOptions) (client.HistoryPage, error) {
	const longestPage = 1000
	all := client.HistoryPage{Entries: []client.HistoryEntry{}, Next: opts.cursor}
	for {
		left := int64(opts.limit) - int64(len(all.Entries))
		query := client.HistoryQuery{Search: opts.search, Cursor: all.Next, FoldPolls: opts.fold}
		if opts.limit > 0 {
			query.Limit = int(min(max(left, 1), longestPage))
		}
		page, err := c.History(ctx, query)
		if err == nil && page.Next != "" && page.Next == all.Next {
			err = errors.New("the broker's listing does not advance")
		}
		if err != nil {
			return all, err
		}
		all.Entries, all.Next = append(all.Entries, page.Entries...), page.Next
		all.Folded = all.Folded || page.Folded
		if page.Next == "" || opts.limit > 0 && int64(len(page.Entries)) >= left {
			return all, nil
		}
	}
}

func (a *app) historyTable(entries []client.HistoryEntry) string {
	const outcomesColumn = 4
	rows := [][]string{{"ID", "STARTED", "CALLER", "ACTION", "OUTCOMES", "CALL"}}
	for _, e := range entries {
		rows = append(rows, []string{
			fmt.Sprintf("%.12s", e.ID), e.Started.Format(time.DateTime), e.Caller, e.Agent + " " + e.Action,
			historyOutcomes(e), calltext.Line(e, a.verbose),
		})
	}
	layout := table.Layout{Style: func(row, column int, text string) string {
		if row == 0 || column != outcomesColumn {
			return text
		}
		parts := strings.Split(text, ", ")
		for i, part := range parts {
			outcome := client.Outcome(part[strings.LastIndex(part, " ")+1:])
			if slices.Contains(outcomeOrder(), outcome) {
				parts[i] = a.stdout.paint(outcomeStyle(outcome), part)
			}
		}
		return strings.Join(parts, ", ")
	}}
	return layout.Format(rows)
}

// historyOutcomes counts an entry's outcomes, after those of the nodes that the search names.
func historyOutcomes(e client.HistoryEntry) string {
	const mostNamed = 3
	var parts []string
	if len(e.Nodes) <= mostNamed && e.Targets > 1 {
		for _, node := range slices.Sorted(maps.Keys(e.Nodes)) {
			parts = append(parts, node+" "+string(e.Nodes[node]))
		}
	}
	if len(parts) > 0 {
		parts[len(parts)-1] += " of " + count(e.Targets, "node")
		return strings.Join(append(parts, calltext.States(e.JobSummary)...), ", ")
	}
	for _, outcome := range outcomeOrder() {
		if n := e.Counts[outcome]; n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, outcome))
		}
	}
	if e.Running > 0 {
		parts = append(parts, fmt.Sprintf("%d %s", e.Running, client.Running))
	}
	return strings.Join(append(parts, calltext.States(e.JobSummary)...), ", ")
}
