package mco

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"
	"github.com/spf13/cobra"

	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/config"
	"example.org/muster/internal/legacy/rubyclient"
)

// addApplications gives root a command for each of the site's Ruby applications whose name is free.
// It does nothing if args name one of mco's own commands, apart from those that list the commands.
func (a *app) addApplications(root *cobra.Command, args []string) {
	cmd, _, _ := root.Find(args) // The caller looks again, and reports the error.
	if cmd != root && !slices.Contains(args, "--list-applications") {
		return
	}
	extra, _ := shellquote.Split(a.getenv(extraOptions)) // So does prepareFlags.
	file := namedConfig(append(extra, args...))
	cfg, err := a.quietConfig(file)
	if err != nil {
		_, missing := errors.AsType[*config.NotFoundError](err)
		if !missing || file != "" {
			a.explainUnknownCommand(root, err)
		}
		return
	}
	group := &cobra.Group{ID: "site", Title: "This site's applications"}
	root.AddGroup(group)
	for _, application := range rubyclient.Applications(config.LibDir.Get(cfg)) {
		if own, _, _ := root.Find([]string{application.Name}); own == root && application.Name != "help" {
			cmd := a.newApplicationCommand(cfg, file, application)
			cmd.GroupID = group.ID
			root.AddCommand(cmd)
		}
	}
}

// explainUnknownCommand makes the error for an unknown command say why no application was looked for.
func (a *app) explainUnknownCommand(root *cobra.Command, cause error) {
	run := root.RunE
	root.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			a.warn("this site's applications are not known: " + cause.Error())
		}
		return run(cmd, args)
	}
}

func (a *app) newApplicationCommand(
	cfg *config.Config, file string, application rubyclient.Application,
) *cobra.Command {
	run := func(_ *cobra.Command, args []string) error {
		if err := rubyclient.CheckLibdir(application.Libdir); err != nil {
			return fmt.Errorf("the application %s is not loaded: %w", application.Name, err)
		}
		return a.runRuby(cfg, file, func(dir string) []string { return application.Args(dir, args) })
	}
	cmd := &cobra.Command{
		Use:                application.Name,
		Short:              printable.Line(cmp.Or(application.Description(), "A Ruby application")),
		DisableFlagParsing: true,
		RunE:               run,
	}
	cmd.SetHelpFunc(func(cmd *cobra.Command, _ []string) {
		err := run(cmd, []string{"--help"})
		if _, quiet := errors.AsType[exitCode](err); err != nil && !quiet {
			a.printError(cmd, err)
		}
	})
	return cmd
}

// namedConfig returns the last file that --config or -c names. It skips all other words, because only
// the application knows its flags.
func namedConfig(words []string) (file string) {
	for i, word := range words {
		if word == "--" {
			break
		}
		if value, ok := strings.CutPrefix(word, "--config="); ok {
			file = value
		} else if (word == "--config" || word == "-c") && i+1 < len(words) {
			file = words[i+1]
		}
	}
	return file
}
