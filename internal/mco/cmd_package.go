package mco

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"example.org/muster/client"
	"example.org/muster/internal/base/table"
)

// packageActions returns the actions that need a package's name, and those that take none.
func packageActions() (withName, withoutName []string) {
	withName = []string{"status", "install", "update", "uninstall", "purge", "search"}
	withoutName = []string{
		"checkupdates", "refresh", "count", "md5", "apt_update", "apt_checkupdates", "yum_checkupdates", "yum_clean",
	}
	return withName, withoutName
}

func newPackageCommand(a *app) *cobra.Command {
	var opts actionOptions
	withName, withoutName := packageActions()
	cmd := &cobra.Command{
		Use:   "package ACTION [NAME]",
		Short: "Inspect, install or remove a package",
		Long: "Inspect, install or remove a package.\n\n" +
			"Actions on a package: " + strings.Join(withName, ", ") + "\n" +
			"Others: " + strings.Join(withoutName, ", "),
		Example: `  mco package status openssl
  mco package install nginx --version 1.22.1-9 -F role=web
  mco package checkupdates`,
		Args: takes(1, 2),
		RunE: runWith(a, &opts, runPackage),
	}
	opts.addFlags(cmd)
	opts.inputs.addNonEmpty("version", "", "install this `VERSION`")
	opts.inputs.addNonEmpty("mode", "", "what yum_clean clears: all, metadata, packages or another `MODE`")
	cmd.Flags().BoolFunc("allow-remove", "let the change remove packages that you did not name", func(text string) error {
		opts.inputs.set("allow_remove", text)
		return nil
	})
	opts.inputs.addNoop()
	return cmd
}

func runPackage(ctx context.Context, a *app, opts actionOptions, args []string) error {
	withName, withoutName := packageActions()
	action, name, err := actionAndName(args, slices.Concat(withName, withoutName))
	if err != nil {
		return err
	}
	needsName := slices.Contains(withName, action)
	switch {
	case needsName && len(args) == 1:
		return usageError(fmt.Errorf("%s needs the name of a package", action))
	case needsName:
		opts.inputs.set("package", name)
	case len(args) == 2:
		return usageError(fmt.Errorf("%s takes no package, and %q was given", action, name))
	}
	return a.callAction(ctx, opts, "package", action, a.packageView(action, opts.inputs.noop()))
}

func (a *app) packageView(action string, noop bool) view {
	withName, _ := packageActions()
	v := a.grouped(func(r client.Result) string { return describePackage(r, action, noop, a.verbose) })
	v.noAggregates = !slices.Contains(withName, action) || action == "search"
	return v
}

func describePackage(r client.Result, action string, noop, verbose bool) string {
	type candidate struct{ Package, Version, Repo string }
	p := decode[struct {
		Name, Ensure, Arch, Output string
		Outdated                   []candidate `json:"outdated_packages"`
		Available                  []candidate `json:"available_packages"`
	}](r)
	list := func(candidates []candidate, noun string) string {
		var rows [][]string
		for _, o := range candidates {
			rows = append(rows, []string{o.Package, o.Version, o.Repo})
		}
		return count(len(candidates), noun) + "\n" + table.Format(rows)
	}
	var text string
	switch {
	case r.Outcome != client.OK:
		return p.Output
	case action == "count":
		n, _ := strconv.Atoi(p.Output) // A reply that is not a number counts as zero.
		return count(n, "package")
	case action == "md5":
		return p.Output
	case p.Outdated != nil:
		return list(p.Outdated, "update")
	case p.Available != nil:
		return list(p.Available, "version")
	case p.Ensure == "":
		text = describeChange(r, noop, "done", "run "+action)
	case p.Arch == "":
		text = noted(p.Name+" "+p.Ensure, describeChange(r, noop, "changed", action))
	default:
		text = noted(p.Name+"-"+p.Ensure+"."+p.Arch, describeChange(r, noop, "changed", action))
	}
	if verbose || action == "status" {
		text += "\n" + p.Output
	}
	return text
}
