package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"example.org/muster/client"
	"example.org/muster/internal/mco/calltext"
	"example.org/muster/internal/mco/console/runner"
	"example.org/muster/internal/mco/playbook"
	"example.org/muster/internal/wire/protocol"
)

// mostStepJobs is how many of a step's jobs are linked, the latest ones.
const mostStepJobs = 12

func (s *runScreen) addPlaybookRun() {
	s.funcs["tallyOf"] = tallyOf
	s.action("/runs/{id}/stop", s.stopRun)
	s.action("/runs/{id}/resume", s.reviewResume)
	s.action("/run/proposal/{id}", func(r *request) (answer, error) {
		return s.runProposedPlaybook(r.Context(), r.PathValue("id"))
	})
}

// runProposedPlaybook runs an approved proposal of a playbook, and leads to the run's page.
func (s *Server) runProposedPlaybook(ctx context.Context, proposalID string) (answer, error) {
	id, err := s.run.runs.startProposed(ctx, s.run.folder, proposalID)
	return answer{Redirect: "/jobs/" + id}, err
}

// runInstead returns the page of a playbook's run, if the id is that of a run and not of a job.
func (s *Server) runInstead(r *request) (v view, isRun bool, err error) {
	id := r.PathValue("id")
	if s.run.runs.find(id) == nil {
		if _, err := s.openJob(r); !client.IsNotFound(err) {
			return view{}, false, nil
		}
	}
	page, err := s.run.readRun(r.Context(), id)
	switch {
	case client.IsNotFound(err), errors.Is(err, client.ErrNoRuns):
		return view{}, false, nil
	case err != nil:
		return view{}, true, err
	case page.IsPolled:
		s.run.pollRun(page.ID)
	}
	return view{Title: page.Title, Template: "playbook-run", Data: page}, true, nil
}

// A runPage is the page of a playbook's run. It joins the run's record, if there is one, with what this
// console knows of an attempt of its own.
type runPage struct {
	ID, Title, File, Caller string
	Reason, Lock            string
	Inputs                  []string
	Started                 time.Time
	Attempts                []client.RunAttempt // Those that resumed it.
	// State is "running", "finished", "stopped" or "abandoned".
	State client.RunState
	// Rehearsal is "Noop" or "Dry run" for a run that changes nothing, and Form leads back to its form.
	Rehearsal, Form string
	// Cause says why the run ended short, and Stopping why it is about to.
	Cause, Stopping, CancelledBy string
	IsComplete, CanResume        bool
	ResumeCommand                string
	// IsPolled is set if nothing tells this console of the run's progress.
	IsPolled bool
	// Sensitive names the inputs that a resumed run must be given again.
	Sensitive []string
	Steps     []stepProgress
	Account   []accountLine
	Needs     client.Needs
	Warnings  []string
	Err       error
}

// An accountLine is the nodes that were left in the same state.
type accountLine struct {
	Failed         bool
	State, Message string
	Nodes          []string
}

// IsRunning reports whether some process is running the playbook.
func (p *runPage) IsRunning() bool { return p.State == protocol.RunRunning }

// pollRun makes the pages of a run load again in a second. It does nothing if that is already due.
func (s *runScreen) pollRun(id string) {
	if _, due := s.polled.LoadOrStore(id, true); !due {
		time.AfterFunc(time.Second, func() {
			s.polled.Delete(id)
			s.publish(topicJob(id))
		})
	}
}

func (s *runScreen) readRun(ctx context.Context, id string) (*runPage, error) {
	page := &runPage{ID: id}
	own := s.runs.find(id)
	var progress runProgress
	if own != nil {
		progress = own.snapshot()
	}
	var record *client.Run
	var jobs []client.RunJob
	c, err := s.fleet()
	if err == nil && (own == nil || progress.isRecorded) {
		record, err = c.Run(ctx, id)
		if err == nil {
			jobs, err = record.Jobs(ctx)
		}
	}
	if err != nil && own == nil {
		return nil, err
	}
	if record != nil {
		page.addRecord(record)
	}
	switch {
	case own == nil:
	case record != nil && !progress.ended.IsZero() && len(record.Attempts) > progress.earlierAttempts+1:
		// Another process has resumed the run since this console's attempt.
	case record != nil && progress.err != nil:
		page.Err = progress.err // The attempt ran no step.
	default:
		page.addProgress(progress, record != nil)
	}
	page.addJobs(jobs, progress.stepNames)
	page.IsPolled = page.IsRunning() && (own == nil || progress.isRecorded)
	page.CanResume = record != nil && !page.IsRunning() && !page.IsComplete
	command := &shellCommand{name: "mco playbook resume"}
	command.argument(page.ID)
	command.flag("--config", s.opts.ConfigFile)
	page.ResumeCommand = command.String()
	return page, nil
}

