package mco

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.org/muster/client"
	"example.org/muster/internal/base/table"
	"example.org/muster/internal/config"
)

// maxPackageTimeout is the longest that the package agent lets a change take.
const maxPackageTimeout = 24 * time.Hour

// packageChanges returns the actions that change the installed packages.
func packageChanges() []string {
	return []string{"install", "update", "uninstall", "purge", "upgrade"}
}

// packageActions returns the actions that need a package's name, and those that take none.
func packageActions() (withName, withoutName []string) {
	withName = []string{"status", "install", "update", "uninstall", "purge", "search"}
	withoutName = []string{
		"upgrade", "checkupdates", "refresh", "count", "md5",
		"apt_update", "apt_checkupdates", "yum_checkupdates", "yum_clean",
	}
	return withName, withoutName
}

func newPackageCommand(a *app) *cobra.Command {
	var opts actionOptions
	withName, withoutName := packageActions()
	cmd := &cobra.Command{
		Use:   "package ACTION [NAME...]",
		Short: "Inspect, install, update or remove packages",
		Long: "Inspect, install, update or remove packages.\n\n" +
			"Actions on a package: " + strings.Join(withName, ", ") + "\n" +
			"Others: " + strings.Join(withoutName, ", ") + "\n\n" +
			"install, update, uninstall and purge take several names.\n" +
			"upgrade refreshes the index and applies all updates.",
		Example: `  mco package status openssl
  mco package install nginx --version 1.22.1-9 -F role=web
  mco package update openssl libssl3 --all
  mco package checkupdates
  mco package upgrade --security --all --batch 10%`,
		Args: takes(1, -1),
		RunE: runWith(a, &opts, runPackage),
	}
	opts.addFlags(cmd)
	opts.inputs.addNonEmpty("version", "", "install this `VERSION`")
	opts.inputs.addNonEmpty("mode", "", "what yum_clean clears: all, metadata, packages or another `MODE`")
	opts.inputs.addBool("allow-remove", "let the change remove packages that you did not name")
	cmd.Flags().BoolFunc("no-refresh", "make upgrade use the index as it is", func(text string) error {
		skip, err := config.ParseBool(text)
		opts.inputs.set("refresh", strconv.FormatBool(!skip))
		return err
	})
	opts.inputs.addBool("security", "make upgrade apply only the updates that fix security faults")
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
	case len(args) > 2:
		if err := a.setPackageNames(opts.inputs, action, args); err != nil {
			return usageError(err)
		}
	case needsName:
		opts.inputs.set("package", name)
	case len(args) == 2 && action == "upgrade":
		return usageError(fmt.Errorf("upgrade applies all updates; for one package, use: mco package update %s", name))
	case len(args) == 2:
		return usageError(fmt.Errorf("%s takes no package, and %q was given", action, name))
	}
	// --timeout is the change's own limit, and mco waits a little longer for the node's account.
	if limit := opts.call.given.Timeout; limit > 0 && slices.Contains(packageChanges(), action) {
		opts.inputs.setSeconds("timeout", min(limit, maxPackageTimeout))
		opts.call.given.Timeout += killTime
	}
	v := a.packageView(action, opts.inputs.noop())
	v.noAggregates = v.noAggregates || len(args) > 2
	return a.callAction(ctx, opts, "package", action, v)
}

// setPackageNames sets the input for several names. They must follow the action with no flag
// among them, because the stray half of a filter, as in "-I web1 web2", is not a package.
func (a *app) setPackageNames(inputs *inputFlags, action string, args []string) error {
	const hint = "each filter needs its own flag, and one with spaces needs quotes"
	if !slices.Contains([]string{"install", "update", "uninstall", "purge"}, action) {
		return fmt.Errorf("unexpected argument 3, %q; %s", args[2], hint)
	}
	words := slices.DeleteFunc(slices.Clone(a.args), func(word string) bool { return word == "--" })
	together := false
	for i := range len(words) - len(args) + 1 {
		together = together || slices.Equal(words[i:i+len(args)], args)
	}
	if !together || args[0] != action {
		return fmt.Errorf("write several packages directly after %s, with no flag among them; %s", action, hint)
	}
	if inputs.values["version"] != nil {
		return errors.New("--version needs exactly one package")
	}
	names, err := json.Marshal(args[1:])
	inputs.values["packages"] = names
	return err
}

