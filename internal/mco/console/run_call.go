package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"example.org/muster/client"
	"example.org/muster/internal/base/mask"
	"example.org/muster/internal/mco/calltext"
	"example.org/muster/internal/mco/console/runner"
)

const (
	// mostBatchesShown is how many of a plan's batches are listed.
	mostBatchesShown = 8
	// A confirmation first asks up to mostAsked targets whether they would run the call, for askTime.
	mostAsked = 50
	askTime   = 2 * time.Second
	// wholeFleetWord is what the operator types to confirm a change of every node.
	wholeFleetWord = "all"
)

var errNeedsAll = errors.New(`there is no filter, and this action can change things; give a filter, or tick "Every node"`)

// A callPage is the form of an action, and where the call would go.
type callPage struct {
	*callForm
	runTargets
	fleet    *client.Client
	Warnings *runner.Warnings
	Command  *shellCommand
	// DefaultBatch is default_batch_size, or empty.
	DefaultBatch string
	// Plan is nil if Problem is set, or if the targets are not previewed.
	Plan    *client.Plan
	Problem error
}

// planCall reads the form of an action. If preview is set, it also finds the targets.
func (s *runScreen) planCall(r *request, preview bool) (*callPage, error) {
	c, err := s.fleet()
	if err != nil {
		return nil, err
	}
	actions, err := s.offered(r.Context(), c)
	if err != nil {
		return nil, err
	}
	id := r.FormValue("action")
	i := slices.IndexFunc(actions, func(a offeredAction) bool { return a.ID == id })
	if i < 0 {
		return nil, notFound(fmt.Sprintf("No node has the action %.80q.", id))
	}
	f := newFormReader(r.Form)
	page := &callPage{runTargets: s.readTargets(f), Warnings: new(runner.Warnings)}
	page.DefaultBatch = c.DefaultBatch().String()
	page.fleet = c.Fork(page.Warnings.Add)
	sel := client.Selection{Filter: page.Query.Spec, Nodes: page.Selected}
	sel.All = f.text("all") != "" && sel.Filter.IsZero() && sel.Nodes == nil
	page.callForm = readCallForm(f, actions[i], sel)
	page.checkPause(c)
	if len(f.Errors) == 0 {
		page.Command = page.command(s.opts.ConfigFile)
	}
	// The command reads these from the same configuration.
	page.request.Broadcast = s.opts.Fleet.Broadcast
	if sel.Nodes == nil {
		page.request.Nodes = s.opts.Fleet.Nodes
	}
	if preview {
		page.preview(r.Context())
	}
	return page, nil
}

// preview finds the targets and their batches, even while inputs are missing.
func (p *callPage) preview(ctx context.Context) {
	switch {
	case p.Errors["q"] != "" || p.Errors["selection"] != "":
		p.Problem = errors.New(cmp.Or(p.Errors["selection"], "The filter has a mistake in "+p.Errors["q"]))
	case p.Query.CallsFunctions: // Each keystroke would make the nodes run those functions.
	case p.lacksScope():
		p.Problem = errNeedsAll
	case p.isValid():
		p.Plan, p.Problem = p.fleet.Prepare(ctx, p.request)
	default:
		p.Plan, p.Problem = p.fleet.Preview(ctx, p.request)
	}
}

func (p *callPage) lacksScope() bool {
	req := p.request
	return !p.Action.ReadOnly && !req.All && req.Nodes == nil && req.Filter.IsZero()
}

// NeedsAll reports whether the form waits for a filter, or for "Every node".
func (p *callPage) NeedsAll() bool { return errors.Is(p.Problem, errNeedsAll) }

// Connected counts the targets to which the call is sent.
func (p *callPage) Connected() (n int) {
	for _, batch := range p.Plan.Batches {
		n += len(batch)
	}
	return n
}

// A shownBatch is a step of a rollout.
type shownBatch struct {
	Number   int
	IsCanary bool
	Nodes    []string
}

