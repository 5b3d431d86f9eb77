package caller

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"example.org/muster/internal/trust"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
	"example.org/muster/security"
)

// askOfRun is [Ask] for a question that a broker of release 1.0 does not know.
func askOfRun[Q, A any](ctx context.Context, c *Caller, op protocol.Op[Q, A], question Q) (A, error) {
	answer, err := Ask(ctx, c, op, question)
	return answer, explainUnknownOp(err, transport.ErrNoRuns)
}

// SignRunEntry implements [transport.RunSigner].
func (s *session) SignRunEntry(ctx context.Context, e protocol.RunEntry) ([]byte, error) {
	delegate, err := s.delegation(ctx, time.Minute)
	if err != nil {
		return nil, err
	}
	return delegate.SignRunEntry(e)
}

// WriteRun implements [transport.Broker].
func (c *Caller) WriteRun(ctx context.Context, w protocol.RunWrite) (protocol.JobState, error) {
	return askOfRun(ctx, c, protocol.OpRunWrite, w)
}

// CancelRun implements [transport.Broker].
func (c *Caller) CancelRun(ctx context.Context, id string) (protocol.JobSummary, error) {
	return askOfRun(ctx, c, protocol.OpRunCancel, protocol.JobID{ID: id})
}

// RunJobs implements [transport.Broker].
func (c *Caller) RunJobs(ctx context.Context, q protocol.RunJobsQuery) ([]protocol.RunJob, error) {
	return askOfRun(ctx, c, protocol.OpRunJobs, q)
}

// RunSummary implements [transport.Broker].
func (c *Caller) RunSummary(ctx context.Context, id string) (protocol.JobSummary, error) {
	page, err := askOfRun(ctx, c, protocol.OpRunGet, protocol.RunQuery{ID: id, SummaryOnly: true})
	if err == nil && page.Run == nil {
		err = errors.New("the broker's answer does not describe a run")
	}
	return page.JobSummary, err
}

// Run implements [transport.Broker].
func (c *Caller) Run(ctx context.Context, id string) (*transport.Run, error) {
	summary, err := c.RunSummary(ctx, id)
	if err != nil {
		return nil, err
	}
	callers, err := trust.Callers(c.provider)
	if err != nil {
		return nil, err
	}
	run := &transport.Run{Summary: summary}
	untrusted := func(why error) error { return fmt.Errorf("the record of run %s cannot be trusted: %w", id, why) }
	if !strings.HasPrefix(summary.ID, strings.ToLower(id)) {
		return nil, untrusted(errors.New("it is of another run"))
	}
	for query := (protocol.RunQuery{ID: summary.ID}); ; {
		page, err := askOfRun(ctx, c, protocol.OpRunGet, query)
		if err != nil {
			return nil, err
		}
		if len(page.Entries) == 0 {
			break
		}
		query.Cursor = page.Cursor
		for _, envelope := range page.Entries {
			if err := addEntry(run, envelope, callers); err != nil {
				return nil, untrusted(err)
			}
		}
	}
	if len(run.Entries) == 0 {
		return nil, untrusted(errors.New("it has no entries"))
	}
	return run, nil
}

// addEntry verifies that an envelope holds the next entry of a run, and appends it.
func addEntry(run *transport.Run, envelope []byte, callers security.Verifier) error {
	entry, signer, err := protocol.OpenRunEntry(envelope, func(protocol.Millis) security.Verifier { return callers })
	if past, ok := callers.(security.PastVerifier); ok && err != nil {
		run.CallerExpired = true
		entry, signer, err = protocol.OpenRunEntry(envelope, func(issued protocol.Millis) security.Verifier {
			return past.Since(issued.Time())
		})
	}
	switch {
	case err != nil:
		return err
	case entry.Run != run.Summary.ID:
		return errors.New("an entry is of another run")
	case entry.Previous != run.Last || len(run.Entries) == 0 && entry.Start == nil:
		return errors.New("an entry is missing or out of order")
	}
	run.Entries = append(run.Entries, transport.RunEntry{RunEntry: entry, Signer: signer})
	run.Last = protocol.Sum(envelope)
	return nil
}
