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
	// deliveryDelay lets nodes that reconnect together be claimed in one write.
	deliveryDelay = 20 * time.Millisecond
	// fullScanInterval is how often all queued requests are checked, in case an
	// event was missed.
	fullScanInterval = 10 * time.Second
	// queueWriteTimeout is how long a job may be listed as pending before its queue is stored.
	queueWriteTimeout = time.Minute
)

// deliveryState tracks which jobs have a queued request, and which nodes have just
// connected. Each broker delivers queued requests to its own nodes.
type deliveryState struct {
	wake chan struct{}

	mu       sync.Mutex
	queues   map[string]store.Entry[protocol.Millis]
	loaded   bool // Whether queues has been read from the store.
	arrived  map[string]bool
	fullScan bool // Whether the next pass checks every target.
}

func newDeliveryState() deliveryState {
	return deliveryState{
		wake:    make(chan struct{}, 1),
		queues:  map[string]store.Entry[protocol.Millis]{},
		arrived: map[string]bool{},
	}
}

// enqueue appends a note with a queued request. It marks the job as pending first,
// so that a crash cannot leave a queued request that no broker looks for. It marks
// it again afterwards, to wake every broker.
func (s *Service) enqueue(ctx context.Context, j *job, n note) error {
	if _, err := j.record.parseQueue(n.Queue); err != nil {
		return err
	}
	if _, err := s.pending.Put(ctx, j.id, j.record.Note.At); err != nil {
		return err
	}
	if err := s.appendNote(ctx, j, n); err != nil {
		return err
	}
	_, _ = s.pending.Put(ctx, j.id, j.record.Note.At) // If this fails, the next full scan finds the job.
	return nil
}

// Arrived records that a node has registered with this broker, so that its queued
// requests are delivered.
func (s *Service) Arrived(identity string) {
	c := &s.delivery
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.queues) > 0 {
		c.arrived[identity] = true
		signal(c.wake)
	}
}

func (s *Service) watchQueues() {
	c := &s.delivery
	s.pending.Watch(s.ctx, "*", func(e store.Entry[protocol.Millis]) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.queues[e.Key] = e
		if e.Deleted {
			delete(c.queues, e.Key)
		} else {
			c.fullScan = true
		}
	}, func(err error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.loaded = c.loaded || err == nil
		if c.fullScan {
			signal(c.wake)
		}
	})
}

// deliveryLoop sends queued requests to this broker's nodes when they connect,
// oldest job first.
func (s *Service) deliveryLoop() {
	c := &s.delivery
	ticker := time.NewTicker(fullScanInterval)
	defer ticker.Stop()
	for retry.Sleep(s.ctx, deliveryDelay) {
		fullScan := false
		select {
		case <-s.ctx.Done():
			return
		case <-c.wake:
		case <-ticker.C:
			fullScan = true
		}
		c.mu.Lock()
		if !c.loaded {
			c.mu.Unlock()
			continue
		}
		queues := slices.SortedFunc(maps.Values(c.queues),
			func(a, b store.Entry[protocol.Millis]) int { return cmp.Compare(a.Value, b.Value) })
		arrived, fullScan := c.arrived, fullScan || c.fullScan
		c.arrived, c.fullScan = map[string]bool{}, false
		c.mu.Unlock()

		// The connected nodes are read once for all jobs. Otherwise a node that
		// connects during the pass could get a later job before an earlier one.
		present := map[string]string{}
		if len(queues) > 0 {
			present = s.Roster.Local(arrived, fullScan)
		}
		for _, q := range queues {
			if s.deliver(q, present, arrived, fullScan) == nil {
				continue
			}
			retry.Sleep(s.ctx, time.Second)
			c.mu.Lock()
			maps.Copy(c.arrived, arrived)
			c.fullScan = true
			c.mu.Unlock()
			signal(c.wake)
			break
		}
	}
}

// deliver sends one job's queued request to the connected instances. An instance
// that has just reconnected gets it again, in case the request was lost with its
// previous connection.
func (s *Service) deliver(
	listed store.Entry[protocol.Millis], present map[string]string, arrived map[string]bool, fullScan bool,
) error {
	j, release := s.lockJob(listed.Key)
	defer release()
	now := time.Now()
	due := func(name string) *target {
		t, instance := j.record.targets[name], present[name]
		if t == nil || !t.queued || t.result != "" || instance == "" {
			return nil
		}
		needsSending := t.sentTo != instance || arrived[name]
		if t.claim == "" && now.Before(t.deadline.at) || t.claim == instance && needsSending {
			return t
		}
		return nil
	}
	if !fullScan && j.record != nil && j.record.queue != nil {
		isDue := func(name string) bool { return due(name) != nil }
		if !slices.ContainsFunc(slices.Collect(maps.Keys(present)), isDue) {
			return nil
		}
	}
	err := s.refresh(s.ctx, j)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	r := j.record
	if r == nil || r.queue == nil {
		if time.Since(listed.Written) > queueWriteTimeout {
			return s.removePending(listed)
		}
		return nil
	}
	waiting := slices.ContainsFunc(r.queue.Targets, func(name string) bool { return r.targets[name].result == "" })
	if !waiting || r.cancelledBy != "" || time.Now().After(r.queue.expires) {
		return s.removePending(listed)
	}

	var claims []protocol.Target
	for _, name := range r.queue.Targets {
		if t := due(name); t != nil && t.claim == "" {
			claims = append(claims, protocol.Target{Identity: name, Instance: present[name]})
		}
	}
	if claims != nil {
		if err := s.appendNote(s.ctx, j, note{Claims: claims}); err != nil {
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
			subject := protocol.RequestSubject(protocol.Target{Identity: name, Instance: t.claim})
			if err := s.Fleet.Publish(subject, request.Encode()); err != nil {
				return err
			}
			t.sentTo = t.claim
		}
	}
	return nil
}

func (s *Service) removePending(listed store.Entry[protocol.Millis]) error {
	if err := s.pending.DeleteAt(s.ctx, listed.Key, listed.Revision); !errors.Is(err, store.ErrConflict) {
		return err
	}
	return nil
}
