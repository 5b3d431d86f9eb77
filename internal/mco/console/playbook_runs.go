package console

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"example.org/muster/client"
	"example.org/muster/internal/mco/console/runner"
	"example.org/muster/internal/mco/playbook"
)

// mostEndedRuns is how many runs stay in memory after their end. A real one still has its record.
const mostEndedRuns = 20

// playbookRuns runs playbooks in the background, so that closing a tab stops nothing.
type playbookRuns struct {
	// connection returns the client, and a context that ends at the second Ctrl-C.
	connection func() (context.Context, *client.Client, error)
	// stop is closed at the first Ctrl-C.
	stop <-chan struct{}
	// collective is the one that a run names in its record, because another machine's may differ.
	collective string
	changed    func(id string)

	mu      sync.Mutex
	all     []*ownRun // Oldest first.
	closing bool
	running sync.WaitGroup
	// proposing is held while the run of a proposal starts, so that a second click sees the first.
	proposing sync.Mutex
}

// A runOrder is what [playbookRuns.start] runs.
type runOrder struct {
	name    string // The playbook's name in the folder.
	book    *playbook.Playbook
	options playbook.Options
	reason  string
	// form is the address of the form from which a rehearsal was started.
	form string
}

// start begins a run, and returns its id once that is known. An error means that no step has run.
func (runs *playbookRuns) start(order runOrder) (id string, err error) {
	run := newOwnRun(order, runs.changed)
	if err := runs.add(run); err != nil {
		return "", err
	}
	id = run.identity()
	opened := make(chan error, 2)
	go func() {
		defer runs.running.Done()
		summary, err := runs.perform(run, order, func() { opened <- nil })
		run.end(summary, err)
		opened <- err
	}()
	if id != "" {
		return id, nil // A resumed run can wait long for earlier actions, and its page shows any error.
	}
	if err := <-opened; err != nil {
		return "", err
	}
	return run.identity(), nil
}

func (runs *playbookRuns) add(run *ownRun) error {
	runs.mu.Lock()
	defer runs.mu.Unlock()
	select {
	case <-runs.stop:
		return runner.ErrStopping
	default:
	}
	if runs.closing {
		return runner.ErrStopping
	}
	if other := runs.findLocked(run.identity()); other != nil && other.isRunning() {
		return fmt.Errorf("run %s is still running", run.identity())
	}
	excess := len(runs.all) - mostEndedRuns
	runs.all = slices.DeleteFunc(runs.all, func(old *ownRun) bool {
		excess--
		return excess >= 0 && !old.isRunning()
	})
	runs.all = append(runs.all, run)
	runs.running.Add(1)
	return nil
}

// perform runs a playbook to its end, on a client of its own for the sake of its lock and reason.
func (runs *playbookRuns) perform(run *ownRun, order runOrder, opened func()) (playbook.Summary, error) {
	ctx, fleet, err := runs.connection()
	if err != nil {
		return playbook.Summary{}, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stopOn := func(signal <-chan struct{}, why string) {
		select {
		case <-signal:
			run.requestStop(why)
		case <-ctx.Done():
		}
	}
	go stopOn(runs.stop, "mco ui is ending")
	fleet = fleet.Fork(run.warn)
	fleet.SetReason(order.reason)
	release := func() {}
	defer func() { release() }()
	takeLock := func(ctx context.Context, name string) error {
		lock, err := fleet.Lock(ctx, name)
		if err == nil {
			release = lock.Release
			go stopOn(lock.Lost(), "the lock "+name+" was lost")
		}
		return err
	}

	o := order.options
	o.Fleet.Collective = cmp.Or(o.Fleet.Collective, runs.collective)
	o.Stop, o.Observer, o.Record.Warn, o.Record.Stop = run.stop, run, run.warn, run.requestStop
	o.Record.Opened = func(id string, err error) {
		run.open(id, err)
		opened()
	}
	switch {
	case o.Resume != nil:
		o.Resume.TakeLock, o.Resume.Waiting = takeLock, run.warn
	case o.Record.Lock != "" && !o.Noop && !o.DryRun:
		if err := takeLock(ctx, o.Record.Lock); err != nil {
			return playbook.Summary{}, err
		}
	}
	return order.book.Run(ctx, fleet, o)
}

// find returns this console's latest attempt at the run with an id, or nil.
func (runs *playbookRuns) find(id string) *ownRun {
	runs.mu.Lock()
	defer runs.mu.Unlock()
	return runs.findLocked(id)
}

func (runs *playbookRuns) findLocked(id string) *ownRun {
	for _, run := range slices.Backward(runs.all) {
		if id != "" && run.identity() == id {
			return run
		}
	}
	return nil
}

// close acts as Ctrl-C on every run, and waits until their always steps have finished.
func (runs *playbookRuns) close() {
	runs.mu.Lock()
	runs.closing = true
	for _, run := range runs.all {
		run.requestStop("mco ui is ending")
	}
	runs.mu.Unlock()
	runs.running.Wait()
}

// startProposed runs an approved proposal of a playbook in the folder, and returns the run's id. If the
// proposal has been run, it starts nothing and returns the id of that run, which can be resumed.
func (runs *playbookRuns) startProposed(ctx context.Context, folder playbookFolder, id string) (string, error) {
	runs.proposing.Lock()
	defer runs.proposing.Unlock()
	_, fleet, err := runs.connection()
	if err != nil {
		return "", err
	}
	p, err := fleet.Proposal(ctx, id)
	if err != nil {
		return "", err
	}
	if p.Playbook == nil {
		return "", fmt.Errorf("proposal %s is not of a playbook", p.ID)
	}
	// A second run would repeat the steps that need no approval, and then be denied the others.
	for _, earlier := range slices.Backward(p.Jobs) {
		_, err := fleet.Run(ctx, earlier)
		if err == nil {
			return earlier, nil
		}
		if !client.IsNotFound(err) {
			return "", err
		}
	}
	if err := p.CheckRun(); err != nil {
		return "", err
	}
	name, err := folder.find(p.Playbook.Path)
	if err != nil {
		return "", err
	}
	book, err := folder.load(name)
	if err != nil {
		return "", err
	}
	return runs.start(runOrder{name: name, book: book, options: playbook.ProposedOptions(p), reason: p.Reason})
}