func (p *runPage) addRecord(run *client.Run) {
	first, last := run.Attempts[0], run.Attempts[len(run.Attempts)-1]
	p.ID, p.Title, p.File, p.Caller, p.Started = run.ID, first.Playbook, last.Path, first.Caller, first.Started
	p.Reason, p.Lock, p.Attempts, p.Sensitive = last.Reason, first.Lock, run.Attempts[1:], first.Sensitive
	p.Inputs = calltext.Assignments(first.Inputs, "=")
	p.State, p.Cause, p.CancelledBy, p.IsComplete = run.State, last.Stopped, run.CancelledBy, run.IsComplete()
	steps := run.Steps()
	for _, step := range steps {
		shown := stepProgress{Start: playbook.Start{Step: step.Name, Does: step.Action}, key: step.Key, Counts: step.Counts}
		for _, r := range step.NotOK {
			shown.Groups.add(r.Sender, r.Outcome, r.Message, "")
		}
		shown.Groups = shown.Groups.sorted()
		p.Steps = append(p.Steps, shown)
	}
	if !p.IsRunning() {
		p.Account = accountLines(recordedAccount(run, steps))
	}
}

func (p *runPage) addProgress(own runProgress, hasRecord bool) {
	recorded := p.Steps
	p.Steps, p.Warnings, p.Needs, p.Err, p.Form = own.steps, own.warnings.All(), own.needs, own.err, own.form
	if own.earlierAttempts > 0 {
		// This attempt has seen only what was left to do.
		for _, step := range recorded {
			if i := slices.IndexFunc(p.Steps, func(s stepProgress) bool { return s.Step == step.Step }); i >= 0 {
				p.Steps[i].Counts, p.Steps[i].Groups = step.Counts, step.Groups
			}
		}
	}
	if !hasRecord {
		p.Title, p.File, p.Started, p.Reason, p.Lock = own.title, own.name, own.started, own.reason, own.lock
	}
	switch {
	case own.noop:
		p.Rehearsal = "Noop"
	case own.dryRun:
		p.Rehearsal = "Dry run"
	case own.recordErr != nil:
		p.Warnings = append(p.Warnings, "This run cannot be resumed, because "+own.recordErr.Error()+".")
	}
	switch {
	case own.ended.IsZero():
		p.State, p.Stopping, p.Cause, p.Account, p.IsComplete = protocol.RunRunning, own.stopping, "", nil, false
		return
	case own.err != nil:
		p.State = protocol.RunStopped
		return
	}
	p.State, p.Cause = protocol.RunFinished, own.summary.Stopped
	if p.Cause != "" {
		p.State = protocol.RunStopped
	}
	if !hasRecord {
		p.IsComplete = own.exitCode == 0
	}
	if len(own.summary.Unfinished) > 0 {
		p.Account = accountLines(own.summary.Unfinished)
	}
}

// addJobs gives each step its jobs. A step that has a job and no result yet may be known only by its key.
func (p *runPage) addJobs(jobs []client.RunJob, names map[string]string) {
	for _, job := range jobs {
		name := cmp.Or(names[job.Step], job.Step)
		i := slices.IndexFunc(p.Steps, func(s stepProgress) bool { return s.key == job.Step || s.Step == name })
		if i < 0 {
			i, p.Steps = len(p.Steps), append(p.Steps, stepProgress{Start: playbook.Start{Step: name}})
		}
		step := &p.Steps[i]
		step.Jobs, step.isActive = append(step.Jobs, job), step.isActive || job.Running && p.IsRunning()
		if len(step.Jobs) > mostStepJobs {
			step.Jobs, step.EarlierJobs = step.Jobs[1:], step.EarlierJobs+1
		}
	}
}

// recordedAccount returns the nodes that a record shows as failed or left part-way, sorted. A record
// lacks the steps that never started, so a node that only missed those is not among them.
func recordedAccount(run *client.Run, steps []client.RunStep) []playbook.Unfinished {
	left, lastDone, inBatch := map[string]playbook.Unfinished{}, map[string]string{}, map[string]bool{}
	for _, attempt := range run.Attempts {
		for _, e := range attempt.Events {
			for _, node := range e.Nodes {
				switch {
				case e.Kind == protocol.RunBatchBegan, e.Kind == protocol.RunBatchEnded:
					inBatch[node] = e.Kind == protocol.RunBatchBegan
				case e.Kind == protocol.RunResult && e.Outcome == protocol.OK:
					lastDone[node] = e.Name
				}
			}
		}
	}
	for _, step := range steps {
		for _, r := range step.NotOK {
			failed := r.Outcome != client.Skipped
			earlier, known := left[r.Sender]
			if failed && !earlier.Failed {
				left[r.Sender] = playbook.Unfinished{Node: r.Sender, Step: step.Name, Failed: true, Message: r.Message}
			} else if !known && lastDone[r.Sender] != "" {
				left[r.Sender] = playbook.Unfinished{Node: r.Sender, Step: step.Name}
			}
		}
	}
	for node, unfinished := range inBatch {
		if _, known := left[node]; unfinished && !known && lastDone[node] != "" {
			left[node] = playbook.Unfinished{
				Node: node, Step: "the end of its group", Message: "It last did " + lastDone[node] + ".",
			}
		}
	}
	return slices.SortedFunc(maps.Values(left), func(a, b playbook.Unfinished) int { return cmp.Compare(a.Node, b.Node) })
}

