package node

import (
	"time"

	"example.org/muster/agents"
	"example.org/muster/internal/config"
)

var errStopping = agents.ErrStopping

// Close stops the node. Running actions are told to stop, unless soft_shutdown
// lets them finish, and their callers get the results. Those that have a checkpoint are
// left for the next run of the daemon.
func (n *Node) Close() {
	n.reloading.Lock()
	n.counters.draining.Store(true)
	fallback := n.endTrial()
	n.reloading.Unlock()
	n.startDraining()
	c := n.components.Load()
	if c != nil && config.SoftShutdown.Get(c.cfg) {
		n.awaitActions(config.SoftShutdownTimeout.Get(c.cfg))
	}
	n.cancelActions(errStopping)
	n.queue.wait()
	n.mu.Lock()
	n.stopping = true
	n.mu.Unlock()
	n.requests.Wait()
	n.drainOutbox()

	n.cancel()
	if l := n.legacyListener.Load(); l != nil {
		l.Close()
	}
	if n.link != nil {
		n.link.Close()
	}
	n.background.Wait()
	n.outbox.senders.Wait()
	if c != nil {
		c.close()
	}
	if fallback != nil {
		fallback.close()
	}
	if n.lock != nil {
		n.lock.Close()
	}
}

// awaitActions waits until no action runs, or for limit if that is not zero.
func (n *Node) awaitActions(limit time.Duration) {
	var expired <-chan time.Time
	if limit > 0 {
		expired = time.After(limit)
	}
	for range maxActions {
		select {
		case n.actionSlots <- struct{}{}:
		case <-expired:
			return
		}
	}
}
