package rollout

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

// A scenario names each target by one letter, and separates batches with spaces.
type scenario struct {
	batches                      string
	limit, canaries, concurrency int
	keepGoing                    bool
	outcomes                     map[string]protocol.Outcome // The default is ok.
	refuseAt, interruptAt        string

	started, skipped, err string
}

// play runs a scenario. Outcomes arrive as events if async is set, as they do for a call,
// and otherwise inside Start, as they do for a playbook.
func (s scenario) play(t *testing.T, async bool) (started, skipped string, err error) {
	var batches [][]string
	for batch := range strings.FieldsSeq(s.batches) {
		batches = append(batches, strings.Split(batch, ""))
	}
	budget := NewBudget(s.limit, s.canaries, batches)
	stop := make(chan struct{})
	events := make(chan transport.Event, len(s.batches))
	var r *Rollout
	finish := func(e transport.Event) {
		budget.Record(e.Result.Identity, e.Result.Outcome)
		r.Finish(e.Result.Identity)
	}
	start := func(_ context.Context, targets []string) error {
		if targets[0] == s.refuseAt {
			return errors.New("refused")
		}
		if s.concurrency > 0 && len(r.Running()) > s.concurrency {
			t.Errorf("%v run at once", r.Running())
		}
		for _, target := range targets {
			started += target
			if target == s.interruptAt {
				close(stop)
			}
			event := transport.Event{Result: &transport.TargetResult{Identity: target, Outcome: protocol.OK}}
			if outcome, ok := s.outcomes[target]; ok {
				event.Result.Outcome = outcome
			}
			if async {
				events <- event
			} else {
				finish(event)
			}
		}
		return nil
	}
	r = New(Options{
		Batches: batches, Concurrency: s.concurrency, Budget: budget, KeepGoing: s.keepGoing, Stop: stop,
		Start: start, Events: events, OnEvent: finish,
	})
	skipped = strings.Join(r.Run(t.Context()), "")
	r.Wait(t.Context())
	return started, skipped, r.Err()
}

func TestWhenARolloutStops(t *testing.T) {
	type outcomes = map[string]protocol.Outcome
	scenarios := map[string]scenario{
		"all ok": {batches: "a bc d", canaries: 1, started: "abcd", err: "<nil>"},
		"no limit": {
			batches: "a b", limit: NoLimit, outcomes: outcomes{"a": protocol.Failed},
			started: "ab", err: "<nil>",
		},
		"past the limit": {
			batches: "a b c", limit: 1, outcomes: outcomes{"a": protocol.Denied, "b": protocol.Silent},
			started: "ab", skipped: "c", err: "2 nodes failed, and the limit is 1",
		},
		"down and skipped do not count": {
			batches: "a b c", outcomes: outcomes{"a": protocol.Down, "b": protocol.Skipped},
			started: "abc", err: "<nil>",
		},
		"within a window": {
			batches: "abcd", concurrency: 1, outcomes: outcomes{"b": protocol.Failed},
			started: "ab", skipped: "cd", err: "1 node failed",
		},
		"keep going": {
			batches: "a b", keepGoing: true, outcomes: outcomes{"a": protocol.Failed},
			started: "ab", err: "1 node failed",
		},
		"only the first are canaries": {
			batches: "a b c d", limit: NoLimit, canaries: 2, outcomes: outcomes{"c": protocol.Failed},
			started: "abcd", err: "<nil>",
		},
		"refused": {batches: "a b c", keepGoing: true, refuseAt: "b", started: "a", skipped: "bc", err: "refused"},
		"interrupted": {
			batches: "ab c", keepGoing: true, interruptAt: "a",
			started: "ab", skipped: "c", err: "interrupted",
		},
	}
	notOK := []protocol.Outcome{protocol.Failed, protocol.Denied, protocol.Silent, protocol.Down, protocol.Skipped}
	for _, outcome := range notOK {
		scenarios["a canary is "+string(outcome)] = scenario{
			batches: "a b cd", limit: NoLimit, canaries: 2, keepGoing: true, outcomes: outcomes{"b": outcome},
			started: "ab", skipped: "cd", err: "the canary b was not ok",
		}
	}
	for name, s := range scenarios {
		for _, async := range []bool{false, true} {
			started, skipped, err := s.play(t, async)
			if started != s.started || skipped != s.skipped || fmt.Sprint(err) != s.err {
				t.Errorf("%s (async %t): started %q, skipped %q, error %v", name, async, started, skipped, err)
			}
		}
	}
}
