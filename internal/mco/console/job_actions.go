package console

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/internal/mco/calltext"
	"example.org/muster/internal/mco/console/runner"
)

// CanStop reports whether the job may have requests that are not yet sent.
func (p *jobPage) CanStop() bool {
	if !p.IsLive() || p.DryRun || p.StopRequested || p.CancelledBy != "" {
		return false
	}
	// Only the sender knows which targets have been sent the call.
	return p.Phase == runner.Following || p.Counts[runner.Pending]+p.Counts[client.Queued] > 0
}

// Killable counts the targets on which the action may be running.
func (p *jobPage) Killable() int { return p.Counts[client.Running] + p.Counts[client.Silent] }

// CanKill reports whether a kill could stop anything.
func (p *jobPage) CanKill() bool {
	isKilling := p.Kill != nil && p.Kill.IsRunning
	return p.Killable() > 0 && !isKilling && !p.DryRun && !p.IsLoading && (p.IsRecorded || p.Phase == runner.Sending)
}

// CanRetry reports whether the job has ended on some targets that are not ok. What is left of a
// proposal is run from its own page.
func (p *jobPage) CanRetry() bool {
	return p.IsRecorded && !p.IsLoading && p.Running == 0 && p.NotOK() > 0 && p.Proposal == ""
}

func isConfirmed(r *request) bool { return r.PostFormValue("confirmed") != "" }

func (s *Server) stopJob(r *request) (answer, error) {
	j, err := s.openJob(r)
	if err != nil {
		return answer{}, err
	}
	if !isConfirmed(r) {
		return answer{Dialog: view{Template: "job-stop", Data: &jobPage{Snapshot: j.Snapshot()}}}, nil
	}
	return answer{Toast: "Nothing more is sent."}, j.Stop(r.Context())
}

func (s *Server) killJob(r *request) (answer, error) {
	j, err := s.openJob(r)
	if err != nil {
		return answer{}, err
	}
	if !isConfirmed(r) {
		return answer{Dialog: view{Template: "job-kill", Data: &jobPage{Snapshot: j.Snapshot()}}}, nil
	}
	j.Kill()
	return answer{}, nil
}

// A retryDialog asks whether to run a job again.
type retryDialog struct {
	*client.Job
	Retry         client.Retry
	IncludeSilent bool
	IsOthers      bool
	InputLines    []string
	Steps         string
	// Shown has the first targets, and Hidden counts the rest.
	Shown  []string
	Hidden int
	// Digest stands for the targets, so that exactly those that were shown are called.
	Digest string
}

var errRetryChanged = errors.New("the job's outcomes have changed, and nothing was run; close this and choose Retry again")

func (s *Server) retryJob(r *request) (answer, error) {
	c, err := s.fleet()
	if err != nil {
		return answer{}, err
	}
	j, err := c.Job(r.Context(), r.PathValue("id"))
	if err != nil {
		return answer{}, err
	}
	includeSilent := r.PostFormValue("silent") != ""
	retry, err := j.PlanRetry(r.Context(), client.RetryOptions{IncludeSilent: includeSilent})
	if err != nil && len(retry.Silent) == 0 {
		return answer{}, err
	}
	req := retry.Request
	digest := fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(req.Nodes, "\n"))))
	if !isConfirmed(r) {
		shown := req.Nodes[:min(len(req.Nodes), 12)]
		return answer{Dialog: view{Template: "job-retry", Data: retryDialog{
			Job: j, Retry: retry, IncludeSilent: includeSilent, IsOthers: j.Caller != c.Caller(),
			InputLines: calltext.InputLines(j.CallDetails), Steps: calltext.RolloutFlags(req.Rollout),
			Shown: shown, Hidden: len(req.Nodes) - len(shown), Digest: digest,
		}}}, nil
	}
	if err != nil || r.PostFormValue("confirmed") != digest {
		return answer{}, errRetryChanged
	}
	if err := addSensitiveInputs(&req, j.Sensitive, r); err != nil {
		return answer{}, err
	}
	return s.startCall(runner.Call{Request: req, Locks: retry.Locks})
}

// addSensitiveInputs takes from the form the inputs that a job's record does not store. As in the form of
// Run, each has a field for its value and one for a secret reference.
func addSensitiveInputs(req *client.Request, names []string, r *request) error {
	if req.Inputs == nil {
		req.Inputs = agents.Inputs{}
	}
	form := newFormReader(r.PostForm)
	for _, name := range names {
		value, reference := form.raw(inputPrefix+name), form.text(secretPrefix+name)
		if (value == "") == (reference == "") {
			return fmt.Errorf("the input %s is sensitive, so it was not stored; give either its value or a reference", name)
		}
		if value != "" {
			req.Inputs[name] = agents.Text(value)
			continue
		}
		if err := checkReference(reference); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		if req.Secrets == nil {
			req.Secrets = map[string]string{}
		}
		req.Secrets[name] = reference
	}
	return nil
}
