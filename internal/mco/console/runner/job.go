package runner

import (
	"cmp"
	"context"
	"crypto/sha256"
	"slices"
	"strings"
	"sync"
	"time"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/base/vercmp"
)

// A Phase says where a job's results are coming from.
type Phase int

// The phases.
const (
	// Sending means that this process is running the call.
	Sending Phase = iota
	// Following means that the results are read from the job's record.
	Following
	// Ended means that no more results will come.
	Ended
)

// Pending is the state of a target whose batch has not been sent.
const Pending client.Outcome = "pending"

// Status is the part of a job's state that does not grow with its targets.
type Status struct {
	client.JobSummary
	client.CallDetails
	Phase Phase
	// MaskedInputs is set for a call of this process, until its record has been read.
	MaskedInputs map[string]string
	// IsOwn is true if this process made the call, and IsRecorded if the broker keeps its record.
	IsOwn, IsRecorded, DryRun bool
	// IsLoading is true until the record has been read once.
	IsLoading bool
	// Batch is the number of the latest of the Batches that was sent. Only the sender knows them.
	Batch, Batches int
	// StopRequested is true once a person has asked that nothing more be sent.
	StopRequested bool
	// Stopped says why the rollout ended early.
	Stopped string
	// Problem says why the state may be incomplete.
	Problem string
	// Warnings is nil unless this process made the call.
	Warnings *Warnings
	// Elapsed is known once a call of this process has ended.
	Elapsed time.Duration
	// LiveLines counts the lines of live output.
	LiveLines int
	// Kill is the state of the latest kill, or nil.
	Kill *KillReport
}

// A Job is the state of one call. It is safe for concurrent use.
type Job struct {
	runner            *Runner
	id                string
	names             []string // The targets, sorted by compareNames.
	isOwn, isRecorded bool
	isPaced           bool      // The targets of a batch are not all sent at once.
	used              time.Time // The runner's lock guards it.

	ctx         context.Context
	cancel      context.CancelFunc
	stop        chan struct{}
	requestStop func()
	loaded      chan struct{}
	texts       *spool

	mu      sync.Mutex
	status  Status
	plan    *client.Plan // It is nil unless the phase is Sending.
	format  Format
	targets []target
	groups  []*group
	byHash  map[[sha256.Size]byte]*group
	live    liveOutput
	// rereadAt is the earliest time for reading the record of an ended job again.
	rereadAt time.Time
}

type target struct {
	state   client.Outcome
	group   *group // It is nil until the target has a result.
	waiting string
}

// A group is a result that one or more targets gave. It does not change.
type group struct {
	number  int
	outcome client.Outcome
	message string
	text    []chunk
}

func (r *Runner) newJob(record *client.Job, action agents.Action, state client.Outcome) *Job {
	j := &Job{
		runner: r, id: record.ID, names: slices.SortedFunc(slices.Values(record.Nodes), compareNames),
		stop: make(chan struct{}), loaded: make(chan struct{}), texts: &spool{},
		format: r.opts.Format(record, action), byHash: map[[sha256.Size]byte]*group{},
		targets: make([]target, len(record.Nodes)),
		status:  Status{JobSummary: record.JobSummary, CallDetails: record.CallDetails},
	}
	j.ctx, j.cancel = context.WithCancel(r.ctx)
	j.requestStop = sync.OnceFunc(func() { close(j.stop) })
	for i := range j.targets {
		j.targets[i].state = state
	}
	return j
}

// ID returns the job's whole id.
func (j *Job) ID() string { return j.id }

// Phase returns the job's phase.
func (j *Job) Phase() Phase {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.status.Phase
}

func (j *Job) close() {
	j.cancel()
	j.texts.close()
}

// update changes the state under the lock, and announces that.
func (j *Job) update(change func()) {
	j.mu.Lock()
	change()
	hasEnded := j.status.Phase == Ended
	j.mu.Unlock()
	j.runner.opts.Changed(j.id)
	if hasEnded {
		j.runner.opts.Ended(j.id)
	}
}

// updateTarget is update for a change to one target.
func (j *Job) updateTarget(name string, change func(index int)) {
	if i, found := slices.BinarySearchFunc(j.names, name, compareNames); found {
		j.update(func() { change(i) })
	}
}

// addResult takes a target's result. A record that is read again repeats results, and only a queued
// or silent target can get another.
func (j *Job) addResult(r client.Result) {
	j.updateTarget(r.Sender, func(i int) {
		t := &j.targets[i]
		mayChange := t.group == nil || t.state == client.Queued || t.state == client.Silent
		if !mayChange || t.group != nil && t.state == r.Outcome {
			return
		}
		j.endOutput(i, r.OutputCut)
		*t = target{state: r.Outcome, group: j.groupOf(r)}
	})
}

func (j *Job) groupOf(r client.Result) *group {
	const longestMessage = 300
	text, message := j.format.Describe(r), ""
	if r.Outcome != client.OK {
		message, _, _ = strings.Cut(strings.TrimSpace(r.Message), "\n")
		message = printable.Line(message)
	}
	if len(message) > longestMessage {
		text = message + "\n" + text
		message = strings.ToValidUTF8(message[:longestMessage], "") + "…"
	}
	if r.DataDropped {
		text = "The job's record has this outcome, but the broker has dropped the output.\n" + text
	}
	hash := sha256.Sum256([]byte(string(r.Outcome) + "\n" + message + "\n" + text))
	g := j.byHash[hash]
	if g == nil {
		g = &group{number: len(j.groups) + 1, outcome: r.Outcome, message: strings.Clone(message)}
		g.text = j.store(nil, chunk{}, []byte(text))
		j.groups, j.byHash[hash] = append(j.groups, g), g
	}
	return g
}

// compareNames puts node2 before node10, as the table of nodes does.
func compareNames(a, b string) int { return cmp.Or(vercmp.Order(a, b), strings.Compare(a, b)) }
