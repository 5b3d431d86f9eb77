// Package runner runs the console's calls in the background, and follows the jobs of others.
//
// [Runner.Start] sends a call and returns its job's id. The call belongs to the process and not to
// an HTTP request, so closing a tab stops nothing. [Runner.Open] returns the state of any job, from
// which pages are made. Results are grouped as they come, and long texts go to a temporary file, so
// memory does not grow with the nodes' output.
package runner

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"example.org/muster/agents"
	"example.org/muster/client"
)

// A Format describes the results of one job as the commands do. Its functions are called one at a time.
type Format struct {
	// Describe returns the escaped text of a result's outputs. It is called once for each result.
	Describe func(client.Result) string
	// Aggregates returns the action's aggregates over the results that were described. It may run
	// at the same time as Describe. Once the job has ended, it may wait for another program.
	Aggregates func(hasEnded bool) string
}

// Options configure a [Runner]. Only Client and Format are required.
type Options struct {
	Client *client.Client
	// Format returns the format of a job's results. The action is zero if its schema is not known.
	Format func(*client.Job, agents.Action) Format
	// Changed is called whenever a job's state changes, and Ended as well once it has ended. They must be quick.
	Changed, Ended func(id string)
	// Stop, once closed, acts as the first Ctrl-C: nothing more is sent, and what has started finishes.
	Stop <-chan struct{}
}

// A Runner holds the jobs that are running or being looked at. It is safe for concurrent use.
type Runner struct {
	ctx  context.Context
	opts Options

	mu       sync.Mutex
	jobs     map[string]*Job
	stopping bool
	calls    sync.WaitGroup
}

// New returns a runner. The end of ctx acts as the second Ctrl-C: calls are no longer waited for.
func New(ctx context.Context, opts Options) *Runner {
	if opts.Changed == nil {
		opts.Changed = func(string) {}
	}
	if opts.Ended == nil {
		opts.Ended = func(string) {}
	}
	r := &Runner{ctx: ctx, opts: opts, jobs: map[string]*Job{}}
	go r.evictPeriodically()
	return r
}

// A Call is what [Runner.Start] runs.
type Call struct {
	Request client.Request
	// Plan, if set, was prepared from Request. Otherwise, and under Locks, Start prepares it.
	Plan *client.Plan
	// Locks names the locks to hold while the call runs.
	Locks []string
	// Check, if set, can refuse the plan, as when its targets are not those that were confirmed.
	Check func(*client.Plan) error
	// Warnings, if set, is where the client of Plan sends its warnings. The job's page shows them.
	Warnings *Warnings
}

// ErrStopping is the error of a call that comes while the console is ending.
var ErrStopping = errors.New("mco ui is ending, so it starts nothing more")

// Start sends a call in the background, and returns its job's id once it is under way. An error
// means that nothing was sent.
func (r *Runner) Start(call Call) (id string, err error) {
	if !r.enter() {
		return "", ErrStopping
	}
	warnings := cmp.Or(call.Warnings, new(Warnings))
	held, err := r.lock(call.Locks, warnings)
	if err != nil {
		r.calls.Done()
		return "", err
	}
	end := func() {
		held.release()
		r.calls.Done()
	}
	plan := call.Plan
	if plan == nil || len(call.Locks) > 0 {
		plan, err = held.client.Prepare(r.ctx, call.Request)
	}
	if err == nil && call.Check != nil {
		err = call.Check(plan)
	}
	if err != nil {
		end()
		return "", err
	}
	j := r.newOwnJob(call.Request, plan)
	j.status.Warnings = warnings
	sent := make(chan error, 1)
	go j.run(held, sent, end)
	if err := <-sent; err != nil {
		j.close()
		return "", err
	}
	r.keep(j)
	return plan.ID, nil
}

// enter counts a call that is about to start, unless the runner is stopping.
func (r *Runner) enter() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	select {
	case <-r.opts.Stop:
		return false
	default:
	}
	if r.stopping {
		return false
	}
	r.calls.Add(1)
	return true
}

// Close acts as Ctrl-C on every call, and waits until what has started is finished or the runner's
// context ends. It then removes the temporary files.
func (r *Runner) Close() {
	r.mu.Lock()
	r.stopping = true
	for _, j := range r.jobs {
		j.requestStop()
	}
	r.mu.Unlock()
	r.calls.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	for id, j := range r.jobs {
		j.close()
		delete(r.jobs, id)
	}
}

// heldLocks is a fork of the client for one call, with the locks that it holds.
type heldLocks struct {
	client *client.Client
	locks  []*client.Lock
}

func (r *Runner) lock(names []string, warnings *Warnings) (*heldLocks, error) {
	held := &heldLocks{client: r.opts.Client.Fork(warnings.Add)}
	for _, name := range names {
		lock, err := held.client.Lock(r.ctx, name)
		if err != nil {
			held.release()
			return nil, err
		}
		held.locks = append(held.locks, lock)
	}
	return held, nil
}

func (h *heldLocks) release() {
	for _, lock := range h.locks {
		lock.Release()
	}
}

// Open returns the job whose id starts with id. One that is not in memory is read from its record,
// and followed until it ends. The error is that of [client.Client.Job].
func (r *Runner) Open(ctx context.Context, id string) (*Job, error) {
	if j := r.find(id); j != nil {
		j.rereadIfSilent()
		return j, nil
	}
	record, err := r.opts.Client.Job(ctx, id)
	if err != nil {
		return nil, err
	}
	if j := r.find(record.ID); j != nil {
		j.rereadIfSilent()
		return j, nil
	}
	j := r.newRecordedJob(ctx, record)
	if kept := r.keep(j); kept != j {
		j.close()
		return kept, nil
	}
	go j.follow(record)
	// Most records are read at once. The page of a large one fills in as it is read.
	select {
	case <-j.loaded:
	case <-ctx.Done():
	case <-time.After(300 * time.Millisecond):
	}
	return j, nil
}

func (r *Runner) find(id string) *Job {
	r.mu.Lock()
	defer r.mu.Unlock()
	j := r.jobs[id]
	if j != nil {
		j.used = time.Now()
	}
	return j
}

// keep adds a job, and returns it. If a job with its id is being followed already, a job of this
// process replaces that one, and any other gives way to it.
func (r *Runner) keep(j *Job) *Job {
	r.mu.Lock()
	defer r.mu.Unlock()
	if other := r.jobs[j.id]; other != nil {
		if !j.isOwn {
			return other
		}
		other.close()
	}
	if r.stopping {
		j.requestStop()
	}
	j.used, r.jobs[j.id] = time.Now(), j
	r.evict(time.Now())
	return j
}
