package mcod

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/config"
	"example.org/muster/internal/doctor"
)

func addCheckFlag(cmd *cobra.Command, e *env) {
	const usage = "validate the configuration, keys and policies, and start nothing"
	cmd.Flags().BoolVar(&e.checkOnly, "check", false, usage)
	cmd.Flags().StringVar(&e.replacedFile, "replaces", "",
		"with --check, say whether the change from the configuration in `FILE` needs a restart")
}

// check implements --check. It prints only what is wrong, and exits 1 on a problem.
func (e *env) check(ctx context.Context, role config.Role) error {
	var report doctor.Report
	cfg := e.loadForDoctor(ctx, &report, role)
	if cfg != nil {
		report.Validate(cfg)
	}
	for _, f := range report.Findings {
		if f.Level != doctor.OK {
			fmt.Fprintf(e.stderr, "%s: %s\n  fix: %s\n", f.Level, printable.Text(f.Message), printable.Text(f.Fix))
		}
	}
	if report.Count(doctor.Problem) > 0 {
		return exitStatus(1)
	}
	fmt.Fprintf(e.stdout, "%s is valid for a %s.\n", printable.Line(cfg.File()), role)
	if e.replacedFile == "" {
		return nil
	}
	return e.printRestartNeed(role)
}

// printRestartNeed implements --replaces. Puppet's module reads what it prints. References
// to secrets are compared as they are written.
func (e *env) printRestartNeed(role config.Role) error {
	next, err := e.load(role, nil)
	if err != nil {
		return err
	}
	old, err := config.Load(config.Options{Role: role, File: e.replacedFile})
	if err != nil {
		fmt.Fprintf(e.stdout, "A restart is needed, because %s is missing or invalid.\n", printable.Line(e.replacedFile))
		return nil
	}
	keys := append(old.AwaitingRestart(next), replacedKeyFiles(old, next)...)
	slices.Sort(keys)
	keys = slices.Compact(keys)
	if len(keys) > 0 {
		fmt.Fprintf(e.stdout, "A restart is needed for %s.\n", strings.Join(keys, ", "))
	} else {
		fmt.Fprintln(e.stdout, "A reload is enough.")
	}
	return nil
}

// replacedKeyFiles lists the keys that name a file which a daemon reads only when it starts, and
// whose contents differ. The daemon watches its other keys and certificates.
func replacedKeyFiles(old, next *config.Config) (names []string) {
	var keys []config.Path
	if runsBroker(old) {
		keys = append(keys, config.BrokerNodeCAKey)
	}
	if old.LegacyConnector() != "" {
		keys = append(keys, config.SSLServerPrivate)
	}
	for _, key := range keys {
		// A file that is not set, or is missing, counts as empty.
		before, _ := os.ReadFile(key.Get(old))
		after, _ := os.ReadFile(key.Get(next))
		if !bytes.Equal(before, after) {
			names = append(names, key.Name())
		}
	}
	return names
}
