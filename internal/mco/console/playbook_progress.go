package console

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"example.org/muster/client"
	"example.org/muster/internal/mco/calltext"
	"example.org/muster/internal/mco/console/runner"
	"example.org/muster/internal/mco/playbook"
	"example.org/muster/internal/wire/protocol"
)

const (
	// mostGroups is how many different results are told apart in one list.
	mostGroups = 20
	// mostGroupText is the most bytes of a reply that a group shows.
	mostGroupText = 8 << 10
)

// A resultGroup is the nodes whose results read the same.
type resultGroup struct {
	Outcome       client.Outcome
	Message, Text string
	Nodes         []string
}

// resultGroups groups results as they come, in bounded memory.
type resultGroups []resultGroup

func (groups *resultGroups) add(node string, outcome client.Outcome, message, text string) {
	if len(text) > mostGroupText {
		text = strings.ToValidUTF8(text[:mostGroupText], "") + "…"
	}
	same := func(g resultGroup) bool { return g.Outcome == outcome && g.Message == message && g.Text == text }
	if len(*groups) >= mostGroups && !slices.ContainsFunc(*groups, same) {
		message, text = "other results", ""
	}
	i := slices.IndexFunc(*groups, same)
	if i < 0 {
		i, *groups = len(*groups), append(*groups, resultGroup{Outcome: outcome, Message: message, Text: text})
	}
	(*groups)[i].Nodes = append((*groups)[i].Nodes, node)
}

// sorted returns a copy, with failures first.
func (groups resultGroups) sorted() []resultGroup {
	all := slices.Clone(groups)
	for i := range all {
		all[i].Nodes = slices.Compact(slices.Sorted(slices.Values(all[i].Nodes)))
	}
	order := calltext.WorstFirst()
	slices.SortStableFunc(all, func(a, b resultGroup) int {
		return cmp.Compare(slices.Index(order, a.Outcome), slices.Index(order, b.Outcome))
	})
	return all
}

// A stepProgress is what is known of one step of a run.
type stepProgress struct {
	playbook.Start
	Counts map[client.Outcome]int
	// Changed counts the nodes that changed or, under noop, would. Pending counts those that are running it.
	Changed, Pending int
	Note             string
	Groups           resultGroups
	// Jobs holds the step's latest jobs, and EarlierJobs counts the others.
	Jobs        []client.RunJob
	EarlierJobs int
	key         string
	isActive    bool
}

// Mark returns "running", the step's worst outcome, or "pending" if it has none.
func (s stepProgress) Mark() string {
	if s.Pending > 0 || s.isActive {
		return "running"
	}
	for _, outcome := range calltext.WorstFirst() {
		if s.Counts[outcome] > 0 && (outcome != client.Skipped || s.Counts[client.OK] == 0) {
			return string(outcome)
		}
	}
	return "pending"
}

// runProgress is what this console knows of a run of its own.
type runProgress struct {
	id, name, title string
	reason, lock    string
	noop, dryRun    bool
	started, ended  time.Time
	steps           []stepProgress
	stepNames       map[string]string
	warnings        *runner.Warnings
	stopping        string // Why the run was told to stop.
	recordErr, err  error
	summary         playbook.Summary
	needs           client.Needs
	isRecorded      bool
	form            string
	exitCode        int
	earlierAttempts int
}

// An ownRun is an attempt at a playbook's run that this console makes. It observes that attempt.
type ownRun struct {
	stop    chan struct{}
	changed func(id string)

	mu       sync.Mutex
	progress runProgress
}

func newOwnRun(order runOrder, changed func(id string)) *ownRun {
	o := order.options
	p := runProgress{
		name: order.name, title: cmp.Or(order.book.Name, order.name), reason: order.reason, lock: o.Record.Lock,
		noop: o.Noop, dryRun: o.DryRun, started: time.Now(), stepNames: order.book.StepNames(), form: order.form,
		warnings: new(runner.Warnings),
	}
	switch {
	case o.Resume != nil:
		p.id, p.isRecorded, p.earlierAttempts = o.Resume.Run.ID, true, len(o.Resume.Run.Attempts)
	case o.Noop || o.DryRun:
		p.id = protocol.NewID() // It has no record, so only this console knows the id.
	}
	for _, step := range order.book.Outline() {
		p.steps = append(p.steps, stepProgress{Start: step, Counts: map[client.Outcome]int{}})
	}
	return &ownRun{stop: make(chan struct{}), changed: changed, progress: p}
}

func (r *ownRun) update(change func(*runProgress)) {
	r.mu.Lock()
	change(&r.progress)
	id := r.progress.id
	r.mu.Unlock()
	if id != "" {
		r.changed(id)
	}
}

