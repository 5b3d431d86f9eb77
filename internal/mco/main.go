// Package mco is the mco command.
//
// Each command is in a file named cmd_NAME.go, and root.go lists them. A command has a constructor
// that declares its flags, a struct for its options, and a run function. A large command keeps its
// other parts in files named NAME_*.go. The commands share these parts:
//
//   - [app] holds the streams, the configuration and the connection.
//   - [selectFlags], [outputFlags] and [callFlags] are the shared flags.
//   - [inputFlags] turns a command's own flags into the inputs of an action.
//   - [app.call] runs one action, and prints its results through a [view].
//   - [report] prints results and their summary, also for results that come from elsewhere.
//
// A run function returns nil, an error to print, or an [exitCode]. For an error, [app.exitCodeOf]
// chooses the code. Text from a node must be escaped with package printable before it is
// printed.
package mco

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"example.org/muster/internal/base/printable"
)

// Main runs mco with these arguments, and returns its exit code.
func Main(args []string) int {
	a, ctx := newApp()
	defer a.close()
	a.args = args
	firstWord := ""
	if len(args) > 0 {
		firstWord = args[0]
	}
	root := newRootCommand(a, firstWord)
	root.SetArgs(args)
	a.addApplications(root, args)
	cmd, words, err := root.Find(args)
	if err == nil {
		err = prepareFlags(cmd, a.getenv)
	}
	if err == nil {
		err = checkFreeWords(cmd, words)
	}
	if err == nil {
		_, err = root.ExecuteContextC(ctx)
	}
	if err == nil {
		err = a.stdout.failure() // Not every command checks its writes.
	}
	if err == nil {
		return 0
	}
	a.releaseWarnings()
	code, quiet := errors.AsType[exitCode](err)
	if !quiet {
		code = a.exitCodeOf(err)
		if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
			err = errors.New("interrupted")
		}
		a.printError(cmd, err)
	}
	if !a.stdout.used() && wantsJSON(cmd, args) {
		fmt.Fprintln(a.stdout, "[]")
	}
	return int(code)
}

// printError prints the error that ended cmd. After a usage error it also points to cmd's help.
// Like other programs, mco says nothing of a reader that has stopped reading.
func (a *app) printError(cmd *cobra.Command, err error) {
	if _, hungUp := errors.AsType[hangUpError](err); hungUp {
		return
	}
	fmt.Fprintf(a.stderr, "%s %s\n", a.stderr.paint(red, "mco:"), printable.Text(err.Error()))
	if _, isUsage := errors.AsType[badUsageError](err); isUsage {
		fmt.Fprintf(a.stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
	}
}

// wantsJSON reports whether --json was given. It also looks at the raw arguments, because parsing
// stops at the first bad flag.
func wantsJSON(cmd *cobra.Command, args []string) bool {
	if on, err := cmd.Flags().GetBool("json"); err == nil && on {
		return true
	}
	if end := slices.Index(args, "--"); end >= 0 {
		args = args[:end]
	}
	return slices.Contains(args, "--json") || slices.Contains(args, "-j")
}
