package packages

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.org/muster/agents"
)

const (
	maxTimeout  = 24 * time.Hour
	outputLimit = 1 << 20
)

type changeReply struct {
	report
	Changed bool `json:"changed"`
}

// begin starts the timeout of a change, and waits until this agent's earlier changes
// are done. The caller must call end.
func (a *agent) begin(ctx context.Context, in input) (_ context.Context, end func(), err error) {
	if in.Timeout <= 0 || in.Timeout > maxTimeout.Seconds() {
		return nil, nil, agents.Errorf(agents.InvalidInput,
			`input "timeout" must be more than 0 seconds and at most a day`)
	}
	limit := time.Duration(in.Timeout * float64(time.Second))
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("timed out after %v", limit))
	if in.Noop {
		return ctx, cancel, nil
	}
	select {
	case a.changeLock <- struct{}{}:
		return ctx, func() { <-a.changeLock; cancel() }, nil
	case <-ctx.Done():
		cancel()
		return nil, nil, fmt.Errorf("waiting for another package action: %w", context.Cause(ctx))
	}
}

func (a *agent) change(ctx context.Context, req *agents.Request, in input) (*changeReply, error) {
	ctx, end, err := a.begin(ctx, in)
	if err != nil {
		return nil, err
	}
	defer end()
	op := operation(req.Action)
	before, err := a.find(ctx, in.Package)
	if err != nil {
		return nil, err
	}
	reply := &changeReply{report: a.describe(in.Package, in.Version, before)}
	needed, to, err := a.plan(ctx, op, in, before)
	if err == nil && needed {
		err = a.checkDependants(ctx, op, in)
	}
	if err == nil && needed {
		if in.Noop {
			reply.Changed = true
			return reply, nil
		}
		err = a.apply(ctx, req, in, to, before, reply)
	}
	if err == nil && op == opPurge {
		reply.Ensure = "purged"
	}
	return reply, err
}

// isSatisfied reports whether the installed packages are in the state that op asks for.
// For an update, it checks only that the package is installed.
func isSatisfied(op operation, version string, found []pkg) bool {
	switch op {
	case opPurge:
		return len(found) == 0
	case opUninstall:
		return !slices.ContainsFunc(found, func(p pkg) bool { return p.installState != configFilesOnly })
	}
	return slices.ContainsFunc(found, func(p pkg) bool {
		return p.installState == fullyInstalled && (version == "" || isVersion(version, p.version))
	})
}

// plan decides whether a change is needed. If the caller gave a version, it also
// returns the repository's package to install.
func (a *agent) plan(
	ctx context.Context, op operation, in input, found []pkg,
) (needed bool, to *repoPackage, err error) {
	done := isSatisfied(op, in.Version, found)
	switch {
	case op == opUpdate && !done:
		// Nothing is out of date, and an update never installs.
		return false, nil, nil
	case op == opUpdate:
		newer, err := a.manager.outdated(ctx)
		return slices.ContainsFunc(newer, func(o repoPackage) bool {
			return a.nameMatches(in.Package, o.Package, o.arch)
		}), nil, err
	case done || op != opInstall:
		return !done, nil, nil
	}
	offers, err := a.offers(ctx, in.Package)
	switch {
	case err != nil:
		return false, nil, err
	case len(offers) == 0:
		return false, nil, fmt.Errorf("no repository offers a package named %s; if it is new, run refresh first",
			in.Package)
	case in.Version == "":
		return true, nil, nil
	}
	to, err = chooseVersion(offers, in)
	return err == nil, to, err
}

// chooseVersion returns the one available version that matches the caller's.
func chooseVersion(offers []repoPackage, in input) (*repoPackage, error) {
	var chosen *repoPackage
	var versions, fitting []string
	for _, o := range offers {
		if o.Version == in.Version {
			return &o, nil
		}
		if !slices.Contains(versions, o.Version) {
			versions = append(versions, o.Version)
			if isVersion(in.Version, o.Version) {
				chosen, fitting = &o, append(fitting, o.Version)
			}
		}
	}
	switch len(fitting) {
	case 0:
		return nil, fmt.Errorf("no repository offers %s in version %s, only in %s", in.Package, in.Version,
			strings.Join(versions, ", "))
	case 1:
		return chosen, nil
	}
	return nil, fmt.Errorf("version %s of %s could be %s; give one in full", in.Version, in.Package,
		strings.Join(fitting, " or "))
}

// apply makes the change and then checks the package database, because a package
// manager can exit 0 without having made it.
func (a *agent) apply(
	ctx context.Context, req *agents.Request, in input, to *repoPackage, before []pkg, reply *changeReply,
) error {
	op := operation(req.Action)
	ran, runErr := a.execute(ctx, req, a.manager.change(op, in, to))
	reply.Output = ran.Output
	after, err := a.find(ctx, in.Package)
	if y, ok := a.manager.(yum); ok && y.program == "yum" && to != nil && runErr == nil && err == nil &&
		!isSatisfied(op, in.Version, after) {
		// yum, unlike the others, needs a separate command to install an older version.
		ran, runErr = a.execute(ctx, req, y.change("downgrade", in, to))
		after, err = a.find(ctx, in.Package)
	}
	if err != nil {
		if runErr != nil {
			return runErr
		}
		return err
	}
	reply.report, reply.Changed = a.describe(in.Package, in.Version, after), !slices.Equal(before, after)
	reply.Output = ran.Output
	switch {
	case runErr != nil:
		return runErr
	case !isSatisfied(op, in.Version, after) || op == opUpdate && !reply.Changed:
		return fmt.Errorf("%s reported success but did not %s %s; see the output", a.provider, op, in.Package)
	}
	return nil
}
