package jobs

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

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
	// maxConcurrentDeliveries is how many jobs one pass works on at a time.
	maxConcurrentDeliveries = 32
)

// deliveryState tracks which jobs have a request to deliver, and which nodes have just
// connected. Each broker delivers queued and detached requests to its own nodes.
type deliveryState struct {
	wake chan struct{}

	mu       sync.Mutex
	queues   map[string]store.Entry[protocol.Millis]
	loaded   bool // Whether queues has been read from the store.
	arrived  map[string]bool
	starts   map[string][]string // The Hello.Instances of this broker's nodes.
	fullScan bool                // Whether the next pass checks every target.
}

func newDeliveryState() deliveryState {
	return deliveryState{
		wake:    make(chan struct{}, 1),
		queues:  map[string]store.Entry[protocol.Millis]{},
		arrived: map[string]bool{},
		starts:  map[string][]string{},
	}
}

// appendDelivery appends a note with a request to deliver. It lists the key as pending
// first, so that a crash cannot leave a request that no broker looks for. It lists it
// again afterwards, to wake every broker.
func (s *Service) appendDelivery(ctx context.Context, j *job, key string, n note) error {
	if _, err := s.pending.Put(ctx, key, j.record.Note.At); err != nil {
		return err
	}
	if err := s.appendNote(ctx, j, n); err != nil {
		return err
	}
	_, _ = s.pending.Put(ctx, key, j.record.Note.At) // If this fails, the next full scan finds the job.
	return nil
}

// Arrived records that a node has registered with this broker, so that the requests that
// wait for it are delivered. starts is its Hello.Instances.
func (s *Service) Arrived(identity string, starts []string) {
	c := &s.delivery
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.starts, identity)
	invalid := func(instance string) bool { return !protocol.ValidID(instance) }
	if len(starts) <= protocol.MaxInstances && !slices.ContainsFunc(starts, invalid) {
		c.starts[identity] = starts
	}
	if len(c.queues) > 0 {
		c.arrived[identity] = true
		signal(c.wake)
	}
}

// startsOf returns the latest starts of a node's daemon, which end with instance. It
// returns nil if that instance has not declared them.
func (c *deliveryState) startsOf(identity, instance string) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	starts := c.starts[identity]
	if len(starts) == 0 || starts[len(starts)-1] != instance {
		return nil
	}
	return starts
}

// forgetDeparted drops what it knows of the nodes that have left this broker.
func (c *deliveryState) forgetDeparted(isLocal func(identity string) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.starts, func(identity string, _ []string) bool { return !isLocal(identity) })
}

func (s *Service) watchQueues() {
	c := &s.delivery
	s.pending.Watch(s.ctx, ">", func(e store.Entry[protocol.Millis]) {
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

// deliveryLoop sends stored requests to this broker's nodes when they connect.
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
		p := &pass{present: present, arrived: arrived, fullScan: fullScan, busy: map[string]bool{}}
		if deliverAll(queues, func(q store.Entry[protocol.Millis]) error { return s.deliver(q, p) }) == nil {
			continue
		}
		retry.Sleep(s.ctx, time.Second)
		c.mu.Lock()
		maps.Copy(c.arrived, arrived)
		c.fullScan = true
		c.mu.Unlock()
		signal(c.wake)
	}
}

// deliverAll calls deliver for the entries of the pending list, and returns an error if any call
// does. Queued requests go in the list's order, up to the first error. Detached ones go
// concurrently: each takes a dozen operations of the store and soon expires, so on a slow store
// they would expire while they wait for each other.
func deliverAll(pending []store.Entry[protocol.Millis], deliver func(store.Entry[protocol.Millis]) error) error {
	var deliveries errgroup.Group
	deliveries.SetLimit(maxConcurrentDeliveries)
	deliveries.Go(func() error {
		for _, listed := range pending {
			if strings.HasSuffix(listed.Key, detachedSuffix) {
				continue
			}
			if err := deliver(listed); err != nil {
				return err
			}
		}
		return nil
	})
	for _, listed := range pending {
		if strings.HasSuffix(listed.Key, detachedSuffix) {
			deliveries.Go(func() error { return deliver(listed) })
		}
	}
	return deliveries.Wait()
}

// A pass is one round of deliveryLoop.
type pass struct {
	present  map[string]string // The newest instances of the nodes that this round considers.
	arrived  map[string]bool
	fullScan bool
	// busy holds the nodes that are running an older job's queued request. Only deliverQueued uses it.
	busy map[string]bool
}

// deliver sends the request that an entry of the pending list stands for, and removes the
// entry once nothing is left to deliver.
func (s *Service) deliver(listed store.Entry[protocol.Millis], p *pass) error {
	id, isDetached := strings.CutSuffix(listed.Key, detachedSuffix)
	j, release := s.lockJob(id)
	defer release()
	if !p.fullScan && j.record != nil && !p.concerns(j.record) {
		return nil
	}
	err := s.refresh(s.ctx, j)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	var done bool
	switch r := j.record; {
	case r != nil && isDetached && r.detached != nil:
		done, err = s.deliverDetached(j, p)
	case r != nil && !isDetached && r.queue != nil:
		done, err = s.deliverQueued(j, p)
	default:
		done, err = time.Since(listed.Written) > queueWriteTimeout, nil
	}
	if !done {
		return err
	}
	return s.removePending(listed)
}

// concerns reports whether one of the round's nodes may have to be sent a job's request.
func (p *pass) concerns(r *record) bool {
	for name := range p.present {
		if t := r.targets[name]; t != nil && !t.answered() {
			return true
		}
	}
	return false
}

// needsSending reports whether the instance that has a target's claim is connected, and has
// not been sent the request on its present connection.
func (p *pass) needsSending(name string, t *target) bool {
	return t.claim != "" && t.claim == p.present[name] && (t.sentTo != t.claim || p.arrived[name])
}

// send publishes a request to the instance that has a target's claim.
func (s *Service) send(name string, t *target, request protocol.Request, proof, proposalProof []byte) error {
	request.Proof, request.ProposalProof = proof, proposalProof
	subject := protocol.RequestSubject(protocol.Target{Identity: name, Instance: t.claim})
	if err := s.Fleet.Publish(subject, request.Encode()); err != nil {
		return err
	}
	t.sentTo = t.claim
	return nil
}

func (s *Service) removePending(listed store.Entry[protocol.Millis]) error {
	if err := s.pending.DeleteAt(s.ctx, listed.Key, listed.Revision); !errors.Is(err, store.ErrConflict) {
		return err
	}
	return nil
}
