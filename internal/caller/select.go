package caller

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.org/muster/internal/base/retry"
	"example.org/muster/internal/config"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

// Select implements [transport.Session].
func (s *session) Select(ctx context.Context, q transport.Query) (transport.Matches, error) {
	if !s.isBroker && !q.Broadcast {
		s.noRoster.Do(func() {
			s.warn(fmt.Sprintf("this NATS server has no roster: "+
				"discovering nodes by broadcast for %v, which cannot name those that are down", q.Wait))
		})
	}
	if !s.isBroker || q.Broadcast {
		return s.discover(ctx, q)
	}
	found, err := s.askRoster(ctx, q.Query)
	if err != nil {
		return transport.Matches{}, err
	}
	s.warnOfMisordering(q, found)
	return s.askUndecided(ctx, q, failMisordering(q, found))
}

// askRoster asks until no selected node is still expected to reconnect.
func (s *session) askRoster(ctx context.Context, q protocol.Query) (protocol.RosterAnswer, error) {
	for wait := (returnWait{}); ; {
		asked := time.Now()
		found, err := Ask(ctx, s.Caller, protocol.OpSelect, q)
		if err != nil {
			return found, err
		}
		if !slices.ContainsFunc(found.Nodes, func(e protocol.Entry) bool { return e.Awaited }) ||
			!wait.continues(found.Returned) {
			return found, checkEntries(found.Nodes, q)
		}
		// A large fleet is slow to list, and its broker is busy with handshakes.
		if !retry.Sleep(ctx, min(time.Second, 50*time.Millisecond+4*time.Since(asked))) {
			return found, ctx.Err()
		}
		s.awaitReturns(ctx, found, &wait)
	}
}

// checkEntries validates the broker's answer. Each identity must be safe to put in a
// subject and appear only once, and no listed node may be missing.
func checkEntries(entries []protocol.Entry, q protocol.Query) error {
	for i, e := range entries {
		_, listed := slices.BinarySearch(q.Names, e.Identity)
		if !protocol.ValidName(e.Identity) || e.Instance != "" && !protocol.ValidID(e.Instance) ||
			i > 0 && entries[i-1].Identity >= e.Identity || len(q.Names) > 0 && !listed {
			return fmt.Errorf("the broker's list of nodes is malformed at %.80q", e.Identity)
		}
	}
	if len(q.Names) > len(entries) && q.Filter.IsZero() {
		return fmt.Errorf("the broker accounted for only %d of the %d listed nodes", len(entries), len(q.Names))
	}
	return nil
}

func (s *session) matchCall(q transport.Query) transport.CallSpec {
	return transport.CallSpec{
		Call: protocol.Call{
			ID: protocol.NewID(), Mode: protocol.ModeMatch, Sender: config.Identity.Get(s.cfg),
			Collective: q.Collective, Filter: q.Filter,
		},
		Selected: time.Now(), TTL: q.TTL, Timeout: q.Timeout,
	}
}

// askUndecided asks the connected nodes that the roster could not match, because the
// filter has data functions or the broker lacks their registrations.
func (s *session) askUndecided(
	ctx context.Context, q transport.Query, matches transport.Matches,
) (transport.Matches, error) {
	order := s.matchCall(q)
	order.Epoch = matches.Epoch
	for _, e := range matches.Nodes {
		if e.Undecided && e.Instance != "" {
			order.Fleet = append(order.Fleet, e.Identity)
			order.Live = append(order.Live, protocol.Target{Identity: e.Identity, Instance: e.Instance})
		}
	}
	if len(order.Live) == 0 {
		return matches, nil
	}
	x, err := s.open(ctx, order, false)
	if err != nil {
		return matches, err
	}
	defer x.Close(nil, true)
	if _, err := x.Send(ctx, order.Fleet); err != nil {
		return matches, err
	}
	out := map[string]bool{}
	for left := len(order.Live); left > 0; {
		select {
		case <-ctx.Done():
			return matches, ctx.Err()
		case event := <-x.Events():
			if r := event.Result; r != nil {
				left--
				out[r.Identity] = !recordMatch(&matches, r)
			}
		}
	}
	matches.Nodes = slices.DeleteFunc(matches.Nodes, func(e protocol.Entry) bool { return out[e.Identity] })
	for i := range matches.Nodes {
		if e := &matches.Nodes[i]; e.Instance != "" {
			e.Undecided = false
		}
	}
	sortUnsure(&matches)
	if len(matches.Nodes)+len(matches.Unsure) == 0 {
		matches.Explanation = "every node that was asked whether it matches said no"
	}
	return matches, nil
}

// recordMatch reports whether a node said that it matches, and notes one that
// could not tell.
func recordMatch(matches *transport.Matches, r *transport.TargetResult) bool {
	if r.Outcome != protocol.OK && r.Outcome != protocol.Skipped {
		r.Message, r.Data = "asked whether it matches the filter: "+strings.TrimSuffix(r.Message, mayHaveRun), nil
		matches.Unsure = append(matches.Unsure, *r)
	}
	return r.Outcome == protocol.OK
}

func sortUnsure(matches *transport.Matches) {
	slices.SortFunc(
		matches.Unsure, func(a, b transport.TargetResult) int { return strings.Compare(a.Identity, b.Identity) },
	)
}
