// Package store keeps a broker's state in JetStream, as buckets of typed values.
//
// A write returns once it is synced to disk, in a cluster on a majority of the
// brokers. A read sees every write that has returned, on whichever broker. No
// consumers are used: they would need the cluster's own leader besides each
// stream's, and would outlive a crashed broker.
package store

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"example.org/muster/broker/internal/diskspace"
	"example.org/muster/internal/wire/protocol"
)

var (
	// ErrNotFound reports a key that has no value.
	ErrNotFound = errors.New("no such key")
	// ErrConflict reports that another write came first.
	ErrConflict = errors.New("the key was written meanwhile")
	// ErrNewerFormat reports state that a later release wrote.
	ErrNewerFormat = errors.New("a newer release wrote it; upgrade mcod")
)

const (
	formatKey = "muster.format"
	// operationTimeout is longer than a leader election, which takes up to 9 s.
	operationTimeout = 12 * time.Second
	retryInterval    = 100 * time.Millisecond
)

// Options describe where a store runs.
type Options struct {
	// Replicas is how many brokers keep each bucket.
	Replicas int
	// Majority reports whether a majority of the brokers is reachable. It is nil for
	// a standalone broker.
	Majority func() bool
	// Running, unless nil, reports whether a standalone broker's JetStream still takes
	// writes. It stops when the disk is full or fails.
	Running func() bool
	// Admit, unless nil, may refuse a value for lack of disk space. Otherwise done is
	// called when the write has ended. Deletions need no admission.
	Admit func(p diskspace.Priority, size int64) (done func(), err error)
	// ObserveWrite, unless nil, is told how long each write took, retries included.
	ObserveWrite func(bucket string, took time.Duration)
}

// A Spec declares a bucket.
type Spec struct {
	// Name has lower-case letters only.
	Name string
	// Format is the version of the bucket's keys and values, from 1.
	Format int
	// MaxAge, unless zero, drops a value that long after it was written.
	MaxAge time.Duration
	// Priority says how much of the disk the bucket may use.
	Priority diskspace.Priority
	// Unrestored names a key that a restore leaves out, because its value holds revisions.
	Unrestored string
}

// A Store is a set of buckets. Declare them all, then call Open. Until that has
// returned, and while there is no majority, every operation fails at once with
// a *protocol.Refusal of protocol.CodeNoStore.
type Store struct {
	nc      *nats.Conn
	js      jetstream.JetStream
	opts    Options
	streams []*stream
	open    atomic.Bool
}

// New returns a store on a connection to an account that has JetStream.
func New(nc *nats.Conn, opts Options) (*Store, error) {
	js, err := jetstream.New(nc)
	return &Store{nc: nc, js: js, opts: opts}, err
}

// Clustered reports whether other brokers write to the store too.
func (s *Store) Clustered() bool { return s.opts.Majority != nil }

// Open creates the missing buckets, and then adds each backup file's entries for
// keys that have no value. It can be called again after a failure.
func (s *Store) Open(ctx context.Context, backups ...string) error {
	var all errgroup.Group
	for _, st := range s.streams {
		all.Go(func() error { return s.withRetry(ctx, st.create) })
	}
	if err := all.Wait(); err != nil {
		return err
	}
	for _, path := range backups {
		if err := s.restore(ctx, path); err != nil {
			return fmt.Errorf("restoring %s: %w", path, err)
		}
	}
	s.open.Store(true)
	return nil
}

// Check returns nil if the store is open and has a majority.
func (s *Store) Check() error {
	if err := s.checkMajority(); err != nil {
		return err
	}
	if s.opts.Running != nil && !s.opts.Running() {
		return unavailable("the broker's store has stopped, as on a full disk; see the broker's log")
	}
	if !s.open.Load() {
		return unavailable("the broker's store is starting")
	}
	return nil
}

