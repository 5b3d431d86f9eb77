package mco

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
)

func newBundleCommand(a *app) *cobra.Command {
	cmd := parent("bundle", "Give nodes their policies, agents, data and settings",
		newBundleCheckCommand(a), newBundleDiffCommand(a), newBundlePushCommand(a),
		newBundleStatusCommand(a), newBundleRollbackCommand(a))
	cmd.Long = `A bundle is a folder with any of policies/, agents/, modules/, data/ and
server.cfg.d/. A node validates all of it, and switches to it at once or not at all.`
	return cmd
}

func completeFolder(_ *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return nil, cobra.ShellCompDirectiveFilterDirs
}

// readBundle reads the bundle in a folder, and prints its warnings.
func (a *app) readBundle(dir string) (*client.Bundle, error) {
	b, err := client.ReadBundle(dir)
	if _, invalid := errors.AsType[*client.InvalidBundleError](err); invalid {
		return nil, fmt.Errorf("%s is not a valid bundle:\n%w", dir, err)
	}
	if err != nil {
		return nil, err
	}
	for _, warning := range b.Warnings {
		a.warn(strings.Replace(warning, ": warning: ", ": ", 1))
	}
	return b, nil
}

// bundleName names a bundle as nodes do in their messages.
func bundleName(serial uint64, digest string) string {
	if serial == 0 {
		return "no bundle"
	}
	return fmt.Sprintf("bundle %d (%.12s)", serial, digest)
}

func newBundleCheckCommand(a *app) *cobra.Command {
	var opts jsonOptions
	cmd := &cobra.Command{
		Use:   "check DIR",
		Short: "Validate a bundle, and run its policy tests",
		Long: `Lists what a node would refuse, with file and line, and the warnings of mco policy
check. It also runs the policy tests in DIR/tests/*.yaml. It needs no configuration
and no connection. Exits 1 if the bundle is invalid or a test fails.`,
		Example:           "  mco bundle check bundle/",
		Args:              takes(1, 1),
		ValidArgsFunction: completeFolder,
		RunE:              runWith(a, &opts, runBundleCheck),
	}
	addJSONFlag(cmd, &opts.json)
	return cmd
}

// A bundleReport is what mco bundle check prints.
type bundleReport struct {
	Valid    bool     `json:"valid"`
	Problems []string `json:"problems"`
	*client.Bundle
}

func runBundleCheck(_ context.Context, a *app, opts jsonOptions, args []string) error {
	b, err := client.ReadBundle(args[0])
	report, code := bundleReport{Valid: err == nil, Problems: []string{}, Bundle: b}, 0
	if invalid, ok := errors.AsType[*client.InvalidBundleError](err); ok {
		report.Problems, code = invalid.Problems, 1
	} else if err != nil {
		return err
	}
	if opts.json {
		return cmp.Or(a.printJSON(report), exit(code))
	}
	return cmp.Or(a.paragraph(report.text()), exit(code))
}

func (r bundleReport) text() string {
	lines, verdict := r.Problems, "The bundle is not valid: "+count(len(r.Problems), "error")
	if r.Valid {
		lines = r.Warnings
		verdict = fmt.Sprintf("The bundle is valid: %s, %s, %s, %s passed\nDigest: %s", count(len(r.Files), "file"),
			byteCount(r.Size), count(len(r.Warnings), "warning"), count(r.Tests, "policy test"), r.Digest)
	}
	var b strings.Builder
	for _, line := range lines {
		b.WriteString(printable.Line(line) + "\n")
	}
	return b.String() + verdict + "\n"
}
