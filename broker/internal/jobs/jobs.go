// Package jobs keeps a broker's job records, and delivers queued and detached requests.
//
// A job is a log in the store, under keys that start with its id: a header,
// followed by notes and batches of reply frames. Brokers only append to the log,
// and each computes the same record from it, so they need no locks between them.
// This package verifies no signatures; the client that reads a record does.
package jobs

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"example.org/muster/broker/internal/history"
	"example.org/muster/broker/internal/roster"
	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

// Options configure a Service.
type Options struct {
	Store  *store.Store
	Roster *roster.Roster
	Log    zerolog.Logger
	// Fleet is the service's dedicated connection to the nodes' account.
	Fleet *nats.Conn
	Guard bus.Guard
	// IsLocal reports whether a node is, or recently was, connected to this broker.
	// Every broker of a cluster receives every reply, and stores only those of its
	// local nodes.
	IsLocal func(identity string) bool
	// IsAdmin reports whether a caller may cancel everyone's jobs, and resume their runs.
	IsAdmin func(caller string) bool
	// MayReadAll reports whether a caller may see everyone's jobs and runs.
	MayReadAll func(caller string) bool
	// Announce is told of each job's events, and must not block.
	Announce func(protocol.Event)
	// MaxAge, MaxSize and MaxCount limit the records.
	MaxAge   time.Duration
	MaxSize  int64
	MaxCount int
	History  history.Limits
}

// A Service is safe for concurrent use.
type Service struct {
	Options
	ctx      context.Context
	started  time.Time
	log      *store.Bucket[[]byte]
	pending  *store.Bucket[protocol.Millis] // When each job that has a request to deliver started.
	tasks    sync.WaitGroup
	written  atomic.Int64 // Bytes since the last sweep.
	sweep    chan struct{}
	delivery deliveryState

	history   *history.History
	archiving sync.Mutex
	archived  atomic.Uint64 // The history's mark when this broker last read it.
	behind    chan struct{} // Signalled when a search has found the history far behind the log.

	mu         sync.Mutex
	jobs       map[string]*job
	lastCached int // The number of jobs after the last eviction.
	// Frames for unknown job ids have a separate budget, so that they cannot use up
	// the budget of real jobs.
	known, unknown budget
}

// New declares the service's buckets, and starts to listen for replies. Its work
// ends with ctx; see Run.
func New(ctx context.Context, opts Options) (*Service, error) {
	s := &Service{
		Options: opts, ctx: ctx, started: time.Now(),
		log:     store.Declare[[]byte](opts.Store, store.Spec{Name: "jobs", Format: 1}),
		pending: store.Declare[protocol.Millis](opts.Store, store.Spec{Name: "queues", Format: 1}),
		sweep:   make(chan struct{}, 1), delivery: newDeliveryState(), jobs: map[string]*job{},
		known: newBudget(256 << 20), unknown: newBudget(96 << 20), behind: make(chan struct{}, 1),
	}
	var err error
	if s.history, err = history.New(opts.Store, opts.History); err != nil {
		return nil, err
	}
	sub, err := opts.Fleet.Subscribe(protocol.AllReplies, s.receive)
	if err != nil {
		return nil, err
	}
	return s, sub.SetPendingLimits(-1, 256<<20)
}

// Run delivers queued requests, keeps the history and drops old records, until the service ends.
func (s *Service) Run() {
	s.tasks.Go(s.watchQueues)
	s.tasks.Go(s.deliveryLoop)
	s.tasks.Go(s.archiveLoop)
	s.tasks.Go(s.memoryLoop)
	s.retentionLoop()
	s.mu.Lock() // Taking the lock waits for any spawn that is about to start a task.
	defer s.tasks.Wait()
	s.mu.Unlock()
}

// spawn runs a task unless the service has ended. The caller holds s.mu.
func (s *Service) spawn(task func()) {
	if s.ctx.Err() == nil {
		s.tasks.Go(task)
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
