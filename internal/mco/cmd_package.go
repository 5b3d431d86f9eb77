package mco

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"example.org/muster/client"
)

func packageCommand(a *app) *cobra.Command {
	named := []string{"status", "install", "update", "uninstall", "purge", "search"}
	others := []string{"checkupdates", "refresh", "count", "md5", "apt_update", "apt_checkupdates", "yum_checkupdates", "yum_clean"}
	cmd := &cobra.Command{
		Use: "package ACTION [NAME]", Short: "Inspect, install or remove a package", Args: takes(1, 2),
		Long: "Inspect, install or remove a package.\n\nActions on a package: " + strings.Join(named, ", ") + "\nOthers: " + strings.Join(others, ", "),
		Example: `  mco package status openssl
  mco package install nginx --version 1.22.1-9 -F role=web
  mco package checkupdates`,
	}
	call := newHostCall(cmd, "package")
	call.textFlag("version", "", "install this `VERSION`")
	call.textFlag("mode", "", "what yum_clean clears: all, metadata, packages or another `MODE`")
	call.noopFlag()
	flags := addCallFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		action, name, err := actionAndName(cmd, args, slices.Concat(named, others))
		switch needsName := slices.Contains(named, action); {
		case err != nil:
			return err
		case needsName && len(args) == 1:
			return usageError(cmd, fmt.Errorf("%s needs the name of a package", action))
		case needsName:
			call.set("package", name)
		case len(args) == 2:
			return usageError(cmd, fmt.Errorf("%s takes no package, and %q was given", action, name))
		}
		v := a.grouped(func(r client.Result) string { return describePackage(call, r, a.verbose) })
		v.noAggregates = !slices.Contains(named, action) || action == "search"
		return call.send(a, flags, action, v)
	}
	return cmd
}

func describePackage(call *hostCall, r client.Result, verbose bool) string {
	type offer struct{ Package, Version, Repo string }
	p := decode[struct {
		Name, Ensure, Arch, Output string
		Outdated                   []offer `json:"outdated_packages"`
		Available                  []offer `json:"available_packages"`
	}](r)
	list := func(offers []offer, noun string) string {
		var rows [][]string
		for _, o := range offers {
			rows = append(rows, []string{o.Package, o.Version, o.Repo})
		}
		return count(len(offers), noun) + "\n" + aligned(rows)
	}
	var text string
	switch {
	case r.Outcome != client.OK:
		return p.Output
	case call.Action == "count":
		n, _ := strconv.Atoi(p.Output) // A node that sends no number has counted none.
		return count(n, "package")
	case call.Action == "md5":
		return p.Output
	case p.Outdated != nil:
		return list(p.Outdated, "update")
	case p.Available != nil:
		return list(p.Available, "version")
	case p.Ensure == "":
		text = call.change(r, "done", "run "+call.Action)
	case p.Arch == "":
		text = noted(p.Name+" "+p.Ensure, call.change(r, "changed", call.Action))
	default:
		text = noted(p.Name+"-"+p.Ensure+"."+p.Arch, call.change(r, "changed", call.Action))
	}
	if verbose || call.Action == "status" {
		text += "\n" + p.Output
	}
	return text
}
