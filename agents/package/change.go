package packages

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.org/muster/agents"
	"example.org/muster/internal/base/runner"
)

const (
	longestTimeout = 24 * time.Hour
	outputLimit    = 1 << 20
)

type changeReply struct {
	report
	Changed bool `json:"changed"`
}

// begin starts the clock of a change, and waits for this agent's earlier ones.
func (a *agent) begin(ctx context.Context, in input) (_ context.Context, end func(), err error) {
	if in.Timeout <= 0 || in.Timeout > longestTimeout.Seconds() {
		return nil, nil, agents.Errorf(agents.InvalidInput, `input "timeout" must be more than 0 seconds and at most a day`)
	}
	limit := time.Duration(in.Timeout * float64(time.Second))
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("timed out after %v", limit))
	if in.Noop {
		return ctx, cancel, nil
	}
	select {
	case a.turn <- struct{}{}:
		return ctx, func() { <-a.turn; cancel() }, nil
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

// holds reports whether found is what op asks for. An update asks only that
// the package stay installed.
func holds(op operation, version string, found []pkg) bool {
	switch op {
	case opPurge:
		return len(found) == 0
	case opUninstall:
		return !slices.ContainsFunc(found, func(p pkg) bool { return p.condition != remnants })
	}
	return slices.ContainsFunc(found, func(p pkg) bool {
		return p.condition == whole && (version == "" || isVersion(version, p.version))
	})
}

// plan decides whether there is work to do and, given a version, to which offer.
func (a *agent) plan(ctx context.Context, op operation, in input, found []pkg) (needed bool, to *offer, err error) {
	done := holds(op, in.Version, found)
	switch {
	case op == opUpdate && !done:
		// Nothing is out of date, and an update never installs.
		return false, nil, nil
	case op == opUpdate:
		newer, err := a.manager.outdated(ctx)
		return slices.ContainsFunc(newer, func(o offer) bool { return a.named(in.Package, o.Package, o.arch) }), nil, err
	case done || op != opInstall:
		return !done, nil, nil
	}
	offers, err := a.offers(ctx, in.Package)
	switch {
	case err != nil:
		return false, nil, err
	case len(offers) == 0:
		return false, nil, fmt.Errorf("no repository offers a package named %s; if it is new, run refresh first", in.Package)
	case in.Version == "":
		return true, nil, nil
	}
	to, err = choose(offers, in)
	return err == nil, to, err
}

func choose(offers []offer, in input) (*offer, error) {
	var chosen *offer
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
		return nil, fmt.Errorf("no repository offers %s in version %s, only in %s", in.Package, in.Version, strings.Join(versions, ", "))
	case 1:
		return chosen, nil
	}
	return nil, fmt.Errorf("version %s of %s could be %s; give one in full", in.Version, in.Package, strings.Join(fitting, " or "))
}

// apply makes the change, and believes the package database over the exit status.
func (a *agent) apply(ctx context.Context, req *agents.Request, in input, to *offer, before []pkg, reply *changeReply) error {
	op := operation(req.Action)
	ran, runErr := a.execute(ctx, req, a.manager.change(op, in.Package, to))
	reply.Output = ran.Output
	after, err := a.find(ctx, in.Package)
	if y, ok := a.manager.(yum); ok && y.program == "yum" && to != nil && runErr == nil && err == nil && !holds(op, in.Version, after) {
		// Only yum has a command of its own for going back.
		ran, runErr = a.execute(ctx, req, y.change("downgrade", in.Package, to))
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
	case !holds(op, in.Version, after) || op == opUpdate && !reply.Changed:
		return fmt.Errorf("%s reported success but did not %s %s; see the output", a.provider, op, in.Package)
	}
	return nil
}

// execute runs a changing command, again and again while the lock is held.
//
// A command that outlasts ctx is left running, as it is when the daemon
// restarts: ending it could leave the host's packages half configured.
func (a *agent) execute(ctx context.Context, req *agents.Request, c runner.Command) (toolReply, error) {
	c.Stdout, c.Stderr, c.Spool, c.Limit, c.Timeout = req.Stdout, req.Stderr, true, outputLimit, longestTimeout
	type outcome struct {
		result runner.Result
		err    error
	}
	for ctx.Err() == nil {
		finished := make(chan outcome, 1)
		go func() {
			r, err := runner.Run(context.WithoutCancel(ctx), c)
			finished <- outcome{r, err}
		}()
		var o outcome
		select {
		case o = <-finished:
		case <-ctx.Done():
			return toolReply{ExitCode: -1}, fmt.Errorf("%w; %s is still running and was left to finish", context.Cause(ctx), c.Path)
		}
		reply := toolReply{string(o.result.Stdout) + string(o.result.Stderr), o.result.ExitCode}
		switch v := a.manager.judge(o.result); {
		case o.err != nil:
			return reply, o.err
		case v == succeeded:
			reply.ExitCode = 0
			return reply, nil
		case v == failed:
			return reply, fmt.Errorf("%s %w", c.Path, o.result.Err())
		}
		if err := awaitLock(ctx, c, o.result); err != nil {
			return reply, err
		}
	}
	return toolReply{ExitCode: -1}, context.Cause(ctx)
}

type maintenanceReply struct {
	toolReply
	Changed  bool    `json:"changed"`
	Outdated []offer `json:"outdated_packages,omitzero"`
}

// maintain runs a command that changes only the manager's caches.
func (a *agent) maintain(ctx context.Context, req *agents.Request, in input, c runner.Command) (*maintenanceReply, error) {
	ctx, end, err := a.begin(ctx, in)
	if err != nil {
		return nil, err
	}
	defer end()
	reply := &maintenanceReply{}
	if !in.Noop {
		reply.toolReply, err = a.execute(ctx, req, c)
	}
	if reply.Changed = err == nil; err == nil && req.Action == "apt_update" {
		reply.Outdated, err = a.outdated(ctx)
	}
	return reply, err
}

func (a *agent) refresh(ctx context.Context, req *agents.Request, in input) (*maintenanceReply, error) {
	return a.maintain(ctx, req, in, a.manager.refresh())
}

func (a *agent) clean(ctx context.Context, req *agents.Request, in input) (*maintenanceReply, error) {
	y, ok := a.manager.(yum)
	if !ok {
		return nil, errors.New("this node does not use yum or dnf")
	}
	return a.maintain(ctx, req, in, y.command("clean", in.Mode))
}
