package playbook

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/internal/wire/protocol"
)

// maxRecordedReply is the size of the largest reply that a run's record holds. A resumed run reads
// a larger one from its job.
const maxRecordedReply = 64 << 10

// A Recording connects a run's record on the broker to the command. The zero value keeps no record.
type Recording struct {
	// Lock names the lock that the run holds, so that a resumed run takes it too.
	Lock string
	// Opened is called before the first step. If err is not nil, the run has no record.
	Opened func(id string, err error)
	// Stop is called, from any goroutine, if the run is cancelled or another process takes it. It
	// must close [Options.Stop] before it returns.
	Stop func(why string)
	// Warn reports a problem that does not stop the run.
	Warn func(string)
}

// A recording is a run's part in its record.
type recording struct {
	recorder *client.RunRecorder // It is nil if there is no record.
	past     *history
	// early holds the events from before the record was opened.
	early []client.RunEvent
	// itemKey identifies the item of the for_each that is running.
	itemKey string
	// lastSkipped is where a target was last skipped.
	lastSkipped client.RunPlace
	// shipped holds the file steps whose content this attempt has recorded.
	shipped map[*step]bool
	// worked is set once this attempt has a result, which makes a later sleep necessary again.
	worked bool
}

// start describes an attempt at the playbook.
func (r *run) start(b *Playbook) (start client.RunStart, err error) {
	base := filepath.Base(b.file)
	start = client.RunStart{
		Playbook: cmp.Or(b.Name, strings.TrimSuffix(base, filepath.Ext(base))), Path: filepath.ToSlash(b.file),
		Files: b.fileDigests(), Inputs: maps.Clone(r.Inputs),
		Lock: r.Record.Lock,
	}
	for _, name := range r.sensitive {
		if _, given := start.Inputs[name]; given {
			delete(start.Inputs, name)
			start.Sensitive = append(start.Sensitive, name)
		}
	}
	if start.AbsolutePath, err = filepath.Abs(b.file); err != nil {
		return start, err
	}
	start.Flags, err = json.Marshal(flagsOf(r.Options))
	return start, err
}

// openRecord begins the record of a new run, which goes on without one if that fails.
func (r *run) openRecord(ctx context.Context, b *Playbook) {
	if r.Record.Opened == nil || r.rehearses() {
		return
	}
	var err error
	if r.Resume == nil {
		var start client.RunStart
		start, err = r.start(b)
		if err == nil {
			r.recorder, err = r.session.BeginRun(ctx, start, r.Record.Stop)
		}
	}
	for _, e := range r.early {
		r.recorder.Commit(e)
	}
	r.early = nil
	r.Record.Opened(r.id, err)
}

// closeRecord ends the attempt. stopped says why it ended short, or is empty.
func (r *run) closeRecord(ctx context.Context, stopped string) {
	if r.recorder == nil {
		return
	}
	r.recorder.AwaitJobs()
	if ctx.Err() != nil {
		// The operator wants to leave at once, and a resumed run can do without the last entry.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), leaveTimeout)
		defer cancel()
	}
	if err := r.recorder.End(ctx, shorten(stopped)); err != nil {
		r.Record.Warn("the run's record may be incomplete: " + err.Error())
	}
}

// commit records an event that must be stored before the run changes anything more.
func (r *run) commit(kind protocol.RunEventKind, place client.RunPlace, nodes []string) {
	e := client.RunEvent{Kind: kind, RunPlace: place, Nodes: nodes}
	if r.recorder == nil && r.summary.Targets == 0 && kind == protocol.RunSelected {
		r.early = append(r.early, e)
	}
	r.recorder.Commit(e)
}

// syncRecord waits for the records of earlier calls, and for the committed events. A clean-up goes
// ahead if they cannot be stored, but not if another process has taken the run.
func (sc *scope) syncRecord(ctx context.Context) error {
	sc.recorder.AwaitJobs()
	if sc.cleanup {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, leaveTimeout)
		defer cancel()
	}
	err := sc.recorder.Sync(ctx)
	if _, taken := errors.AsType[*client.RunHeldError](err); sc.cleanup && !taken {
		return nil
	}
	return err
}

// recordResult adds a target's result to the record. The run does not wait for that, because a
// resumed run can read the result from the step's job.
func (sc *scope) recordResult(s *step, result client.Result) {
	sc.worked = true
	if sc.recorder == nil {
		return
	}
	e := resultEvent(s, sc.place(s), result)
	if e.Action == protocol.LocalAction {
		sc.recorder.Commit(e) // A local step has no job.
	} else {
		sc.recorder.Add(e)
	}
	// The broker tells a job of a cancellation before it tells the run, which must then act as
	// if interrupted, and not as if the step had failed.
	if result.Outcome == client.Skipped && !result.Unmatched && sc.lastSkipped != e.RunPlace {
		sc.lastSkipped = e.RunPlace
		sc.recorder.CheckCancelled()
	}
}

