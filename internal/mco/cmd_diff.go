package mco

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
)

type diffOptions struct {
	targets           *selectFlags
	timeout           time.Duration
	showPrivate, json bool
}

func newDiffCommand(a *app) *cobra.Command {
	var opts diffOptions
	cmd := &cobra.Command{
		Use:   "diff FILE",
		Short: "Group nodes by a file's content, and show how they differ",
		Long: `Groups the nodes by the content of FILE, and shows how each smaller group differs
from the largest.

Exits 0 if every target has the same content, and 5 if two differ or only some
have the file. Otherwise it exits 2 or 3: no node has the file, or some target's
file is unknown.`,
		Example: "  mco diff /etc/nginx/nginx.conf -F role=web",
		Args:    takes(1, 1),
		RunE:    runWith(a, &opts, runDiff),
	}
	addJSONFlag(cmd, &opts.json)
	cmd.Flags().BoolVar(&opts.showPrivate, "show-private", false, "also show a file that some users may not read")
	cmd.Flags().VarP(durationFlag{&opts.timeout}, "timeout", "t", "how long to wait for each reply")
	opts.targets = addSelectFlags(cmd)
	addReasonFlag(cmd)
	return cmd
}

func runDiff(ctx context.Context, a *app, opts diffOptions, args []string) error {
	if !utf8.ValidString(args[0]) {
		return usageError(errors.New("the file's name is not UTF-8 text"))
	}
	sel, err := a.selectionOrPiped(ctx, opts.targets)
	if err != nil {
		return err
	}
	c, err := a.connect(ctx)
	if err != nil {
		return err
	}
	found, err := c.CompareFile(ctx, client.FileQuery{
		Selection: sel, Path: args[0], ShowPrivate: opts.showPrivate, Timeout: opts.timeout,
	})
	if err != nil {
		return err
	}
	if opts.json {
		err = a.printJSON(found)
	} else {
		_, err = fmt.Fprint(a.stdout, a.comparisonText(found))
	}
	if err != nil {
		return err
	}
	a.explainNeeds(client.Summary{NotOK: found.NotOK})
	return exit(comparisonExitCode(found))
}

func comparisonExitCode(found *client.FileComparison) int {
	if found.Differs() {
		return exitDiffers
	}
	var summary client.Summary
	for _, r := range found.NotOK {
		summary.Add(r)
	}
	code := summary.ExitCode()
	switch {
	case code == 0 && len(found.Groups) == 1:
		return 0
	case code != 0 && len(found.Groups)+len(found.Missing) == 0:
		return code
	}
	return exitFailed
}

func (a *app) comparisonText(found *client.FileComparison) string {
	var parts []string
	heading := func(nodes []string, what string) string {
		title := a.stdout.paint(bold, count(len(nodes), "node")+": "+what)
		return title + "\n" + wrapNames(foldNames(nodes), "    ", a.stdout.width())
	}
	for _, g := range found.Groups {
		text := heading(g.Nodes, fmt.Sprintf("%s, sha256 %.12s", byteCount(g.Size), g.SHA256))
		if g.NoDiff != "" {
			text += "    no diff: " + printable.Line(g.NoDiff) + "\n"
		}
		parts = append(parts, text+a.paintDiff(g.Diff))
	}
	if len(found.Missing) > 0 {
		parts = append(parts, heading(found.Missing, "no such file"))
	}
	if len(found.NotOK) > 0 {
		parts = append(parts, notOK(a.stdout, found.NotOK))
	}
	return strings.Join(append(parts, comparisonVerdict(found)+"\n"), "\n")
}

// paintDiff escapes and colours a unified diff. It is indented, so that a line of the file cannot
// pass for one of mco's.
func (a *app) paintDiff(unified string) string {
	var b strings.Builder
	for line := range strings.Lines(unified) {
		line = printable.Line(strings.TrimSuffix(line, "\n"))
		switch {
		case strings.HasPrefix(line, "+"):
			line = a.stdout.paint(green, line)
		case strings.HasPrefix(line, "-"):
			line = a.stdout.paint(red, line)
		case strings.HasPrefix(line, "@"):
			line = a.stdout.paint(cyan, line)
		}
		b.WriteString("    " + line + "\n")
	}
	return b.String()
}

func comparisonVerdict(found *client.FileComparison) string {
	have := 0
	for _, g := range found.Groups {
		have += len(g.Nodes)
	}
	var parts []string
	if have > 0 {
		parts = append(parts, count(len(found.Groups), "version")+" on "+count(have, "node"))
	}
	if n := len(found.Missing); n > 0 {
		parts = append(parts, "missing on "+count(n, "node"))
	}
	if n := len(found.NotOK); n > 0 {
		parts = append(parts, "unknown on "+count(n, "node"))
	}
	return printable.Line(found.Path) + ": " + strings.Join(parts, ", ")
}
