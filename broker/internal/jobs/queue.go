package jobs

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/base/retry"
	"example.org/muster/internal/wire/protocol"
)

const (
	// Nodes that return together share one claim.
	gatherFor = 20 * time.Millisecond
	// roundEvery is how often every queue is looked at, whatever was missed.
	roundEvery = 10 * time.Second
	// queueFollows is how long a job may be listed as pending before its queue is stored.
	queueFollows = time.Minute
)

// A courier knows which jobs have a queue, and which nodes have just returned.
// Each broker delivers to its own nodes.
type courier struct {
	wake chan struct{}

	mu      sync.Mutex
	queues  map[string]store.Entry[protocol.Millis]
	current bool // Whether queues has been complete.
	arrived map[string]bool
	round   bool // Whether to look at every target.
}

func newCourier() courier {
	return courier{wake: make(chan struct{}, 1), queues: map[string]store.Entry[protocol.Millis]{}, arrived: map[string]bool{}}
}

// enqueue adds a note with a queue. The job is listed as pending before, so
// that no queue is ever unlisted, and again after, to wake every broker.
func (s *Service) enqueue(ctx context.Context, j *job, n note) error {
	if _, err := j.record.parseQueue(n.Queue); err != nil {
		return err
	}
	if _, err := s.pending.Put(ctx, j.id, j.record.Note.At); err != nil {
		return err
	}
	if err := s.add(ctx, j, n); err != nil {
		return err
	}
	_, _ = s.pending.Put(ctx, j.id, j.record.Note.At) // Otherwise the next round finds it.
	return nil
}

// Arrived notes that a node has said hello to this broker.
func (s *Service) Arrived(identity string) {
	c := &s.courier
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.queues) > 0 {
		c.arrived[identity] = true
		signal(c.wake)
	}
}

func (s *Service) watchQueues() {
	c := &s.courier
	s.pending.Watch(s.ctx, "*", func(e store.Entry[protocol.Millis]) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.queues[e.Key] = e; e.Deleted {
			delete(c.queues, e.Key)
		} else {
			c.round = true
		}
	}, func(err error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.current = c.current || err == nil; c.round {
			signal(c.wake)
		}
	})
}

func (s *Service) keepDelivering() {
	c := &s.courier
	ticker := time.NewTicker(roundEvery)
	defer ticker.Stop()
	for retry.Sleep(s.ctx, gatherFor) {
		round := false
		select {
		case <-s.ctx.Done():
			return
		case <-c.wake:
		case <-ticker.C:
			round = true
		}
		c.mu.Lock()
		if !c.current {
			c.mu.Unlock()
			continue
		}
		queues := slices.SortedFunc(maps.Values(c.queues), func(a, b store.Entry[protocol.Millis]) int { return cmp.Compare(a.Value, b.Value) })
		arrived, round := c.arrived, round || c.round
		c.arrived, c.round = map[string]bool{}, false
		c.mu.Unlock()

		// The nodes are chosen once for all jobs: one that connects meanwhile
		// would otherwise get a later job before an earlier.
		present := map[string]string{}
		if len(queues) > 0 {
			present = s.Roster.Local(arrived, round)
		}
		for _, q := range queues {
			if s.deliver(q, present, arrived, round) == nil {
				continue
			}
			retry.Sleep(s.ctx, time.Second)
			c.mu.Lock()
			maps.Copy(c.arrived, arrived)
			c.round = true
			c.mu.Unlock()
			signal(c.wake)
			break
		}
	}
}

// deliver gives one job's queued request to the instances that are present. One
// that has just arrived gets it again, in case its last connection lost it.
func (s *Service) deliver(listed store.Entry[protocol.Millis], present map[string]string, arrived map[string]bool, round bool) error {
	j, release := s.hold(listed.Key)
	defer release()
	due := func(name string) *target {
		t, instance := j.record.targets[name], present[name]
		if t != nil && t.queued && t.result == "" && instance != "" && (t.claim == "" || t.claim == instance && (t.sentTo != instance || arrived[name])) {
			return t
		}
		return nil
	}
	if !round && j.record != nil && j.record.queue != nil && !slices.ContainsFunc(slices.Collect(maps.Keys(present)), func(name string) bool { return due(name) != nil }) {
		return nil
	}
	err := s.refresh(s.ctx, j)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	r := j.record
	if r == nil || r.queue == nil {
		if time.Since(listed.Written) > queueFollows {
			return s.unlist(listed)
		}
		return nil
	}
	waiting := slices.ContainsFunc(r.queue.Targets, func(name string) bool { return r.targets[name].result == "" })
	if !waiting || r.cancelledBy != "" || time.Now().After(r.queue.expires) {
		return s.unlist(listed)
	}

	var claims []protocol.Target
	for _, name := range r.queue.Targets {
		if t := due(name); t != nil && t.claim == "" {
			claims = append(claims, protocol.Target{Identity: name, Instance: present[name]})
		}
	}
	if claims != nil {
		if err := s.add(s.ctx, j, note{Claims: claims}); err != nil {
			return err
		}
	}
	tree := sync.OnceValue(func() protocol.Tree {
		leaves := make([]protocol.Target, len(r.queue.Targets))
		for i, name := range r.queue.Targets {
			leaves[i].Identity = name
		}
		return protocol.NewTree(leaves)
	})
	for i, name := range r.queue.Targets {
		if t := due(name); t != nil && t.claim != "" {
			request := r.queue.request
			request.Proof = tree().Proof(i)
			if err := s.Fleet.Publish(protocol.RequestSubject(protocol.Target{Identity: name, Instance: t.claim}), request.Encode()); err != nil {
				return err
			}
			t.sentTo = t.claim
		}
	}
	return nil
}

func (s *Service) unlist(listed store.Entry[protocol.Millis]) error {
	if err := s.pending.DeleteAt(s.ctx, listed.Key, listed.Revision); !errors.Is(err, store.ErrConflict) {
		return err
	}
	return nil
}