// snapshot returns a copy of the run's progress.
func (r *ownRun) snapshot() runProgress {
	r.mu.Lock()
	defer r.mu.Unlock()
	p := r.progress
	p.steps = slices.Clone(p.steps)
	for i, step := range p.steps {
		p.steps[i].Counts, p.steps[i].Groups = maps.Clone(step.Counts), step.Groups.sorted()
	}
	return p
}

func (r *ownRun) identity() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.progress.id
}

func (r *ownRun) isRunning() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.progress.ended.IsZero()
}

// requestStop acts as the first Ctrl-C.
func (r *ownRun) requestStop(why string) {
	r.update(func(p *runProgress) {
		if p.stopping == "" && p.ended.IsZero() {
			p.stopping = cmp.Or(why, "it was stopped")
			close(r.stop)
		}
	})
}

func (r *ownRun) open(id string, recordErr error) {
	r.update(func(p *runProgress) { p.id, p.recordErr, p.isRecorded = id, recordErr, recordErr == nil })
}

func (r *ownRun) end(summary playbook.Summary, err error) {
	exitCode := summary.ExitCode()
	summary.NotOK, summary.Steps = nil, nil // The steps have them already.
	r.update(func(p *runProgress) {
		p.summary, p.exitCode, p.err, p.ended = summary, exitCode, err, time.Now()
		for i := range p.steps {
			p.steps[i].Pending = 0
		}
	})
}

func (r *ownRun) warn(text string) {
	r.update(func(p *runProgress) { p.warnings.Add(text) })
}

// step returns the step with a name, and adds it if the playbook's outline lacks it.
func (p *runProgress) step(name string) *stepProgress {
	i := slices.IndexFunc(p.steps, func(s stepProgress) bool { return s.Step == name })
	if i < 0 {
		i = len(p.steps)
		p.steps = append(p.steps, stepProgress{Start: playbook.Start{Step: name}, Counts: map[client.Outcome]int{}})
	}
	return &p.steps[i]
}

// Step implements [playbook.Observer].
func (r *ownRun) Step(start playbook.Start) {
	r.update(func(p *runProgress) {
		step := p.step(start.Step)
		step.Number, step.Of, step.Note = start.Number, start.Of, ""
		if !start.Group {
			step.Pending += len(start.Targets)
		}
	})
}

// Note implements [playbook.Observer].
func (r *ownRun) Note(step, text string) {
	r.update(func(p *runProgress) {
		s := p.step(step)
		s.Note = text
		if s.InGroup && len(s.Counts) > 0 {
			s.Note = "in the latest batch: " + text
		}
	})
}

// Result implements [playbook.Observer].
func (r *ownRun) Result(result playbook.StepResult) {
	var reply struct{ Changed bool }
	_ = json.Unmarshal(result.Data, &reply) // A reply of another shape claims no change.
	changed := result.Outcome == client.OK && reply.Changed
	r.update(func(p *runProgress) {
		step := p.step(result.Step)
		step.Counts[result.Outcome]++
		step.Pending = max(0, step.Pending-1)
		p.needs = mergeNeeds(p.needs, result.Needs)
		if changed {
			step.Changed++
		}
		switch {
		case result.Outcome != client.OK && result.Local:
			step.Groups.add(result.Sender, result.Outcome, result.Message, outputsOf(result.Data))
		case result.Outcome != client.OK:
			step.Groups.add(result.Sender, result.Outcome, result.Message, "")
		case changed && p.noop:
			step.Groups.add(result.Sender, result.Outcome, "would change", outputsOf(result.Data))
		}
	})
}

// mergeNeeds returns the most that any target has asked for.
func mergeNeeds(all client.Needs, one *client.Needs) client.Needs {
	if one == nil {
		return all
	}
	if one.Approvals > all.Approvals {
		all.Approvals, all.Group = one.Approvals, one.Group
	}
	all.Reason = all.Reason || one.Reason
	return all
}

// outputsOf lists a reply's outputs, but for those that are empty or that only say that it changed.
func outputsOf(data json.RawMessage) string {
	var outputs map[string]json.RawMessage
	_ = json.Unmarshal(data, &outputs) // A reply's data is an object.
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(outputs)) {
		var text string
		if json.Unmarshal(outputs[name], &text) != nil {
			text = string(outputs[name])
		}
		if name != "changed" && !slices.Contains([]string{"", "[]", "{}", "null"}, text) {
			lines = append(lines, name+": "+strings.TrimRight(text, "\n"))
		}
	}
	return strings.Join(lines, "\n")
}
