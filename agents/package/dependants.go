package packages

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"example.org/muster/internal/base/runner"
)

// checkDependants refuses a removal that would take other packages with it, unless the caller
// allows that.
func (a *agent) checkDependants(ctx context.Context, op operation, in input) error {
	if in.AllowRemove || op != opUninstall && op != opPurge {
		return nil
	}
	others, err := a.manager.dependants(ctx, in.Package)
	if err != nil || len(others) == 0 {
		return err
	}
	slices.Sort(others)
	return fmt.Errorf("nothing was removed, because these need %s: %s; --allow-remove (allow_remove=true) "+
		"removes them too", in.Package, strings.Join(slices.Compact(others), ", "))
}

// dependants simulates the removal, which prints "Remv NAME [VERSION]" for each package.
func (m apt) dependants(ctx context.Context, asked string) (others []string, err error) {
	out, err := runner.Output(ctx, m.command("apt-get", []string{"--simulate", "remove", "--", asked}))
	own, _, _ := strings.Cut(asked, ":")
	for line := range strings.Lines(string(out)) {
		f := strings.Fields(line)
		if len(f) < 2 || f[0] != "Remv" && f[0] != "Purg" {
			continue
		}
		if name, _, _ := strings.Cut(f[1], ":"); name != own {
			others = append(others, f[1])
		}
	}
	return others, err
}

// dependants asks rpm to test the removal. It names only the packages that need this one directly.
func (m rpm) dependants(ctx context.Context, asked string) (others []string, err error) {
	args := []string{"--erase", "--test", "--allmatches"}
	if m.root != "" {
		args = append(args, "--root", m.root)
	}
	r, err := runner.Run(ctx, tool("rpm", args, []string{"--", asked}))
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(string(r.Stderr)) {
		if _, other, found := strings.Cut(line, " is needed by (installed) "); found {
			others = append(others, strings.TrimSpace(other))
		}
	}
	if others == nil && r.ExitCode != 0 {
		return nil, fmt.Errorf("rpm %w", r.Err())
	}
	return others, nil
}

// dependants finds none. Without --rdepends, apk itself keeps a package that others need.
func (apk) dependants(context.Context, string) ([]string, error) { return nil, nil }
