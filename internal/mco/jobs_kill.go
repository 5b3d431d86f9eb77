package mco

import (
	"context"
	"fmt"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
)

// killJob is mco jobs cancel --kill.
func (a *app) killJob(ctx context.Context, id string, json bool) error {
	j, err := a.job(ctx, id)
	run, err := a.runInstead(ctx, id, err)
	if run != nil {
		return a.killRun(ctx, run, json)
	}
	if err != nil {
		return a.explainDropped(ctx, id, err)
	}
	if !json {
		fmt.Fprintf(a.stdout, "Job %s: %s\n", j.ID, printable.Line(j.Agent+" "+j.Action+" by "+j.Caller))
	}
	v := a.successes(func(r client.Result) string { return r.Message })
	out := a.report(&outputFlags{json: json}, v, agents.Action{}, len(j.Nodes))
	summary, err := j.Kill(ctx, out.result)
	if err != nil {
		out.abandon()
		return err
	}
	if err := out.finish(summary); err != nil {
		return err
	}
	return exit(summary.ExitCode())
}

// killOnInterrupt makes the first Ctrl-C kill a plan that runs under --tail. Other signals do not
// kill, because a lost terminal must not end the work. Call wait after the plan has run.
func (a *app) killOnInterrupt(ctx context.Context, f *callFlags, req *client.Request, plan *client.Plan) (wait func()) {
	if !f.tails() || req.DryRun || req.Detach || a.cfg.LegacyConnector() != "" {
		return func() {}
	}
	done := make(chan struct{})
	a.onInterrupt.Store(new(func() {
		defer close(done)
		// The write can block, and must not hold the kill up.
		go fmt.Fprintln(a.stderr, "\nInterrupted: stopping the action on the nodes. Press Ctrl-C again to leave at once.")
		summary, err := plan.Kill(ctx, nil)
		switch {
		case ctx.Err() != nil:
			a.warn("the action may still be running; mco jobs cancel --kill " + plan.ID + " stops it")
		case err != nil:
			a.warn("the action was not stopped: " + err.Error())
		case len(summary.NotOK) > 0:
			fmt.Fprint(a.stderr, "The action was not stopped on these nodes:\n"+notOK(a.stderr, summary.NotOK))
		}
	}))
	return func() {
		if a.onInterrupt.Swap(nil) == nil {
			<-done
		}
	}
}

// tails reports whether the command has --tail, and it is on.
func (f *callFlags) tails() bool {
	tail, _ := f.set.GetBool("tail") // The error says that the command has no such flag.
	return tail
}