// accountLines groups nodes by where they were left, with failures first.
func accountLines(all []playbook.Unfinished) (lines []accountLine) {
	for _, failed := range []bool{true, false} {
		for _, u := range all {
			if u.Failed != failed {
				continue
			}
			line := accountLine{Failed: failed, State: u.State(), Message: u.Message}
			same := func(l accountLine) bool { return l.State == line.State && l.Message == line.Message }
			if len(lines) >= mostGroups && !slices.ContainsFunc(lines, same) {
				line.Message = ""
			}
			i := slices.IndexFunc(lines, same)
			if i < 0 {
				i, lines = len(lines), append(lines, line)
			}
			lines[i].Nodes = append(lines[i].Nodes, u.Node)
		}
	}
	return lines
}

// An outcomeTotal is how many nodes have an outcome.
type outcomeTotal struct {
	Outcome client.Outcome
	Nodes   int
}

func tallyOf(counts map[client.Outcome]int) (totals []outcomeTotal) {
	for _, outcome := range calltext.WorstFirst() {
		if counts[outcome] > 0 {
			totals = append(totals, outcomeTotal{outcome, counts[outcome]})
		}
	}
	return totals
}

// stopRun acts as Ctrl-C on a run, wherever it is running.
func (s *runScreen) stopRun(r *request) (answer, error) {
	id := r.PathValue("id")
	stopped := answer{Toast: "Stopping. Running actions and the always steps finish."}
	defer s.publish(topicJob(id))
	own := s.runs.find(id)
	isOwn := own != nil && own.isRunning()
	if isOwn {
		own.requestStop("you stopped it")
	}
	c, err := s.fleet()
	if err == nil {
		_, err = c.CancelRun(r.Context(), id)
	}
	if isOwn {
		return stopped, nil // The broker only notes who stopped it.
	}
	return stopped, err
}

// A resumeDialog asks for confirmation of a resumed run. The broker chooses whose record it returns, so
// the dialog says whose inputs those are.
type resumeDialog struct {
	Run           *runPage
	Name          string
	Collective    string
	Warnings      []string
	Nodes, Others []string
	CallerExpired bool
	Resume        *playbook.Resume
	Key           string
}

func (s *runScreen) reviewResume(r *request) (answer, error) {
	c, err := s.fleet()
	if err != nil {
		return answer{}, err
	}
	run, err := c.AwaitRun(r.Context(), r.PathValue("id"), func(string) {})
	if err != nil {
		return answer{}, err
	}
	resume := &playbook.Resume{
		Run: run, CleanupOnly: r.PostFormValue("cleanup") != "",
		AllowChanges: r.PostFormValue("allow-changes") != "", IncludeSilent: r.PostFormValue("include-silent") != "",
	}
	if run.IsComplete() && !resume.CleanupOnly {
		return answer{}, errors.New("the run has finished, and nothing is left to do")
	}
	warnings := new(runner.Warnings)
	order, err := s.resumeOrder(r, resume)
	if err == nil {
		order.options.Proposal, err = resume.Proposal(r.Context(), c, warnings.Add)
	}
	if err != nil {
		return answer{}, err
	}
	dialog := resumeDialog{
		Run: new(runPage), Name: order.name, Nodes: resume.Nodes(), CallerExpired: run.CallerExpired, Resume: resume,
		Collective: order.options.Fleet.Collective, Warnings: warnings.All(),
	}
	dialog.Run.addRecord(run)
	dialog.Others = slices.DeleteFunc(run.Callers(), func(caller string) bool { return caller == c.Caller() })
	dialog.Key = s.confirmations.offer("", func(context.Context) (string, error) {
		id, err := s.runs.start(order)
		s.publish(topicJob(run.ID))
		return "/jobs/" + id, err
	})
	return answer{Dialog: view{Template: "playbook-resume", Data: dialog}}, nil
}

func (s *runScreen) resumeOrder(r *request, resume *playbook.Resume) (order runOrder, err error) {
	attempts := resume.Run.Attempts
	last := attempts[len(attempts)-1]
	f, given := newFormReader(r.PostForm), map[string]string{}
	for _, name := range attempts[0].Sensitive {
		given[name] = f.raw(inputPrefix + name)
		if given[name] == "" {
			return order, fmt.Errorf("the input %s is sensitive, so it was not stored; give it again", name)
		}
	}
	order.reason = last.Reason
	if order.options, err = resume.Options(given); err != nil {
		return order, err
	}
	if order.name, err = s.folder.find(last.AbsolutePath, last.Path); err != nil {
		return order, err
	}
	order.book, err = s.folder.load(order.name)
	return order, err
}
