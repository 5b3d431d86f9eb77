package jobs

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"example.org/muster/broker/internal/history"
	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/wire/protocol"
)

// entries returns the history's entries for some jobs and runs, as the log has them now. The job of a
// run gives the entry of its run.
func (s *Service) entries(ctx context.Context, view *history.View, ids []string) ([]*history.Entry, error) {
	var (
		mu       sync.Mutex
		all      []*history.Entry
		steps    = map[string][]*history.Entry{} // By run.
		readOnly = sync.OnceValue(s.Roster.ReadOnlyActions)
	)
	readers, readCtx := errgroup.WithContext(ctx)
	// Each mostly waits for the store's leader, in line with the clients. Too few would fall behind them.
	readers.SetLimit(64)
	for _, id := range ids {
		readers.Go(func() error {
			e, run, err := s.jobEntry(readCtx, id, readOnly)
			mu.Lock()
			defer mu.Unlock()
			switch {
			case isUnreadable(err): // It may be a run.
				steps[id] = slices.Clip(steps[id])
			case err != nil:
				return err
			case run != "":
				steps[run] = append(steps[run], e)
			default:
				all = append(all, e)
			}
			return nil
		})
	}
	if err := readers.Wait(); err != nil {
		return nil, err
	}
	for _, id := range slices.Sorted(maps.Keys(steps)) {
		entries, err := s.runEntries(ctx, view, id, steps[id])
		if err != nil {
			return nil, err
		}
		all = append(all, entries...)
	}
	view.Classify(all)
	return all, nil
}

func isUnreadable(err error) bool {
	return errors.Is(err, store.ErrNotFound) || errors.Is(err, errDamaged)
}

// jobEntry returns a job's entry, and the id of its run if it has one. It adds nothing to the cache.
func (s *Service) jobEntry(
	ctx context.Context, id string, readOnly func() map[[2]string]bool,
) (e *history.Entry, run string, err error) {
	s.mu.Lock()
	cached := s.jobs[id] != nil && s.jobs[id].exists
	s.mu.Unlock()
	j := &job{id: id}
	if cached {
		var release func()
		j, release = s.lockJob(id)
		defer release()
	}
	if err := s.refresh(ctx, j); err != nil {
		return nil, "", err
	}
	r, now := j.record, time.Now()
	hidden := r.hidden(now)
	if !hidden {
		s.abandonIfLapsed(ctx, j)
	}
	announced := s.noteExpiry(ctx, j, now)
	e = &history.Entry{
		JobSummary: r.summary(now), Changing: r.isChanging(readOnly()), Series: r.series(), Request: r.Request,
		Open: !hidden && (!r.ended(now) || !r.confirmed && r.anyTarget((*target).unaccounted)), Hidden: hidden,
		Approved: r.contents.Call.Proposal != nil, Size: r.stored + int64(len(r.Request)),
	}
	e.Open = e.Open || !announced
	e.SetResults(r.Targets, func(name string) (protocol.Outcome, string) { return r.outcome(r.targets[name], now) })
	return e, r.run, nil
}

// isChanging reports whether the job's client or the nodes' schemas say that it can change things. A
// client of release 1.0 says nothing, and a job about which neither says anything counts as changing.
func (r *record) isChanging(readOnly map[[2]string]bool) bool {
	call := &r.contents.Call
	if call.Agent == protocol.PingAgent && call.Action == protocol.PingAction && call.Kill == nil {
		return false
	}
	declared, known := readOnly[[2]string{call.Agent, call.Action}]
	options := protocol.OpenJobOptions(call.ID, r.Options)
	return call.Kill != nil || known && !declared || options != nil && !options.ReadOnly || options == nil && !known
}

// series returns the same number for the calls that a caller repeats unchanged.
func (r *record) series() uint32 {
	// Without a filter, a few nodes were probably named. More are probably a whole fleet, which changes.
	const mostNamed = 100
	call := r.contents.Call
	call.ID, call.Sender, call.Private, call.Locks = "", "", protocol.Digest{}, nil
	text, _ := json.Marshal(call) // It was decoded from JSON.
	if call.Filter.IsZero() && len(r.Targets) <= mostNamed {
		text = append(text, r.contents.Dispatch.Fleet[:]...)
	}
	return seriesOf(text)
}

func seriesOf(text []byte) uint32 {
	digest := protocol.Sum(text)
	return binary.BigEndian.Uint32(digest[:])
}

// runEntries returns a run's entry, with the steps that the history has and those that have changed. If
// no such run is known, the steps are entries of their own.
func (s *Service) runEntries(
	ctx context.Context, view *history.View, id string, changed []*history.Entry,
) ([]*history.Entry, error) {
	stored, err := view.Find(ctx, id)
	if err != nil {
		return nil, err
	}
	var e history.Entry
	if len(stored) > 0 && stored[0].ID == id {
		e = *stored[0]
	}
	gone := false
	r, err := s.loadRun(ctx, id)
	switch {
	case err == nil:
		if err := s.describeRun(ctx, r, &e); err != nil {
			return nil, err
		}
	case !isUnreadable(err):
		return nil, err
	case e.ID == "":
		return changed, nil
	default:
		e.Open = false // Its record is gone, so it cannot change.
		gone = true
	}
	// Nothing keeps a caller from naming another's run, so such a job is not made a step of it.
	var own []*history.Entry
	steps := map[string]*history.Entry{}
	for _, step := range e.Steps {
		kept := *step
		kept.Open = kept.Open && !gone
		steps[step.ID] = &kept
	}
	for _, step := range changed {
		if e.Run != nil && (step.Owner == e.Owner || steps[step.ID] != nil || s.IsAdmin(step.Owner)) {
			steps[step.ID] = step
			e.Changing = e.Changing || step.Changing
		} else {
			own = append(own, step)
		}
	}
	e.Steps = slices.SortedFunc(maps.Values(steps), func(a, b *history.Entry) int {
		return cmp.Or(cmp.Compare(a.Started, b.Started), cmp.Compare(a.ID, b.ID))
	})
	e.Open = e.Open || slices.ContainsFunc(e.Steps, func(step *history.Entry) bool { return step.Open })
	return append(own, &e), nil
}

// describeRun fills in a run's entry, apart from its steps.
func (s *Service) describeRun(ctx context.Context, r *run, e *history.Entry) error {
	e.JobSummary = s.runSummary(r)
	e.Open = e.Run.State == protocol.RunRunning || !s.noteLapse(ctx, r)
	if e.Request == nil {
		first, err := s.log.GetFixed(ctx, r.id+".entry.0")
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
		e.Request = first.Value
	}
	var start protocol.RunStart
	if read := protocol.PeekRunStart(e.Request); read != nil {
		start = *read
	}
	start.Attempt = r.Caller
	text, _ := json.Marshal(start) // It was decoded from JSON.
	e.Series = seriesOf(append(text, r.Playbook...))
	return nil
}