func resultEvent(s *step, place client.RunPlace, result client.Result) client.RunEvent {
	e := client.RunEvent{
		Kind: protocol.RunResult, RunPlace: place, Nodes: []string{result.Sender}, Name: s.name,
		Outcome: protocol.Outcome(result.Outcome), Excused: result.Unmatched || s.rescues,
	}
	switch {
	case s.local != nil:
		e.Action = protocol.LocalAction
	case s.action != "":
		e.Action = s.agent + "." + s.action
	}
	if result.Outcome != client.OK {
		e.Message = shorten(result.Message)
	}
	if s.lastReader == nil {
		return e
	}
	picked, err := pickJSON(result.Data, s.fieldsKept)
	if err == nil && (len(picked) <= maxRecordedReply || s.local != nil) {
		e.Reply = picked
	}
	return e
}

// beginBatch records that a batch starts a group's steps.
func (sc *scope) beginBatch() {
	sc.past.lastBatch++
	sc.batch.serial = sc.past.lastBatch
	sc.commit(protocol.RunBatchBegan, sc.place(sc.batch.group), sc.batch.Targets)
}

// endBatch records which nodes finished a group. After a second Ctrl-C the batch stays open, because
// its clean-up has not run.
func (sc *scope) endBatch(ctx context.Context, finished []string) {
	if ctx.Err() == nil {
		sc.commit(protocol.RunBatchEnded, sc.place(sc.batch.group), finished)
	}
}

// recordSound records which of a batch's nodes need no rescue, so that a later clean-up spares them.
func (sc *scope) recordSound(b block) {
	if sc.batch == nil || len(b.rescue) == 0 {
		return
	}
	sound := slices.DeleteFunc(slices.Clone(sc.cohort.nodes), func(node string) bool {
		return sc.cohort.hasLeft(node) && !sc.cohort.left[node].rescued
	})
	sc.commit(protocol.RunSound, sc.place(sc.batch.group), sound)
}

// beginLocal records that a step's program is about to start. It has no job, so if this process is
// killed, only this result says that the program may have run.
func (sc *scope) beginLocal(ctx context.Context, s *step) error {
	running := client.Result{Sender: localSender, Outcome: client.Silent, Message: "started, and has no result yet"}
	sc.recorder.Commit(resultEvent(s, sc.place(s), running))
	return sc.syncRecord(ctx)
}

// beginRescue records the nodes on which the playbook's own rescue may undo what is done.
func (sc *scope) beginRescue(steps []*step) {
	changesNodes := func(s *step) bool { return sc.onCohort(s) && !sc.settings[s].readOnly }
	if sc.batch == nil && slices.ContainsFunc(steps, changesNodes) {
		sc.commit(protocol.RunRescued, client.RunPlace{}, sc.cohort.nodes)
	}
}

// sensitiveInputs returns the step's inputs that some version of its action declares sensitive.
func (s *step) sensitiveInputs(schemas map[string][]agents.Schema) (names []string) {
	for _, schema := range schemas[s.agent] {
		action, err := schema.Action(s.action)
		for name := range s.inputs {
			if err == nil && action.Sensitive(name) {
				names = append(names, name)
			}
		}
	}
	return names
}

// sensitiveInputs returns the playbook's inputs that must not be stored, sorted: those that say so,
// and those that become part of an action's sensitive input.
func (b *Playbook) sensitiveInputs(settings map[*step]options) []string {
	names := map[string]bool{}
	for name, in := range b.inputs {
		if in.Sensitive {
			names[name] = true
		}
	}
	var items *value // The for_each of the step that is being looked at.
	var note func(reference)
	note = func(r reference) {
		switch {
		case r.argument != nil && r.argument.value != nil:
			r.argument.value.visit(note)
		case r.argument == nil && r.source == fromInput:
			names[r.name] = true
		case r.source == fromItem && items != nil:
			items.visit(note)
		}
	}
	for _, a := range b.arguments {
		if a.declared.Sensitive {
			a.value.visit(note)
		}
	}
	for _, s := range b.steps {
		items = s.forEach
		for _, input := range settings[s].sensitive {
			s.inputs[input].visit(note)
		}
	}
	return slices.Sorted(maps.Keys(names))
}
