package mco

import (
	"context"
	"fmt"
	"maps"
	"strings"

	"example.org/muster/client"
)

// call runs an action on the nodes that the flags select, and prints the results and their summary.
// It returns the error that ends the command with the right exit code. req needs only its agent,
// action and inputs.
func (a *app) call(ctx context.Context, f *callFlags, req client.Request, v view) error {
	if a.proposing {
		return a.propose(ctx, f, req)
	}
	plan, err := a.prepare(ctx, f, &req)
	if err != nil {
		return err
	}
	plan.ReleaseAtEnd(f.held)
	summary, err := a.run(ctx, f, &req, plan, v)
	if err != nil {
		return err
	}
	return exit(summary.ExitCode())
}

// prepare is the first half of call. It completes req from the flags and stdin, takes the lock,
// selects the targets, and asks for confirmation if that is needed. A flag overrides the same field
// of req, except that filters are combined.
func (a *app) prepare(ctx context.Context, f *callFlags, req *client.Request) (*client.Plan, error) {
	if f.onlyErrors {
		a.holdWarnings()
	}
	if err := f.checkSecrets(); err != nil {
		return nil, err
	}
	sel, err := a.selection(ctx, f.selectFlags)
	if err != nil {
		return nil, err
	}
	unfiltered := sel.Filter.IsZero() && sel.Nodes == nil && req.Nodes == nil
	piped := false
	if unfiltered && !f.all {
		sel.Nodes, piped, err = a.pipedNodes(ctx)
		if err != nil {
			return nil, err
		}
		unfiltered = sel.Nodes == nil
	}
	f.apply(req, sel)
	override(&req.Reason, a.reason)

	c, err := a.connect(ctx)
	if err != nil {
		return nil, err
	}
	if err := f.settleRollout(c, req); err != nil {
		return nil, err
	}
	req.All = unfiltered // The plan runs only if confirmWholeFleet, below, allows it.
	plan, err := a.lockAndPrepare(ctx, f, *req)
	if err == nil {
		err = f.checkOutput(req, plan)
	}
	if err != nil {
		return nil, err
	}
	if piped && len(plan.Unknown) == len(plan.Targets) {
		a.warn("no line of stdin names a known node. " + stdinHint)
	}
	if unfiltered && plan.Changing && !f.wholeFleetAllowed() {
		err = a.confirmWholeFleet(ctx, f, plan, piped)
	}
	return plan, err
}

// apply merges the flags, and the selection that they gave, into req.
func (f *callFlags) apply(req *client.Request, sel client.Selection) {
	own, spec := req.Selection, &sel.Filter
	spec.Facts = append(spec.Facts, own.Filter.Facts...)
	spec.Classes = append(spec.Classes, own.Filter.Classes...)
	spec.Agents = append(spec.Agents, own.Filter.Agents...)
	spec.Identities = append(spec.Identities, own.Filter.Identities...)
	spec.With = append(spec.With, own.Filter.With...)
	spec.Select = append(spec.Select, own.Filter.Select...)
	req.Selection = sel
	if own.Nodes != nil {
		req.Nodes = own.Nodes
	}
	override(&req.Collective, own.Collective, sel.Collective)
	override(&req.Online, own.Online, sel.Online)

	given, r := f.given, &req.Rollout
	override(&req.Timeout, given.Timeout)
	override(&req.TTL, given.TTL)
	override(&req.Queue, given.Queue)
	override(&req.DryRun, given.DryRun)
	override(&req.Detach, given.Detach)
	override(&r.Limit, given.Rollout.Limit)
	override(&r.LimitSeed, given.Rollout.LimitSeed)
	override(&r.Canary, given.Rollout.Canary)
	override(&r.BatchBy, given.Rollout.BatchBy)
	override(&r.Batch, given.Rollout.Batch)
	override(&r.BatchSleep, given.Rollout.BatchSleep)
	override(&r.Concurrency, given.Rollout.Concurrency)
	override(&r.MaxFailures, given.Rollout.MaxFailures)
	if req.Secrets == nil {
		req.Secrets = given.Secrets
	} else {
		maps.Copy(req.Secrets, given.Secrets)
	}
}

// override sets *setting to the last of values that is not zero, if there is one.
func override[T comparable](setting *T, values ...T) {
	var zero T
	for _, value := range values {
		if value != zero {
			*setting = value
		}
	}
}

// run is the second half of call. It runs the plan, and prints the results and their summary.
func (a *app) run(
	ctx context.Context,
	f *callFlags,
	req *client.Request,
	plan *client.Plan,
	v view,
) (client.Summary, error) {
	if a.proposing {
		return client.Summary{}, errSeveralCalls // A command of one call proposes it before it gets here.
	}
	isRollout := len(plan.Batches) > 1 || req.Rollout.Concurrency > 0
	if req.DryRun {
		v, isRollout = a.dryRunView(plan, req.Queue > 0), false
	} else if req.Detach {
		v = view{noTotals: true}
	}
	showBatches := isRollout && !a.quiet && !f.onlyErrors
	if isRollout {
		a.enableGracefulStop()
	}
	if showBatches && len(plan.Down) > 0 {
		a.warn(fmt.Sprintf("%s down: %s", count(len(plan.Down), "target"), strings.Join(plan.Down, " ")))
	}
	output := *f.outputFlags
	if req.DryRun {
		output.where, output.table = whereFlag{}, tableFlags{} // A dry run has no outputs.
	}
	out := a.report(&output, v, plan.Action, len(plan.Targets))
	recorded := !req.DryRun && a.cfg.LegacyConnector() == ""
	out.showJob = recorded && !req.Detach && (plan.Changing || req.Queue > 0 || a.verbose)
	pending := map[string]bool{}
	observer := client.Observer{Stop: a.stop, Waiting: out.waiting, Result: func(r client.Result) {
		delete(pending, r.Sender)
		out.result(r)
	}}
	if req.Detach && !req.DryRun {
		for _, node := range plan.Targets {
			pending[node] = true
		}
	}
	if !f.machine() && !f.onlyErrors {
		observer.Output = v.output
	}
	if showBatches && len(plan.Batches) > 1 {
		observer.Batch = func(b client.Batch) {
			line := fmt.Sprintf("Batch %d of %d: %s", b.Number, b.Of, someOf(b.Targets))
			fmt.Fprintln(a.stderr, a.stderr.paint(faint, line))
		}
	}
	awaitKill := a.killOnInterrupt(ctx, f, req, plan)
	summary, err := plan.Run(ctx, observer)
	awaitKill()
	if err != nil {
		out.abandon()
		return summary, err
	}
	if req.Detach && !req.DryRun {
		out.detached(plan, pending)
	}
	err = out.finish(summary)
	a.explainHowToGoOn(summary)
	return summary, err
}