// Batches returns the plan's first batches.
func (p *callPage) Batches() (shown []shownBatch) {
	sent := 0
	for i, nodes := range p.Plan.Batches[:min(mostBatchesShown, len(p.Plan.Batches))] {
		shown = append(shown, shownBatch{i + 1, sent < p.request.Rollout.Canary, nodes})
		sent += len(nodes)
	}
	return shown
}

// MoreBatches counts the batches that Batches leaves out.
func (p *callPage) MoreBatches() int { return max(0, len(p.Plan.Batches)-mostBatchesShown) }

// Pace describes the rollout, with the defaults that apply to it.
func (p *callPage) Pace() (sentences []string) {
	say := func(format string, args ...any) { sentences = append(sentences, fmt.Sprintf(format, args...)) }
	r := p.Plan.Rollout()
	switch batches := len(p.Plan.Batches); {
	case batches > 1 && *r.BatchSleep > 0:
		say("It goes in %s batches, %s apart.", groupDigits(batches), *r.BatchSleep)
	case batches > 1:
		say("It goes in %s batches.", groupDigits(batches))
	case r.Concurrency == 0 && p.Connected() > 1:
		say("All are called at once.")
	}
	if r.Concurrency > 0 {
		say("At most %d run at a time.", r.Concurrency)
	}
	switch {
	case len(p.Plan.Batches) < 2 && r.Concurrency == 0, !r.MaxFailures.IsSet():
	case r.MaxFailures == client.Count(0):
		say("It stops at the first failure.")
	default:
		say("It stops once more than %s have failed.", r.MaxFailures)
	}
	if p.request.Queue > 0 {
		say("Down nodes run it if they return within %s.", p.Value("queue"))
	}
	if p.lock != "" {
		say("It holds the lock %s.", p.lock)
	}
	return sentences
}

// Inputs returns the call's inputs as NAME=VALUE, with sensitive values masked.
func (p *callPage) Inputs() []string {
	masked := p.Plan.MaskedInputs()
	for name := range p.typed {
		if p.Action.Sensitive(name) { // A node that is not a target may be the one that says so.
			masked[name] = mask.Marker
		}
	}
	return calltext.Assignments(masked, "=")
}

// prepare plans a form that has been sent.
func (p *callPage) prepare(ctx context.Context) (err error) {
	if err := p.refusal(); err != nil {
		return err
	}
	if p.lacksScope() {
		return errNeedsAll
	}
	p.Plan, err = p.fleet.Prepare(ctx, p.request)
	return err
}

// dryRunResults is what the targets say that they would do.
type dryRunResults struct {
	Groups []resultGroup
	// Asked counts the targets that were asked, and Refused those that would not run the call.
	Asked, Refused int
	Needs          client.Needs
}

// ask makes a dry run of the planned call on some of its targets.
func (p *callPage) ask(ctx context.Context, nodes []string) (dryRunResults, error) {
	req := p.request
	req.DryRun, req.Nodes, req.Queue = true, nodes, 0
	req.Rollout = client.Rollout{Batch: client.Percent(100), MaxFailures: client.Percent(100)}
	results := dryRunResults{Asked: len(nodes)}
	var groups resultGroups
	_, err := p.fleet.Call(ctx, req, client.Observer{Result: func(r client.Result) {
		switch r.Outcome {
		case client.OK:
			r.Message = "would run it"
		case client.Denied, client.Failed:
			results.Refused++
		}
		groups.add(r.Sender, r.Outcome, r.Message, "")
		results.Needs = mergeNeeds(results.Needs, r.Needs)
	}})
	results.Groups = groups.sorted()
	return results, err
}

// A callDialog shows a dry run, or asks for confirmation.
type callDialog struct {
	*callPage
	dryRunResults
	IsNoop bool
	// Word, unless empty, must be typed to confirm.
	Word string
	// RunKey and ProposeKey are the keys of confirmations. Unproposable says why there is no ProposeKey.
	RunKey, ProposeKey string
	Unproposable       error
}

