package mco

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"example.org/muster/agents"
	"example.org/muster/client"
)

// A series repeats one read-only action, with other inputs for each node, under
// one signature of the caller. Each node still ends with one outcome.
type series struct {
	app     *app
	flags   *callFlags
	session *client.Session
	req     client.Request
	action  agents.Action
	began   time.Time
}

// addSeriesFlags leaves out rollouts and jobs, which are about a single call.
func addSeriesFlags(cmd *cobra.Command) *callFlags {
	f := &callFlags{selectFlags: addSelectFlags(cmd), outputFlags: addReplyFlags(cmd)}
	addReasonFlag(cmd)
	refuseProposing(cmd)
	defer section(cmd.Flags(), "Call")()
	cmd.Flags().VarP(durationFlag{&f.given.Timeout}, "timeout", "t", "how long to wait for each reply")
	cmd.Flags().Var(amountFlag{&f.given.Rollout.Limit}, "limit", "call only this many of the matching nodes (--ln)")
	cmd.Flags().Var(wordFlag{&f.lock}, "lock", "exit 4 if another run holds this name")
	return f
}

// newSeries selects the targets of req.
func (a *app) newSeries(ctx context.Context, f *callFlags, req client.Request) (*series, error) {
	plan, err := a.prepare(ctx, f, &req)
	if err != nil {
		return nil, err
	}
	req.Selection = client.Selection{Collective: req.Collective, Nodes: plan.Targets, Online: new(false)}
	req.Rollout, req.NoRecord = client.Rollout{}, true
	return &series{a, f, a.client.Session(req.Agent + " " + req.Action), req, plan.Action, time.Now()}, nil
}

// askAll calls every target.
func (s *series) askAll(ctx context.Context, inputs agents.Inputs) (results []client.Result, err error) {
	req := s.req
	req.Inputs = inputs
	_, err = s.session.Call(ctx, req, client.Observer{Result: func(r client.Result) { results = append(results, r) }})
	return results, err
}

// ask calls one node. A call that cannot be sent is that node's failure.
func (s *series) ask(ctx context.Context, node string, inputs agents.Inputs) client.Result {
	one := *s
	one.req.Nodes = []string{node}
	results, err := one.askAll(ctx, inputs)
	if ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	if err == nil && len(results) == 1 {
		return results[0]
	}
	return failure(client.Result{Agent: s.req.Agent, Action: s.req.Action, Sender: node, Data: json.RawMessage("{}")}, err)
}

func failure(r client.Result, why error) client.Result {
	r.Outcome, r.Status, r.Message = client.Failed, agents.Failed, "no result"
	if why != nil {
		r.Message = why.Error()
	}
	return r
}

// finish carries each ok result on to its final one, so many at once (or all, if
// negative), prints the account and returns the command's exit. It ends bar.
func (s *series) finish(firsts []client.Result, atOnce int, v view, bar *progress, carryOn func(client.Result) client.Result) error {
	flags := *s.flags.outputFlags
	flags.noProgress = true
	out := s.app.report(&flags, v, s.action, len(firsts))
	finals := make(chan client.Result)
	go func() {
		var workers errgroup.Group
		workers.SetLimit(atOnce)
		for _, r := range firsts {
			workers.Go(func() error {
				if r.Outcome == client.OK {
					r = carryOn(r)
				}
				finals <- r
				return nil
			})
		}
	}()
	var summary client.Summary
	for range firsts {
		r := <-finals
		out.result(r)
		summary.Add(r)
	}
	bar.end()
	slices.SortFunc(summary.NotOK, func(a, b client.Result) int { return strings.Compare(a.Sender, b.Sender) })
	summary.Elapsed = time.Since(s.began)
	if err := out.finish(summary); err != nil {
		return err
	}
	return exit(summary.ExitCode())
}
