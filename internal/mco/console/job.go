package console

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.org/muster/client"
	"example.org/muster/internal/mco/calltext"
	"example.org/muster/internal/mco/console/runner"
)

func (s *Server) addJob() {
	s.page("/jobs/{id}", s.showJob)
	s.fragment("/jobs/{id}/targets/{index}", s.showJobTarget)
	s.fragment("/jobs/{id}/end", s.showJobEnd)
	s.handle("GET /jobs/{id}/output", s.downloadJobOutput)
	s.action("/jobs/{id}/stop", s.stopJob)
	s.action("/jobs/{id}/kill", s.killJob)
	s.action("/jobs/{id}/retry", s.retryJob)
	s.onStop(s.finishCalls)
}

// A jobPage is the data of the screen Job.
type jobPage struct {
	*runner.Snapshot
	// Dropped is set if only the history has the job.
	Dropped *client.HistoryEntry
	address *url.URL

	Tab, Search, Like string
	Only              client.Outcome // Only is the state that the page is filtered by.
	Matching          int

	Map    jobMap
	Groups []jobGroup
	Rows   []runner.Target
	Pager  pager
	Node   *runner.Target
	Output *jobOutput
}

func (s *Server) openJob(r *request) (*runner.Job, error) {
	calls, err := s.jobRunner()
	if err != nil {
		return nil, err
	}
	return calls.Open(r.Context(), r.PathValue("id"))
}

// readJob fills in a page's snapshot, from the job or else from its entry in the history.
func (s *Server) readJob(r *request) (*jobPage, error) {
	j, err := s.openJob(r)
	if err == nil {
		return &jobPage{Snapshot: j.Snapshot()}, nil
	}
	if !client.IsNotFound(err) {
		return nil, err
	}
	c, err := s.fleet()
	if err != nil {
		return nil, err
	}
	entry, err := c.HistoryEntry(r.Context(), r.PathValue("id"))
	if client.IsNotFound(err) || errors.Is(err, client.ErrNoHistory) {
		return nil, s.missingJob(r.PathValue("id"))
	}
	if err != nil {
		return nil, err
	}
	calls, err := s.jobRunner()
	if err != nil {
		return nil, err
	}
	return &jobPage{Snapshot: calls.Dropped(entry), Dropped: entry}, nil
}

func (s *Server) missingJob(id string) error {
	p := &problem{
		Kind: "missing", Title: "No such job", Message: "The broker has no job " + id + ".",
		Advice: "It may have expired. A dry run has no record, and lasts only as long as the console that made it.",
	}
	if !s.role().MayReadAll() {
		p.Message = "The broker has no job " + id + " that you may read."
		p.Advice += " Only callers in broker.auditors or broker.admins can read the jobs of others."
	}
	return p
}

func (s *Server) showJob(r *request) (view, error) {
	if v, isRun, err := s.runInstead(r); isRun {
		return v, err
	}
	p, err := s.readJob(r)
	if err != nil {
		return view{}, err
	}
	p.address = r.URL
	if t, found := p.targetAt(r.FormValue("at")); found {
		return view{Redirect: p.NodeLink(t.Name)}, nil
	}
	err = p.fill(r)
	return view{Title: p.Agent + " " + p.Action, Template: "job", Data: p}, err
}

// showJobEnd tells a page that its job has ended. The page then loads at once, and not after the
// pause between its updates.
func (s *Server) showJobEnd(r *request) (view, error) {
	j, err := s.openJob(r)
	if err != nil {
		return view{}, err
	}
	return view{Template: "job-end", Data: j.Phase() == runner.Ended}, nil
}

// showJobTarget describes the target under the pointer. The map itself has no names.
func (s *Server) showJobTarget(r *request) (view, error) {
	p, err := s.readJob(r)
	if err != nil {
		return view{}, err
	}
	t, found := p.targetAt(r.PathValue("index"))
	if !found {
		return view{}, notFound("The job has no such target.")
	}
	return view{Template: "job-target", Data: t}, nil
}

func (p *jobPage) targetAt(index string) (runner.Target, bool) {
	i, err := strconv.Atoi(index)
	if err != nil {
		return runner.Target{}, false
	}
	return p.At(i)
}

