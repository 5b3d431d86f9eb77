package client

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"example.org/muster/internal/base/retry"
	"example.org/muster/internal/config"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

const (
	// runRenewEvery is how often a recorder writes, unless it is asked to sooner.
	runRenewEvery = protocol.RunLease / 5
	// runOpenTimeout limits the wait for the store in a new run, which can go on without a record.
	runOpenTimeout = 3 * time.Second
	// runSyncTimeout limits the wait for a write. It allows for a failover of broker and store.
	runSyncTimeout = 20 * time.Second
	// maxRunEntry is the size past which events go into the next entry.
	maxRunEntry = 4 << 20
)

// A RunHeldError reports that another process is running a run.
type RunHeldError struct{ message string }

func (e *RunHeldError) Error() string { return e.message }

// RunSession is [Client.Session] for the calls of a playbook's run. Nodes write the run's id in
// their audit lines.
func (c *Client) RunSession(id string, actions ...string) *Session {
	s := c.Session(append(slices.Clip(actions), protocol.RunGrant(id))...)
	s.run = id
	return s
}

// A RunRecorder writes the record of one attempt at a run in the background, and holds the run
// against other attempts. It is safe for concurrent use. A nil recorder records nothing.
type RunRecorder struct {
	broker      transport.Broker
	signer      transport.RunSigner
	id, attempt string
	wake        chan struct{}
	stop        context.CancelFunc
	stopped     chan struct{} // It is closed when the writer has ended.
	onStop      func(why string)
	closing     closingJobs

	// Only the writer uses these fields.
	number int
	last   protocol.Digest

	mu      sync.Mutex
	pending []RunEvent
	tally   runTally
	// added and stored count events, and needed is how many of them Sync waits for.
	added, stored, needed int
	// neededFirst is how many of them must be stored before the next job's record is.
	neededFirst int
	progress    chan struct{} // It is closed and replaced after each write.
	err         error         // The error of the last write.
}

// BeginRun opens the record of the run that the session is for. onStop is called once, from
// another goroutine, if the run is cancelled or another process takes it.
func (s *Session) BeginRun(ctx context.Context, start RunStart, onStop func(why string)) (*RunRecorder, error) {
	return s.record(ctx, &Run{}, start, onStop)
}

// ResumeRun is like BeginRun, but continues a record. If the run is alive, or its record has grown
// since it was read, the error is a *RunHeldError.
func (s *Session) ResumeRun(
	ctx context.Context, run *Run, start RunStart, onStop func(why string),
) (*RunRecorder, error) {
	return s.record(ctx, run, start, onStop)
}

func (s *Session) record(ctx context.Context, run *Run, start RunStart, onStop func(string)) (*RunRecorder, error) {
	start.Reason = s.client.Reason()
	if err := protocol.CheckReason(start.Reason); err != nil {
		return nil, err
	}
	c := s.client
	broker, err := c.runBroker()
	if err != nil {
		return nil, err
	}
	signer, ok := s.transport.(transport.RunSigner)
	if !ok || s.run == "" {
		return nil, errors.New("this session is not that of a run")
	}
	r := &RunRecorder{
		broker: broker, signer: signer, id: s.run, attempt: protocol.NewID(), number: run.entries, last: run.last,
		tally: run.tally(), wake: make(chan struct{}, 1), stopped: make(chan struct{}), progress: make(chan struct{}),
	}
	var once sync.Once
	r.onStop = func(why string) { once.Do(func() { onStop(why) }) }
	start.Attempt = r.attempt
	// Signing may wait for a passphrase or a touch, so it comes before the time limit.
	w, err := r.prepare(ctx, &start, nil)
	if err != nil {
		return nil, err
	}
	holder := fmt.Sprintf("%s on %s (pid %d)", c.Caller(), config.Identity.Get(c.cfg), os.Getpid())
	w.Begin = &protocol.RunOpen{Playbook: fmt.Sprintf("%.64s", start.Playbook), Caller: c.Caller(), Holder: holder}
	if run.entries == 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, runOpenTimeout)
		defer cancel()
	}
	if err := r.write(ctx, w); err != nil {
		return nil, err
	}
	writing, stop := context.WithCancel(context.Background())
	r.stop = stop
	go r.writeLoop(writing)
	return r, nil
}