func (s *runScreen) dryRun(r *request) (answer, error) {
	if r.FormValue("playbook") != "" {
		return s.rehearsePlaybook(r, false)
	}
	page, err := s.planCall(r, false)
	if err == nil {
		err = page.prepare(r.Context())
	}
	if err != nil {
		return answer{}, err
	}
	dialog := &callDialog{callPage: page}
	dialog.dryRunResults, err = page.ask(r.Context(), page.Plan.Targets)
	if err != nil {
		return answer{}, err
	}
	s.offerProposal(dialog)
	return answer{Dialog: view{Template: "run-dry-run", Data: dialog}}, nil
}

// review plans a call, and asks for confirmation. The plan that it shows is the one that is kept.
func (s *runScreen) review(r *request, noop bool) (answer, error) {
	switch isPlaybook := r.FormValue("playbook") != ""; {
	case isPlaybook && noop:
		return s.rehearsePlaybook(r, true)
	case isPlaybook:
		return s.reviewPlaybook(r)
	}
	page, err := s.planCall(r, false)
	if err == nil && noop {
		err = page.makeNoop()
	}
	if err == nil {
		err = page.prepare(r.Context())
	}
	if err != nil {
		return answer{}, err
	}
	dialog := &callDialog{callPage: page, IsNoop: noop}
	if connected := slices.Concat(page.Plan.Batches...); page.Plan.Changing && len(connected) > 0 {
		ctx, cancel := context.WithTimeout(r.Context(), askTime)
		defer cancel()
		// This is only advice, and MCollective's nodes have no dry run. Each node decides when it is called.
		dialog.dryRunResults, _ = page.ask(ctx, spread(connected, mostAsked))
	}
	if page.request.All && page.Plan.Changing && !noop {
		dialog.Word = wholeFleetWord
	}
	s.offerProposal(dialog)
	dialog.RunKey = s.confirmations.offer(dialog.Word, func(context.Context) (string, error) {
		started, err := s.startCall(page.confirmedCall())
		return started.Redirect, err
	})
	return answer{Dialog: view{Template: "run-confirm", Data: dialog}}, nil
}

// spread returns at most n of the nodes, from all parts of the list.
func spread(nodes []string, n int) (some []string) {
	n = min(n, len(nodes))
	for i := range n {
		some = append(some, nodes[i*len(nodes)/n])
	}
	return some
}

// confirmedCall returns the call that runs the page's plan. Under a lock the runner plans it again,
// and that plan is refused unless it has the same targets in the same steps.
func (p *callPage) confirmedCall() runner.Call {
	call := runner.Call{Request: p.request, Plan: p.Plan, Warnings: p.Warnings}
	if p.lock == "" {
		return call
	}
	call.Locks = []string{p.lock}
	call.Request.Nodes, call.Request.Rollout.Limit = p.Plan.Targets, client.Amount{}
	call.Check = func(again *client.Plan) error {
		if !slices.Equal(again.Targets, p.Plan.Targets) || !slices.EqualFunc(again.Batches, p.Plan.Batches, slices.Equal) {
			return errTargetsChanged
		}
		return nil
	}
	return call
}

var errTargetsChanged = errors.New("the targets have changed, so nothing was sent; review the run again")

// offerProposal lets a dialog propose its call, if a target has asked for approvals.
func (s *runScreen) offerProposal(dialog *callDialog) {
	if dialog.Needs.Approvals == 0 {
		return
	}
	plan, lock := dialog.Plan, dialog.lock
	switch {
	case dialog.request.Reason == "":
		dialog.Unproposable = errProposalNeedsReason
	case dialog.request.Queue > 0:
		dialog.Unproposable = errors.New("a proposal has no queue; clear that field, and choose it when the proposal is run")
	default:
		dialog.Unproposable = plan.CheckProposable()
	}
	if dialog.Unproposable != nil {
		return
	}
	dialog.ProposeKey = s.confirmations.offer("", func(ctx context.Context) (string, error) {
		p, err := plan.Propose(ctx, client.ProposeOptions{Lock: lock})
		if err != nil {
			return "", err
		}
		return "/approvals/" + p.ID, nil
	})
}

var errProposalNeedsReason = errors.New("to propose it, first give a reason, which the approvers will read")
