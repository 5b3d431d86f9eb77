// Package node is the daemon that runs on every managed host. Start at
// [Node.Serve], the pipeline through which every request passes.
package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	"github.com/rs/zerolog"
	"golang.org/x/time/rate"

	"example.org/muster/agents"
	"example.org/muster/internal/agent/supervisor"
	"example.org/muster/internal/base/runner"
	"example.org/muster/internal/config"
	"example.org/muster/internal/legacy/listener"
	"example.org/muster/internal/node/journal"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

// Options configure a node.
type Options struct {
	// Config may still hold references to secrets; the node resolves them.
	Config *config.Config
	Log    zerolog.Logger
	// Agents are the compiled-in agents, in addition to rpcutil, data and bundle.
	Agents []agents.Factory
	// Unlocked skips locking the state directory. That saves a file descriptor where
	// no other daemon can know the directory, as in a temporary lab.
	Unlocked bool
	// FixedFiles stops the node from looking for changed facts, classes and agents.
	FixedFiles bool
	// Observer, unless nil, is told how long requests and actions take.
	Observer Observer
	// Supervisor, unless nil, is shared with the other nodes of this process.
	Supervisor *supervisor.Supervisor
	// OnConfig, unless nil, is given each configuration that comes into force, with the bundle's settings.
	OnConfig func(*config.Config)
	// CheckBundle, unless nil, can refuse the configuration that a new bundle would bring.
	CheckBundle func(*config.Config) error
	// AwaitTurn, unless nil, can delay the work on each request, for the sake of the other nodes
	// of this process.
	AwaitTurn func()
}

// An Observer records durations for metrics. Its methods are called concurrently.
type Observer interface {
	ObserveRequest(took time.Duration)
	ObserveAction(outcome protocol.Outcome, took time.Duration)
}

// A Node is one running daemon.
type Node struct {
	self      protocol.Target
	starts    []string // The latest instances that used this journal, ending with this one.
	log       zerolog.Logger
	started   time.Time
	factories []agents.Factory
	lock      *flock.Flock
	journal   *journal.Journal
	counters  counters
	observer  Observer // Nil if nothing records durations.
	awaitTurn func()   // Nil if the node has its process to itself.

	supervisor *supervisor.Supervisor
	// commandsDir holds a directory for each request that has a supervised command.
	commandsDir string

	// components is replaced by each reload.
	components atomic.Pointer[components]
	// reloading is held for the whole of Reload or a change of bundle, and while Close marks the
	// node as draining. So neither is under way, or starts, once Close has begun.
	reloading sync.Mutex
	bundles   bundles
	onConfig  func(*config.Config)
	// lastReload is nil until the daemon has tried to reload.
	lastReload atomic.Pointer[ReloadReport]

	link       *bus.Link // It is nil on a node that uses only MCollective's middleware.
	registrar  registrar
	outbox     outbox
	answers    recentAnswers
	fetches    fetchLimits
	blockRate  *rate.Limiter
	queue      queue
	barred     barredRequests
	active     activeRequests
	earlyKills earlyKills
	// legacyListener is nil until the node listens on MCollective's middleware.
	legacyListener atomic.Pointer[listener.Listener]
	// refusalLimiter limits the refusals that anyone can cause without a key.
	// Otherwise a broker could fill every node's disk with audit lines, after which
	// no request could be audited or run.
	refusalLimiter logLimiter

	// ctx ends late in Close, after the last results have been sent.
	ctx    context.Context
	cancel context.CancelFunc
	// draining ends when Close begins.
	draining      context.Context
	startDraining context.CancelFunc
	// actionCtx ends when running actions must stop.
	actionCtx     context.Context
	cancelActions context.CancelCauseFunc

	actionSlots chan struct{} // A semaphore for running actions.
	workers     workers

	mu         sync.Mutex
	stopping   bool
	requests   sync.WaitGroup
	background sync.WaitGroup
}

const (
	maxActions  = 64
	maxRequests = 4 * maxActions
	// pollInterval leaves one second for registering, so that the roster has a change
	// within 5 s.
	pollInterval = 4 * time.Second
)