// AwaitRun reads a run once no process is running it. If the last one may have died, that takes
// until its lease has lapsed, and waiting is called first. If it proves to be alive, the error is
// a *RunHeldError. It refuses an auditor another caller's run, which that cannot resume.
func (c *Client) AwaitRun(ctx context.Context, id string, waiting func(holder string)) (*Run, error) {
	broker, err := c.runBroker()
	if err != nil {
		return nil, err
	}
	first, err := broker.RunSummary(ctx, id)
	if err == nil {
		err = c.refuseAuditor(ctx, "run "+first.ID, first.Owner)
	}
	if err == nil && first.Run.State == protocol.RunRunning {
		waiting(first.Run.Holder)
	}
	for now := first; err == nil && now.Run.State == protocol.RunRunning; now, err = broker.RunSummary(ctx, id) {
		// A process that has just died can have one last write on its way.
		if now.Run.Heard.Time().Sub(first.Run.Heard.Time()) > runRenewEvery*3/2 {
			const format = "run %s is still running, held by %s; mco jobs cancel %[1]s stops it"
			return nil, &RunHeldError{fmt.Sprintf(format, now.ID, now.Run.Holder)}
		}
		if !retry.Sleep(ctx, runRenewEvery/5) {
			return nil, ctx.Err()
		}
	}
	if err != nil {
		return nil, err
	}
	return c.Run(ctx, id)
}

// Mark makes a request a part of the run. Unless it cleans up, it sends nothing once the run is
// cancelled. It sends nothing at all once another process has taken the run. Its call returns while
// the job's record is still being closed; see [RunRecorder.AwaitJobs].
func (r *RunRecorder) Mark(req *Request, place RunPlace, cleanup bool) {
	if r != nil {
		req.run = protocol.RunCall{RunPlace: place, Attempt: r.attempt, Cleanup: cleanup}
		req.recorder = r
	}
}

// AwaitJobs waits until the records of the marked calls that have returned hold all their outcomes,
// or the client has warned that one does not.
func (r *RunRecorder) AwaitJobs() {
	if r != nil {
		r.closing.wait()
	}
}

// Add queues an event, which is stored within about a second.
func (r *RunRecorder) Add(e RunEvent) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	e.Nodes = slices.Clone(e.Nodes)
	r.pending = append(r.pending, e)
	r.added++
	r.tally.add(e)
}

// Commit is like Add, but starts the write at once, and makes [RunRecorder.Sync] wait for it.
func (r *RunRecorder) Commit(e RunEvent) {
	if r == nil {
		return
	}
	r.Add(e)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.needed = r.added
	if e.Kind != protocol.RunSelected && e.Kind != protocol.RunConfirmed {
		r.neededFirst = r.added
	}
	r.wakeWriter()
}

// MayOpenJob reports whether the next job's record may be stored before [RunRecorder.Sync] has
// returned. That holds if Sync waits only for selections and confirmations, without which a resumed
// run can still place the job.
func (r *RunRecorder) MayOpenJob() bool {
	if r == nil {
		return true
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.stored >= r.neededFirst
}

func (r *RunRecorder) wakeWriter() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// Sync waits until the committed events are stored. If another process has taken the run, the
// error is a *RunHeldError.
func (r *RunRecorder) Sync(ctx context.Context) error {
	if r == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, runSyncTimeout)
	defer cancel()
	for {
		r.mu.Lock()
		done, progress, err := r.stored >= r.needed, r.progress, r.err
		r.mu.Unlock()
		switch {
		case isHeld(err):
			return err
		case done:
			return nil
		case ctx.Err() != nil:
			return fmt.Errorf("the run's record cannot be updated: %w", errors.Join(err, ctx.Err()))
		}
		select {
		case <-progress:
		case <-ctx.Done():
		}
	}
}

// CheckCancelled asks the broker at once whether the run is cancelled or taken, and if so calls
// onStop before it returns.
func (r *RunRecorder) CheckCancelled() {
	ctx, cancel := context.WithTimeout(context.Background(), runRenewEvery)
	defer cancel()
	w := &protocol.RunWrite{ID: r.id, Attempt: r.attempt}
	r.mu.Lock()
	w.Status.Outcomes = r.tally.counts()
	r.mu.Unlock()
	if err := r.write(ctx, w); isHeld(err) {
		r.onStop(err.Error())
	}
}

