// Package jobs keeps a broker's job records, and delivers queued requests.
//
// A job is a log in the store, under keys that start with its id: an opening,
// then notes and batches of frames. Brokers only append to it, and each works
// out the same record from it, so they need no locks between them. Nothing here
// verifies a signature; whoever reads a record does.
package jobs

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"example.org/muster/broker/internal/roster"
	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

// idleFor is how long a job that is not in use stays in memory.
const idleFor = 30 * time.Second

// Options configure a Service.
type Options struct {
	Store  *store.Store
	Roster *roster.Roster
	Log    zerolog.Logger
	// Fleet is a connection of the service's own to the nodes' account.
	Fleet *nats.Conn
	Guard bus.Guard
	// Mine reports whether a node is, or just was, connected to this broker.
	// Every broker of a cluster sees every reply, and stores its own nodes'.
	Mine func(identity string) bool
	// Admin reports whether a caller may see everyone's jobs.
	Admin func(caller string) bool
	// Announce is told of each job's events, and must not block.
	Announce func(protocol.Event)
	MaxAge   time.Duration
	MaxSize  int64
}

// A Service is safe for concurrent use.
type Service struct {
	Options
	ctx     context.Context
	log     *store.Bucket[[]byte]
	pending *store.Bucket[protocol.Millis] // When each job that has a queue started.
	tasks   sync.WaitGroup
	written atomic.Int64 // Bytes since the last sweep.
	sweep   chan struct{}
	courier courier

	mu   sync.Mutex
	jobs map[string]*job
	// Frames of jobs that may not exist are bounded apart, so that they cannot
	// crowd out the others.
	known, unknown budget
}

// A job is an id that is in use here. It may turn out to have no record.
type job struct {
	id string

	// Under Service.mu.
	users    int
	used     time.Time
	exists   bool
	held     []heldFrame
	draining bool

	mu     sync.Mutex // Held across the store's operations.
	record *record
	cursor uint64
	stored int64 // The bytes of frames that this broker has stored.
}

// New declares the service's buckets, and starts to listen for replies. Its work
// ends with ctx; see Run.
func New(ctx context.Context, opts Options) (*Service, error) {
	s := &Service{
		Options: opts, ctx: ctx,
		log:     store.Declare[[]byte](opts.Store, store.Spec{Name: "jobs", Format: 1}),
		pending: store.Declare[protocol.Millis](opts.Store, store.Spec{Name: "queues", Format: 1}),
		sweep:   make(chan struct{}, 1), courier: newCourier(), jobs: map[string]*job{},
		known: newBudget(256 << 20), unknown: newBudget(96 << 20),
	}
	sub, err := opts.Fleet.Subscribe(protocol.AllReplies, s.receive)
	if err != nil {
		return nil, err
	}
	return s, sub.SetPendingLimits(-1, 256<<20)
}

// Run delivers queued requests and drops old records, until the service ends.
func (s *Service) Run() {
	s.tasks.Go(s.watchQueues)
	s.tasks.Go(s.keepDelivering)
	s.keepSweeping()
	s.mu.Lock() // Whoever saw a live context has started its task.
	defer s.tasks.Wait()
	s.mu.Unlock()
}

// spawn runs a task unless the service has ended. The caller holds s.mu.
func (s *Service) spawn(task func()) {
	if s.ctx.Err() == nil {
		s.tasks.Go(task)
	}
}

// entry returns the job with an id, which is added if need be. The caller holds s.mu.
func (s *Service) entry(id string) *job {
	j := s.jobs[id]
	if j == nil {
		j = &job{id: id}
		s.jobs[id] = j
	}
	j.used = time.Now()
	return j
}

// hold returns a job, locked and kept in memory until release.
func (s *Service) hold(id string) (j *job, release func()) {
	s.mu.Lock()
	j = s.entry(id)
	j.users++
	s.mu.Unlock()
	j.mu.Lock()
	return j, func() {
		exists := j.record != nil
		j.mu.Unlock()
		s.mu.Lock()
		defer s.mu.Unlock()
		j.users--
		if j.exists = j.exists || exists; !j.exists && j.users == 0 && !j.draining {
			delete(s.jobs, id)
		}
	}
}

