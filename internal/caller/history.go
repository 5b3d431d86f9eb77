package caller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.org/muster/internal/trust"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
	"example.org/muster/security"
)

// askOfHistory is [Ask] for a question that a broker of release 1.0 does not know.
func askOfHistory[Q, A any](ctx context.Context, c *Caller, op protocol.Op[Q, A], question Q) (A, error) {
	answer, err := Ask(ctx, c, op, question)
	if protocol.IsRefusal(err, protocol.CodeForbidden) {
		err = transport.ErrNoHistory
	}
	return answer, err
}

// History implements [transport.Broker].
func (c *Caller) History(ctx context.Context, q protocol.HistoryQuery) (transport.HistoryPage, error) {
	page, err := askOfHistory(ctx, c, protocol.OpHistorySearch, q)
	if err != nil {
		return transport.HistoryPage{}, err
	}
	return transport.HistoryPage{Entries: c.openEntries(page.Items), Next: page.Next, Folded: page.Folded}, nil
}

// HistoryEntry implements [transport.Broker].
func (c *Caller) HistoryEntry(ctx context.Context, id string) (transport.HistoryEntry, error) {
	item, err := askOfHistory(ctx, c, protocol.OpHistoryGet, protocol.JobID{ID: id})
	if err != nil {
		return transport.HistoryEntry{}, err
	}
	if !strings.HasPrefix(item.ID, strings.ToLower(id)) {
		return transport.HistoryEntry{}, fmt.Errorf("the broker answered with another job than %s", id)
	}
	return c.openEntries([]protocol.HistoryItem{item})[0], nil
}

// Activity implements [transport.Broker].
func (c *Caller) Activity(ctx context.Context, q protocol.ActivityQuery) (protocol.Activity, error) {
	return askOfHistory(ctx, c, protocol.OpHistoryCount, q)
}

// openEntries reads and verifies the items' requests. An item that fails is kept, because the history
// must still show what a caller did who is no longer trusted.
func (c *Caller) openEntries(items []protocol.HistoryItem) []transport.HistoryEntry {
	if len(items) == 0 {
		return nil
	}
	callers, err := trust.Callers(c.provider)
	if err != nil {
		callers = refuseAll{err}
	}
	entries := make([]transport.HistoryEntry, len(items))
	for i, item := range items {
		e := &entries[i]
		e.Item, e.Steps = item, c.openEntries(item.Steps)
		for n := range item.Results {
			// Outcomes are printed as they are, so the broker may not invent one.
			if outcome := &item.Results[n].Outcome; !protocol.KnownOutcome(*outcome) {
				*outcome = protocol.Silent
			}
		}
		if item.Run != nil {
			e.Problem = openRunStart(e, callers)
		} else {
			e.Problem = openCall(e, callers)
		}
	}
	return entries
}

type refuseAll struct{ why error }

func (r refuseAll) Verify(string, []byte, security.Signature) error { return r.why }

func openCall(e *transport.HistoryEntry, callers security.Verifier) error {
	req, err := protocol.DecodeRequest(e.Item.Request)
	if err != nil {
		return err
	}
	contents, err := req.Parse()
	if protocol.Invalid(err) {
		return err
	}
	if contents.Call.ID != e.Item.ID {
		return errors.New("its request is another job's")
	}
	e.Call, e.RunID = &contents.Call, req.Run()
	callers = validSince(contents.Dispatch.Issued, callers)
	e.UnverifiedApprovers = unverifiedApprovers(e.Call, callers)
	return req.Verify(&contents, callers)
}

func openRunStart(e *transport.HistoryEntry, callers security.Verifier) error {
	e.Start = protocol.PeekRunStart(e.Item.Request)
	entry, signer, err := protocol.OpenRunEntry(e.Item.Request, func(issued protocol.Millis) security.Verifier {
		return validSince(issued, callers)
	})
	if err == nil && (entry.Run != e.Item.ID || signer != e.Item.Caller || entry.Start == nil) {
		err = errors.New("its first entry is another run's")
	}
	return err
}

// validSince returns a verifier that also accepts a certificate that has expired since a time.
func validSince(issued protocol.Millis, present security.Verifier) security.Verifier {
	if past, ok := present.(security.PastVerifier); ok {
		return past.Since(issued.Time())
	}
	return present
}

// unverifiedApprovers returns those of a call's approvers whose approval of that call does not verify.
func unverifiedApprovers(call *protocol.Call, callers security.Verifier) []string {
	claimed := call.Approvers()
	if len(claimed) == 0 {
		return nil
	}
	proposal, err := call.Proposed()
	if err != nil {
		return claimed
	}
	for _, envelope := range call.Proposal.Approvals {
		d, err := protocol.DecodeDecision(envelope)
		if err != nil || d.Verdict != protocol.Approve {
			continue
		}
		if _, err := d.Verify(proposal, callers); err == nil {
			claimed = slices.DeleteFunc(claimed, func(name string) bool { return name == d.By })
		}
	}
	return claimed
}