func (a *app) packageView(action string, noop bool) view {
	withName, _ := packageActions()
	v := a.grouped(func(r client.Result) string { return describePackage(r, action, noop, a.verbose) })
	v.noAggregates = !slices.Contains(withName, action) || action == "search"
	switch action {
	case "status":
		return a.statusLines(v, nameOnRight, packageState)
	case "count", "md5":
		return a.statusLines(v, nameOnRight, textOutput("output"))
	case "checkupdates", "apt_checkupdates", "yum_checkupdates":
		return a.statusLines(v, nameOnRight, outdatedNames)
	}
	return v
}

// packageState returns NAME-VERSION.ARCH, or the word for a package that is not installed.
func packageState(r client.Result) string {
	p := decode[struct{ Name, Ensure, Arch string }](r)
	switch {
	case p.Ensure == "absent" || p.Ensure == "purged":
		return p.Ensure
	case p.Arch == "":
		return p.Name + "-" + p.Ensure
	}
	return p.Name + "-" + p.Ensure + "." + p.Arch
}

func outdatedNames(r client.Result) string {
	reply := decode[struct {
		Outdated []packageOffer `json:"outdated_packages"`
	}](r)
	var names []string
	for _, offer := range reply.Outdated {
		names = append(names, offer.Package)
	}
	return strings.Join(names, " ")
}

// A packageOffer is a version that a repository offers.
type packageOffer struct {
	Package, Version, Repo string
	KeptBack               string `json:"kept_back"`
}

func listPackageOffers(offers []packageOffer, heading string) string {
	var rows [][]string
	for _, o := range offers {
		row := []string{o.Package, o.Version, o.Repo}
		if o.KeptBack != "" {
			row = append(row, "("+o.KeptBack+")")
		}
		rows = append(rows, row)
	}
	return heading + "\n" + table.Format(rows)
}

type packageChange struct{ Package, Arch, Change, From, To string }

// listPackageChanges returns a row for each change. With noop, it says what would be done.
func listPackageChanges(changes []packageChange, noop bool) string {
	var rows [][]string
	for _, c := range changes {
		versions := c.From + c.To
		if c.From != "" && c.To != "" {
			versions = c.From + " -> " + c.To
		}
		if noop {
			c.Change = "would be " + c.Change
		}
		rows = append(rows, []string{c.Change, c.Package, c.Arch, versions})
	}
	return table.Format(rows)
}

func describePackage(r client.Result, action string, noop, verbose bool) string {
	p := decode[struct {
		Name, Ensure, Arch, Output string
		Outdated                   []packageOffer `json:"outdated_packages"`
		Available                  []packageOffer `json:"available_packages"`
		KeptBack                   []packageOffer `json:"kept_back"`
		Changes                    []packageChange
	}](r)
	var text string
	switch {
	case r.Outcome != client.OK:
		return listPackageChanges(p.Changes, noop) + p.Output
	case action == "count":
		n, _ := strconv.Atoi(p.Output) // A reply that is not a number counts as zero.
		return count(n, "package")
	case action == "md5":
		return p.Output
	case p.Outdated != nil:
		return listPackageOffers(p.Outdated, count(len(p.Outdated), "update"))
	case p.Available != nil:
		return listPackageOffers(p.Available, count(len(p.Available), "version"))
	case p.Ensure == "" && p.Changes != nil:
		affected := count(len(p.Changes), "package")
		text = describeChange(r, noop, "changed "+affected, "change "+affected)
	case p.Ensure == "":
		text = describeChange(r, noop, "done", "run "+action)
	case p.Arch == "":
		text = noted(p.Name+" "+p.Ensure, describeChange(r, noop, "changed", action))
	default:
		text = noted(p.Name+"-"+p.Ensure+"."+p.Arch, describeChange(r, noop, "changed", action))
	}
	// The first line already describes a change to the one named package alone.
	if len(p.Changes) > 1 || len(p.Changes) == 1 && (p.Ensure == "" || p.Changes[0].Change == "marked") {
		text += "\n" + strings.TrimSuffix(listPackageChanges(p.Changes, noop), "\n")
	}
	if len(p.KeptBack) > 0 {
		text += "\n" + listPackageOffers(p.KeptBack, count(len(p.KeptBack), "update")+" kept back")
	}
	if verbose || action == "status" {
		text += "\n" + p.Output
	}
	return text
}