func (s *Service) forgetIdle() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, j := range s.jobs {
		if j.users == 0 && !j.draining && time.Since(j.used) > idleFor {
			delete(s.jobs, id)
		}
	}
}

// refresh reads what was added to a job's log, or returns store.ErrNotFound.
func (s *Service) refresh(ctx context.Context, j *job) error {
	if j.record == nil {
		for e, err := range s.log.Scan(ctx, j.id+".open.>", 0) {
			var o opening
			if err == nil {
				err = json.Unmarshal(e.Value, &o)
			}
			if err == nil {
				j.record, err = newRecord(o)
			}
			if err != nil {
				return err
			}
			j.cursor = e.Revision
			break
		}
	}
	if j.record == nil {
		return store.ErrNotFound
	}
	for e, err := range s.log.Scan(ctx, j.id+".note.*", j.cursor) {
		var n note
		if err == nil {
			err = json.Unmarshal(e.Value, &n)
		}
		if err != nil {
			return err
		}
		j.record.apply(&n)
		j.cursor = e.Revision
	}
	return nil
}

func (s *Service) write(ctx context.Context, key string, value []byte) (uint64, error) {
	if s.written.Add(int64(len(value))) > s.MaxSize/16 {
		signal(s.sweep)
	}
	return s.log.Put(ctx, key, value)
}

func entryKey(id, kind string) string { return id + "." + kind + "." + protocol.NewID()[:16] }

// add appends a note to a job that has a record, and brings that up to date.
func (s *Service) add(ctx context.Context, j *job, n note) error {
	now := time.Now()
	n.At = protocol.At(now)
	value, _ := json.Marshal(n) // Strings and numbers always encode.
	revision, err := s.write(ctx, entryKey(j.id, "note"), value)
	if err != nil {
		return err
	}
	finished := j.record.finished(now)
	if err := s.refresh(ctx, j); err != nil {
		return err
	}
	// If a later note is another broker's, so is the announcement.
	if !finished && j.cursor == revision && j.record.cancelledBy == "" && j.record.finished(now) {
		s.announce("finished", j.record)
	}
	return nil
}

func (s *Service) announce(what string, r *record) {
	now := time.Now()
	s.Announce(protocol.Event{Time: protocol.At(now), Type: what, Job: new(r.summary(now))})
}

// A listing is what the key of a job's opening says, so that jobs can be listed
// without reading any.
type listing struct {
	id, owner string
	started   protocol.Millis
}

func (l listing) key() string {
	return l.id + ".open." + protocol.Token(l.owner) + "." + strconv.FormatInt(int64(l.started), 10)
}

// list returns the jobs of one owner, or of "*" for all, oldest first.
func (s *Service) list(ctx context.Context, owner string) ([]listing, error) {
	keys, err := s.log.Keys(ctx, "*.open."+protocol.Token(owner)+".*")
	if err != nil {
		return nil, err
	}
	all := make([]listing, 0, len(keys))
	for _, key := range keys {
		parts := strings.Split(key, ".")
		started, err := strconv.ParseInt(parts[3], 10, 64)
		if err != nil {
			return nil, errors.New("the job store has a damaged key: " + key)
		}
		all = append(all, listing{parts[0], protocol.Name(parts[2]), protocol.Millis(started)})
	}
	slices.SortFunc(all, func(a, b listing) int { return cmp.Or(cmp.Compare(a.started, b.started), cmp.Compare(a.id, b.id)) })
	// A job that was opened on two brokers at once has two openings.
	seen := make(map[string]bool, len(all))
	return slices.DeleteFunc(all, func(l listing) bool {
		twice := seen[l.id]
		seen[l.id] = true
		return twice
	}), nil
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