// Start starts a node. It returns without waiting for a broker.
func Start(ctx context.Context, opts Options) (_ *Node, err error) {
	cfg := opts.Config
	n := &Node{
		self: protocol.Target{Identity: config.Identity.Get(cfg), Instance: protocol.NewID()},
		log:  opts.Log, started: time.Now(), factories: opts.Agents, observer: opts.Observer, onConfig: opts.OnConfig,
		awaitTurn:   opts.AwaitTurn,
		actionSlots: make(chan struct{}, maxActions),
		workers:     workers{slots: make(chan struct{}, maxRequests), next: make(chan Incoming)},
		fetches:     newFetchLimits(),
		blockRate:   newBlockRate(),
		registrar:   registrar{changed: make(chan struct{}, 1), joined: make(chan struct{})},
	}
	if !protocol.ValidName(n.self.Identity) {
		return nil, fmt.Errorf("%q cannot be an identity: set one of letters, digits and _ . - in %s",
			n.self.Identity, cfg.File())
	}
	n.bundles.check = opts.CheckBundle
	n.supervisor = cmp.Or(opts.Supervisor, &supervisor.Supervisor{})
	n.commandsDir, err = filepath.Abs(filepath.Join(config.StateDir.Get(cfg), "commands"))
	if err != nil {
		return nil, err
	}
	n.ctx, n.cancel = context.WithCancel(n.supervisor.Track(context.Background(), processesDir(cfg)))
	n.draining, n.startDraining = context.WithCancel(n.ctx)
	n.actionCtx, n.cancelActions = context.WithCancelCause(n.ctx)
	defer func() {
		if err != nil {
			n.Close()
		}
	}()

	unfinished, err := n.openState(cfg, opts.Unlocked)
	if err != nil {
		return nil, err
	}
	orphans := runner.StopOrphans(processesDir(cfg))
	undone, err := n.openBundles(opts.Config)
	if err != nil {
		return nil, err
	}
	from := origin{opts.Config, n.confirmedBundle(opts.Config)}
	cfg, resolver, err := n.configure(ctx, from.own, from.bundle)
	if err != nil {
		return nil, err
	}
	if usesNATS(cfg) {
		n.link, err = n.newLink(cfg)
		if err != nil {
			return nil, err
		}
	}
	c, err := n.newComponents(ctx, from, cfg, resolver, nil)
	if err != nil {
		return nil, err
	}
	n.switchTo(c)
	if undone != nil {
		n.auditUndone(undone)
	}
	n.adoptAnsweredCommands(unfinished)
	n.resumeUnfinished(unfinished, orphans)
	if n.link != nil {
		n.listen(cfg)
	}
	if err := n.startLegacy(cfg); err != nil {
		return nil, err
	}
	n.background.Go(func() { n.poll(opts.FixedFiles) })
	return n, nil
}

func lockFile(cfg *config.Config) string { return filepath.Join(config.StateDir.Get(cfg), "mcod.lock") }

// IsRunning reports whether a daemon may be running on the configuration's state directory.
func IsRunning(cfg *config.Config) bool {
	lock := flock.New(lockFile(cfg), flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	locked, err := lock.TryLock()
	return !locked && !errors.Is(err, fs.ErrNotExist)
}

// openState locks the state directory and opens the journal. It returns the requests
// that the previous run of the daemon left unfinished.
func (n *Node) openState(cfg *config.Config, unlocked bool) (unfinished []journal.Entry, err error) {
	dir := config.StateDir.Get(cfg)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("making the state directory: %w; set statedir to one that this user may write", err)
	}
	if !unlocked {
		lock := flock.New(lockFile(cfg))
		locked, err := lock.TryLock()
		if err != nil {
			return nil, fmt.Errorf("locking the state directory: %w", err)
		}
		if !locked {
			return nil, fmt.Errorf("another mcod is already running on the state directory %s", dir)
		}
		n.lock = lock
	}
	if err := n.earlyKills.load(filepath.Join(dir, "kills")); err != nil {
		return nil, err
	}
	requests := filepath.Join(dir, "requests")
	n.journal, unfinished, err = journal.Open(requests, config.MaxQueue.Get(cfg))
	if err == nil {
		n.starts = n.recordStart(requests)
	}
	return unfinished, err
}