// End stores what is pending, and gives the run up. stopped says why the attempt ended short, or
// is empty.
func (r *RunRecorder) End(ctx context.Context, stopped string) error {
	if r == nil {
		return nil
	}
	r.AwaitJobs()
	r.Commit(RunEvent{Kind: protocol.RunEnded, Message: stopped})
	err := r.Sync(ctx)
	r.stop()
	<-r.stopped
	return err
}

func isHeld(err error) bool {
	_, held := errors.AsType[*RunHeldError](err)
	return held
}

// writeLoop stores events and renews the lease, until the attempt has ended or lost the run. A
// write that fails is repeated with the same bytes, because the broker may have stored it.
func (r *RunRecorder) writeLoop(ctx context.Context) {
	defer close(r.stopped)
	ticker := time.NewTicker(runRenewEvery)
	defer ticker.Stop()
	var w *protocol.RunWrite
	var count int
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.wake:
		case <-ticker.C:
		}
		var err error
		if w == nil {
			var events []RunEvent
			events, count = r.nextEvents()
			w, err = r.prepare(ctx, nil, events)
		}
		if err == nil {
			err = r.write(ctx, w)
		}
		if isHeld(err) {
			r.onStop(err.Error())
		}
		r.report(count, err)
		if isHeld(err) || err == nil && w.Status.Ended {
			return
		}
		if err == nil {
			w = nil
		}
	}
}

// report tells Sync how the write of the first count pending events ended.
func (r *RunRecorder) report(count int, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.err = err
	if err == nil {
		r.pending, r.stored = slices.Clone(r.pending[count:]), r.stored+count
		if r.stored < r.needed {
			r.wakeWriter()
		}
	}
	close(r.progress)
	r.progress = make(chan struct{})
}

// nextEvents returns the events of the next entry, and how many pending ones they stand for.
// Consecutive results that differ only in their nodes become one event.
func (r *RunRecorder) nextEvents() (events []RunEvent, count int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	size := 0
	for ; count < len(r.pending) && size < maxRunEntry; count++ {
		e := r.pending[count]
		size += len(e.Reply) + len(e.Message) + 256*(1+len(e.Nodes))
		if n := len(events) - 1; n >= 0 && isSameResult(&events[n], &e) {
			events[n].Nodes = append(events[n].Nodes, e.Nodes...)
		} else {
			e.Nodes = slices.Clone(e.Nodes)
			events = append(events, e)
		}
	}
	return events, count
}

func isSameResult(a, b *RunEvent) bool {
	return a.Kind == protocol.RunResult && b.Kind == protocol.RunResult && a.RunPlace == b.RunPlace &&
		a.Outcome == b.Outcome && a.Excused == b.Excused && a.Message == b.Message && slices.Equal(a.Reply, b.Reply)
}

// prepare returns the next write. With no start and no events, it only renews the lease.
func (r *RunRecorder) prepare(ctx context.Context, start *RunStart, events []RunEvent) (*protocol.RunWrite, error) {
	w := &protocol.RunWrite{ID: r.id, Attempt: r.attempt, Number: r.number}
	r.mu.Lock()
	w.Status.Outcomes = r.tally.counts()
	r.mu.Unlock()
	if start == nil && len(events) == 0 {
		return w, nil
	}
	if n := len(events); n > 0 && events[n-1].Kind == protocol.RunEnded {
		w.Status.Ended, w.Status.Stopped = true, events[n-1].Message != ""
	}
	entry := protocol.RunEntry{Run: r.id, Previous: r.last, At: protocol.At(time.Now()), Start: start, Events: events}
	var err error
	if w.Entry, err = r.signer.SignRunEntry(ctx, entry); err != nil {
		return nil, err
	}
	return w, nil
}

func (r *RunRecorder) write(ctx context.Context, w *protocol.RunWrite) error {
	state, err := r.broker.WriteRun(ctx, *w)
	if protocol.IsRefusal(err, protocol.CodeTaken) {
		return &RunHeldError{err.Error()}
	}
	if err != nil {
		return err
	}
	if len(w.Entry) > 0 {
		r.number, r.last = r.number+1, protocol.Sum(w.Entry)
	}
	if state.CancelledBy != "" && !w.Status.Ended {
		r.onStop("the run was cancelled by " + state.CancelledBy)
	}
	return nil
}