// fill adds what the address asks for.
func (p *jobPage) fill(r *request) error {
	const groupsPerPage, rowsPerPage = 20, 100
	p.Tab, p.Search = r.FormValue("tab"), strings.TrimSpace(r.FormValue("search"))
	p.Only = client.Outcome(r.FormValue("state"))
	q := runner.Query{State: p.Only, Search: p.Search}
	if t, found := p.Named(r.FormValue("like")); found && t.Group != 0 {
		p.Like, q.Group = t.Name, t.Group
	}
	selected := p.Select(q)
	p.Matching, p.Map = len(selected), newJobMap(p.Snapshot, selected)
	if name := r.FormValue("node"); name != "" {
		return p.fillNode(r, name)
	}
	if p.Tab == "" && r.FormValue("line") != "" {
		p.Tab = "output" // Whoever has turned the pages of the output keeps them when the first result comes.
	}
	switch p.Tab {
	case "nodes":
		p.Pager = newPager(r.URL, len(selected), rowsPerPage)
		p.Rows = selected[p.Pager.Start:p.Pager.End]
		return nil
	case "output":
		q.Search = "" // The search selects lines here.
		return p.fillOutput(r, p.Live(p.Select(q)), true)
	}
	p.Tab = "results"
	groups := runner.Groups(selected)
	if len(groups) == 0 && p.LiveLines > 0 && p.Phase != runner.Ended && r.FormValue("tab") == "" {
		// Until the first result comes, there is only live output to show.
		p.Tab, q.Search = "output", ""
		return p.fillOutput(r, p.Live(p.Select(q)), true)
	}
	p.Pager = newPager(r.URL, len(groups), groupsPerPage)
	return p.fillGroups(groups[p.Pager.Start:p.Pager.End])
}

func (p *jobPage) fillNode(r *request, name string) error {
	t, found := p.Named(name)
	if !found {
		return notFound(name + " is not a target of this job.")
	}
	p.Node, p.Tab = &t, "node"
	live := p.Live([]runner.Target{t})
	if live.IsEmpty() || r.FormValue("text") == "result" {
		err := p.fillOutput(r, p.Result(t.Group), false)
		p.Output.HasBoth = !live.IsEmpty()
		return err
	}
	err := p.fillOutput(r, live, true)
	p.Output.HasBoth = t.Group != 0
	return err
}

// With returns the page's address with other parameters, at the start of its list or text.
func (p *jobPage) With(pairs ...string) string {
	return withQuery(p.address, append([]string{"page", "", "line", "", "at", "", "text", ""}, pairs...)...)
}

// NodeLink returns the address of one target's output.
func (p *jobPage) NodeLink(name string) string { return p.With("node", name) }

// Param returns a parameter of the page's address.
func (p *jobPage) Param(name string) string { return p.address.Query().Get(name) }

// IsFiltered reports whether some targets may be left out.
func (p *jobPage) IsFiltered() bool { return p.Only != "" || p.Search != "" || p.Like != "" }

// IsLive reports whether more results may come.
func (p *jobPage) IsLive() bool { return p.Phase != runner.Ended }

// Done counts the targets that have their last outcome.
func (p *jobPage) Done() int { return p.Targets - p.Running - p.Counts[client.Queued] }

// NotOK counts the targets whose last outcome is not ok.
func (p *jobPage) NotOK() int { return p.Done() - p.Counts[client.OK] }

// A jobVerdict says in a word or two how a job stands. Class names a badge.
type jobVerdict struct {
	Class client.Outcome
	Text  string
}

// Verdict returns the badge of the whole job.
func (p *jobPage) Verdict() jobVerdict {
	isHalted := p.StopRequested || p.CancelledBy != ""
	switch {
	case p.IsLoading:
		return jobVerdict{client.Running, "loading"}
	case p.IsLive() && isHalted:
		return jobVerdict{client.Running, "stopping"}
	case p.IsLive() && p.Running == 0 && p.Counts[client.Queued] > 0:
		return jobVerdict{client.Queued, "queued"}
	case p.IsLive():
		return jobVerdict{client.Running, "running"}
	case p.Stopped != "" || isHalted && p.NotOK() > 0:
		return jobVerdict{client.Failed, "stopped"}
	case p.State != "":
		return jobVerdict{client.Outcome(p.State), string(p.State)}
	case p.Counts[client.OK] < p.Targets:
		return jobVerdict{client.Failed, groupDigits(p.Targets-p.Counts[client.OK]) + " not ok"}
	}
	return jobVerdict{client.OK, "all ok"}
}

// Took returns how long the call took, if that is known.
func (p *jobPage) Took() string {
	switch {
	case p.Elapsed == 0:
		return ""
	case p.Elapsed < time.Minute:
		return fmt.Sprintf("%.2f s", p.Elapsed.Seconds())
	}
	return p.Elapsed.Round(time.Second).String()
}

// InputLines returns the call's inputs, sorted. None has a sensitive value, and a long one is marked as cut.
func (p *jobPage) InputLines() (lines []string) {
	const longest = 4000
	if p.MaskedInputs == nil {
		lines = calltext.InputLines(p.CallDetails)
	}
	for _, name := range slices.Sorted(maps.Keys(p.MaskedInputs)) {
		lines = append(lines, name+"="+p.MaskedInputs[name])
	}
	for i, line := range lines {
		if len(line) > longest {
			start := strings.ToValidUTF8(line[:longest], "")
			lines[i] = start + "… (" + countOf(len(line)-len(start), "more byte") + ")"
		}
	}
	return lines
}

// FilterText returns the flags that give the call's filter.
func (p *jobPage) FilterText() string {
	return strings.Join(calltext.FilterFlags(p.Filter, func(word string) string { return word }), " ")
}

// ApprovedBy names the call's approvers.
func (p *jobPage) ApprovedBy() string { return strings.Join(calltext.Approvers(p.CallDetails), ", ") }