func (s *Store) checkMajority() error {
	if s.Clustered() && !s.opts.Majority() {
		return unavailable("the store needs a majority of the brokers, and too few are in reach with a working disk")
	}
	return nil
}

func unavailable(why string) error {
	return &protocol.Refusal{Code: protocol.CodeNoStore, Message: why}
}

// admit asks for room for a value. The refusal wraps a *diskspace.NoRoomError.
func (st *stream) admit(size int) (done func(), err error) {
	if st.store.opts.Admit == nil {
		return func() {}, nil
	}
	done, err = st.store.opts.Admit(st.Priority, int64(size))
	if err != nil {
		return nil, noRoom{err}
	}
	return done, nil
}

// noRoom is both a refusal of protocol.CodeNoStore and the error that caused it.
type noRoom struct{ error }

func (e noRoom) Unwrap() []error { return []error{unavailable(e.Error()), e.error} }

// withRetry runs op, and in a cluster retries it during a leader election. op must
// be safe to repeat.
func (s *Store) withRetry(ctx context.Context, op func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, operationTimeout)
	defer cancel()
	limit := operationTimeout
	if s.Clustered() {
		limit = time.Second // A stream without a leader may not answer at all.
	}
	for ; ; limit += limit / 2 {
		if err := s.checkMajority(); err != nil {
			return err
		}
		attempt, stop := context.WithTimeout(ctx, limit)
		err := op(attempt)
		stop()
		if !isTransient(err) {
			return err
		}
		if s.Clustered() {
			select {
			case <-time.After(retryInterval):
				limit = min(limit, 2*time.Second)
				continue
			case <-ctx.Done():
			}
		}
		return unavailable("the broker's store does not answer: " + err.Error())
	}
}

// isTransient reports whether err is a temporary failure of the store, rather than
// a fault in the request.
func isTransient(err error) bool {
	if api, ok := errors.AsType[*jetstream.APIError](err); ok {
		return api.Code >= 500 || api.ErrorCode == codeWriteInFlight || api.ErrorCode == codeNoPeers
	}
	return errors.Is(err, context.DeadlineExceeded) || errors.Is(err, nats.ErrTimeout) ||
		errors.Is(err, nats.ErrNoResponders) || errors.Is(err, jetstream.ErrNoStreamResponse)
}

// Error codes of nats-server that nats.go has no names for.
const (
	codeNoPeers        jetstream.ErrorCode = 10005
	codeWriteInFlight  jetstream.ErrorCode = 10158
	codeWrongSeqInRaft jetstream.ErrorCode = 10164
)

func (st *stream) create(ctx context.Context) error {
	want := jetstream.StreamConfig{
		Name: st.Name, Subjects: []string{st.subject("*", ">")},
		Storage: jetstream.FileStorage, Replicas: st.store.opts.Replicas,
		MaxMsgsPerSubject: 1, MaxAge: st.MaxAge, Duplicates: operationTimeout,
		AllowDirect: true, AllowMsgTTL: true,
		Metadata: map[string]string{formatKey: strconv.Itoa(st.Format)},
	}
	if st.MaxAge > 0 {
		want.Duplicates = min(operationTimeout, st.MaxAge)
	}
	handle, err := st.store.js.Stream(ctx, st.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		_, err = st.store.js.CreateStream(ctx, want)
		return err
	} else if err != nil {
		return err
	}
	have := handle.CachedInfo().Config
	format, _ := strconv.Atoi(have.Metadata[formatKey])
	if err := st.checkFormat(format); err != nil {
		return err
	}
	if format < st.Format || have.Replicas < want.Replicas || have.MaxAge != want.MaxAge {
		_, err = st.store.js.UpdateStream(ctx, want)
	}
	return err
}

func (st *stream) checkFormat(format int) error {
	if format > st.Format {
		return fmt.Errorf("the stored %s have format %d, and this program knows %d: %w",
			st.Name, format, st.Format, ErrNewerFormat)
	}
	return nil
}
