package mco

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/base/table"
	"example.org/muster/internal/wire/protocol"
)

type auditOptions struct {
	client.AuditQuery
	targets *selectFlags
	json    bool
}

func newAuditCommand(a *app) *cobra.Command {
	var opts auditOptions
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "Search the nodes' own audit logs",
		Long: `Asks each node for the newest requests in its audit log, rotated files included,
and merges them by time. The nodes' policies must allow the action read_log of the
agent audit. It exits as a call does, so 0 means that every node's log was searched.`,
		Example: "  mco audit --node web01 --since tuesday --until tuesday\n" +
			"  mco audit --caller alice --changing --since 7d -F role=db",
		Args: takes(0, 0),
		RunE: runWith(a, &opts, runAudit),
	}
	flags := cmd.Flags()
	addSearchFlags(flags, &opts.Search)
	flags.IntVar(&opts.Limit, "limit", protocol.DefaultAuditLimit, "show at most `N` entries")
	flags.VarP(durationFlag{&opts.Timeout}, "timeout", "t", "how long to wait for each node (default: 5m)")
	addJSONFlag(cmd, &opts.json)
	opts.targets = addSelectFlags(cmd)
	addReasonFlag(cmd)
	return cmd
}

func runAudit(ctx context.Context, a *app, opts auditOptions, _ []string) (err error) {
	if opts.Limit < 1 || opts.Limit > protocol.MaxAuditLimit {
		return usageError(errors.New("--limit must be from 1 to " + strconv.Itoa(protocol.MaxAuditLimit)))
	}
	if err := opts.Search.Validate(); err != nil {
		return usageError(err)
	}
	selection := a.selectionOrPiped
	if opts.Search.Nodes != nil {
		selection = a.selection
	}
	sel, err := selection(ctx, opts.targets)
	if err != nil {
		return err
	}
	c, err := a.connect(ctx)
	if err != nil {
		return err
	}
	opts.Selection = sel
	found, err := c.Audit(ctx, opts.AuditQuery)
	switch {
	case err != nil:
		return err
	case opts.json:
		err = a.printJSON(found)
	default:
		_, err = fmt.Fprint(a.stdout, a.auditTable(found.Entries)+a.auditSummary(found))
	}
	return cmp.Or(err, exit(found.Summary.ExitCode()))
}

func (a *app) auditTable(entries []client.AuditEntry) string {
	if len(entries) == 0 {
		return ""
	}
	rows := [][]string{{"TIME", "NODE", "ID", "CALLER", "ACTION", "OUTCOME", "DETAILS"}}
	for _, e := range entries {
		caller := e.Caller
		if e.Unverified {
			caller = "(unverified) " + caller
		}
		rows = append(rows, []string{
			e.Time.Local().Format(time.DateTime), e.Node, fmt.Sprintf("%.12s", e.ID), fmt.Sprintf("%.60s", caller),
			fmt.Sprintf("%.60s", e.Agent+" "+e.Action), string(e.Outcome), auditDetails(e),
		})
	}
	layout := table.Layout{Style: func(row, column int, text string) string {
		if row > 0 && rows[0][column] == "OUTCOME" {
			return a.stdout.paint(outcomeStyle(entries[row-1].Outcome), text)
		}
		return text
	}}
	return layout.Format(rows) + "\n"
}

// auditDetails returns an entry's inputs, reason, approvers and message. Text with spaces is quoted,
// so that an input cannot pass for one of the others.
func auditDetails(e client.AuditEntry) string {
	quote := func(text string) string {
		if text == "" || strings.ContainsAny(text, " \t\n\"") || printable.Line(text) != text {
			return strconv.Quote(text)
		}
		return text
	}
	var parts []string
	if e.DryRun {
		parts = append(parts, "(dry run)")
	}
	for _, name := range slices.Sorted(maps.Keys(e.Inputs)) {
		value := string(e.Inputs[name])
		_ = json.Unmarshal(e.Inputs[name], &value) // Anything but text is shown as JSON.
		parts = append(parts, quote(name)+"="+quote(value))
	}
	for _, name := range slices.Sorted(maps.Keys(e.Secrets)) {
		parts = append(parts, quote(name)+"="+quote(e.Secrets[name]))
	}
	if e.Reason != "" {
		parts = append(parts, "reason: "+strconv.Quote(e.Reason))
	}
	if len(e.Approvers) > 0 {
		parts = append(parts, "approved by: "+strings.Join(e.Approvers, ", "))
	}
	if e.Outcome != client.OK && e.Message != "" {
		firstLine, _, _ := strings.Cut(e.Message, "\n")
		parts = append(parts, string(e.Outcome)+": "+strconv.Quote(firstLine))
	}
	return strings.Join(parts, " ")
}

func (a *app) auditSummary(found *client.AuditReport) string {
	s := found.Summary
	requests := count(len(found.Entries), "request")
	text := fmt.Sprintf("Found %s. Searched %d / %d logs: %s\n",
		requests, s.Counts[client.OK], s.Targets, strings.Join(a.counts(s.Counts), ", "))
	if n := len(found.Entries); found.More && n > 0 {
		text += fmt.Sprintf("There are more. Raise --limit, or go on with --until %s\n",
			found.Entries[n-1].Time.UTC().Format("2006-01-02T15:04:05.000Z"))
	}
	torn, tornNodes := 0, []string{}
	for _, n := range found.Nodes {
		if n.TornLines > 0 {
			torn, tornNodes = torn+n.TornLines, append(tornNodes, n.Node)
		}
	}
	if torn > 0 {
		text += fmt.Sprintf("Skipped %s on %s\n", count(torn, "torn line"), someOf(tornNodes))
	}
	if len(s.NotOK) > 0 {
		text += "\n" + notOK(a.stdout, s.NotOK)
	}
	return text
}
