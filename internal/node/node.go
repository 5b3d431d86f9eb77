// Package node is the daemon that runs on every managed host. Start at
// [Node.Serve], the pipeline through which every request passes.
package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	"github.com/rs/zerolog"

	"example.org/muster/agents"
	"example.org/muster/internal/config"
	"example.org/muster/internal/data/secrets"
	"example.org/muster/internal/node/journal"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

// Options configure a node.
type Options struct {
	// Config may still hold references to secrets; the node resolves them.
	Config *config.Config
	Log    zerolog.Logger
	// Agents are the compiled agents, beside rpcutil and data.
	Agents []agents.Factory
	// Unlocked leaves the state directory unlocked. It saves a descriptor where
	// nobody else can know the directory, as in a temporary lab.
	Unlocked bool
	// Observer, unless nil, is told how long requests and actions take.
	Observer Observer
}

// An Observer records durations for metrics. Its methods are called concurrently.
type Observer interface {
	ObserveRequest(took time.Duration)
	ObserveAction(outcome protocol.Outcome, took time.Duration)
}

// A Node is one running daemon.
type Node struct {
	self      protocol.Target
	log       zerolog.Logger
	started   time.Time
	factories []agents.Factory
	lock      *flock.Flock
	journal   *journal.Journal
	counters  counters
	observer  Observer // Nil if nothing records durations.

	setup     atomic.Pointer[setup]
	reloading sync.Mutex

	link       *bus.Link // Nil on a node that is only on MCollective's middleware.
	registry   registry
	outbox     outbox
	queue      queue
	strangers  strangers
	noise      noise
	stopLegacy func()

	life    context.Context // Ends last, on Close.
	end     context.CancelFunc
	actions context.Context // Ends when running actions must stop.
	abort   context.CancelCauseFunc
	slots   chan struct{} // One for each running action.
	intake  chan struct{} // One for each request under way.

	mu       sync.Mutex
	stopping bool
	requests sync.WaitGroup
	chores   sync.WaitGroup
}

const (
	maxActions  = 64
	maxRequests = 4 * maxActions
	// pollEvery leaves a second to register in, within 5 s of a change.
	pollEvery = 4 * time.Second
)

var errStopping = errors.New("the node is shutting down")

// Start starts a node. It returns without waiting for a broker.
func Start(ctx context.Context, opts Options) (_ *Node, err error) {
	cfg := opts.Config
	n := &Node{
		self: protocol.Target{Identity: config.Identity.Get(cfg), Instance: protocol.NewID()},
		log:  opts.Log, started: time.Now(), factories: opts.Agents, observer: opts.Observer,
		slots: make(chan struct{}, maxActions), intake: make(chan struct{}, maxRequests),
		registry: registry{changed: make(chan struct{}, 1), joined: make(chan struct{})},
	}
	if !protocol.ValidName(n.self.Identity) {
		return nil, fmt.Errorf("%q cannot be an identity: set one of letters, digits and _ . - in %s", n.self.Identity, cfg.File())
	}
	n.life, n.end = context.WithCancel(context.Background())
	n.actions, n.abort = context.WithCancelCause(n.life)
	defer func() {
		if err != nil {
			n.Close()
		}
	}()

	unfinished, err := n.openState(cfg, opts.Unlocked)
	if err != nil {
		return nil, err
	}
	resolver := secrets.New(cfg)
	if err := resolver.ResolveConfig(ctx); err != nil {
		return nil, err
	}
	if usesNATS(cfg) {
		if n.link, err = n.newLink(cfg); err != nil {
			return nil, err
		}
	}
	s, err := n.newSetup(ctx, cfg, resolver)
	if err != nil {
		return nil, err
	}
	n.setup.Store(s)
	n.recover(unfinished)
	if n.link != nil {
		n.listen(cfg)
	}
	if n.stopLegacy, err = n.startLegacy(ctx, cfg); err != nil {
		return nil, err
	}
	n.chores.Go(n.poll)
	return n, nil
}

func (n *Node) openState(cfg *config.Config, unlocked bool) (unfinished []journal.Entry, err error) {
	dir := config.StateDir.Get(cfg)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("making the state directory: %w; set statedir to one that this user may write", err)
	}
	if !unlocked {
		lock := flock.New(filepath.Join(dir, "mcod.lock"))
		if got, err := lock.TryLock(); err != nil {
			return nil, fmt.Errorf("locking the state directory: %w", err)
		} else if !got {
			return nil, fmt.Errorf("another mcod is already running on the state directory %s", dir)
		}
		n.lock = lock
	}
	n.journal, unfinished, err = journal.Open(filepath.Join(dir, "requests"), config.MaxQueue.Get(cfg))
	return unfinished, err
}

// poll notices changed facts, classes and agents.
func (n *Node) poll() {
	const pruneEvery = 8
	tick := time.NewTicker(pollEvery)
	defer tick.Stop()
	for round := 1; ; round++ {
		select {
		case <-n.actions.Done():
			return
		case <-tick.C:
		}
		if n.setup.Load().poll(n.actions) {
			n.registry.announce()
		}
		if round%pruneEvery == 0 {
			n.journal.Prune(time.Now())
		}
	}
}

// Reload takes on a new configuration: its provider, policies, audit log, facts,
// secrets and agents. Running actions finish under the old one. The identity,
// the state directory, the collectives and the brokers stay as they are. If it
// fails, nothing has changed.
func (n *Node) Reload(ctx context.Context, cfg *config.Config) error {
	n.reloading.Lock()
	defer n.reloading.Unlock()
	old := n.setup.Load()
	if err := old.cfg.CheckReload(cfg); err != nil {
		return err
	}
	resolver := secrets.New(cfg)
	if err := resolver.ResolveConfig(ctx); err != nil {
		return err
	}
	s, err := n.newSetup(ctx, cfg, resolver)
	if err != nil {
		return err
	}
	n.mu.Lock()
	n.setup.Store(s)
	n.mu.Unlock()
	n.registry.announce()
	n.chores.Go(func() {
		old.users.Wait()
		old.close()
	})
	return nil
}

// enter counts a request as under way, and returns the setup to serve it with.
// It returns nil once the node has stopped waiting for requests.
func (n *Node) enter() *setup {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.stopping {
		return nil
	}
	s := n.setup.Load()
	s.users.Add(1)
	n.requests.Add(1)
	return s
}

func (n *Node) leave(s *setup) {
	s.users.Done()
	n.requests.Done()
}

// Close stops the node. Running actions are told to stop, unless soft_shutdown
// lets them finish, and their callers get the results.
func (n *Node) Close() {
	s := n.setup.Load()
	n.counters.draining.Store(true)
	if s != nil && config.SoftShutdown.Get(s.cfg) {
		n.awaitActions(config.SoftShutdownTimeout.Get(s.cfg))
	}
	n.abort(errStopping)
	n.queue.wait()
	n.mu.Lock()
	n.stopping = true
	n.mu.Unlock()
	n.requests.Wait()
	n.outbox.settle(2 * time.Second)

	n.end()
	if n.stopLegacy != nil {
		n.stopLegacy()
	}
	if n.link != nil {
		n.link.Close()
	}
	n.chores.Wait()
	n.outbox.senders.Wait()
	if s != nil {
		s.close()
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
		case n.slots <- struct{}{}:
		case <-expired:
			return
		}
	}
}
