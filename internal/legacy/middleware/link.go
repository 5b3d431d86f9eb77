// Package middleware carries MCollective's messages over ActiveMQ, RabbitMQ or
// Redis, under the names that MCollective gives its destinations there.
package middleware

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"example.org/muster/internal/base/retry"
)

// An AddressKind says who receives a message.
type AddressKind uint8

// The kinds of address. The comments say what an Address's Name holds for each.
const (
	Everyone   AddressKind = iota // An agent.
	OneNode                       // An identity.
	ReplyQueue                    // A destination as the middleware spells it.
)

// An Address is a destination, whichever the middleware.
type Address struct {
	For        AddressKind
	Collective string
	Name       string
}

// An Outgoing message expires a little after its TTL.
type Outgoing struct {
	To      Address
	ReplyTo string
	TTL     time.Duration
	Body    []byte
}

// An Incoming is a received message. If it could not be decoded, only Err is set.
type Incoming struct {
	ReplyTo string
	Body    []byte
	Err     error
}

// A Server is one member of a pool: a [Stomp] or a [Redis].
type Server interface {
	address() string
	inbox(collective, identity string) string
	dial(ctx context.Context, o *Options) (session, error)
}

// A session is one connection to a Server.
type session interface {
	// subscribe returns once messages will be delivered. It may be repeated,
	// but is not called concurrently.
	subscribe(context.Context, Address) error
	publish(context.Context, Outgoing) error
	// record stores a node's registration. Only Redis supports it.
	record(ctx context.Context, identity string, r Record) error
	// ping returns once the server has answered on the connection that delivers messages.
	ping(context.Context) error
	wait() error
	close()
}

// Options configure a Link.
type Options struct {
	Pool      []Server
	Randomize bool
	Identity  string
	// DialTimeout bounds each attempt, and the pause after the whole pool has
	// failed doubles from MinDelay to MaxDelay.
	DialTimeout, MinDelay, MaxDelay time.Duration
	// MaxBody is the size of the largest message delivered.
	MaxBody int
	// Deliver is called with one message at a time. The next is not read until it returns.
	Deliver func(Incoming)
	// Changed, if set, is told of each connection, with a nil error, and of
	// each failure.
	Changed func(address string, err error)
}

// A Link keeps a connection to one server of a pool, with its subscriptions. It
// is safe for concurrent use.
type Link struct {
	options Options
	ctx     context.Context
	stop    context.CancelFunc
	stopped chan struct{}

	subscribing sync.Mutex // Held over the round trips that change wanted or current.
	wanted      []Address

	mu       sync.Mutex
	current  session
	server   Server        // It is that of the current session.
	up       chan struct{} // Closed while there is a current session.
	failures map[string]error
}

// steadyAfter is how long a connection must last for the delay to start over.
const steadyAfter = 10 * time.Second

// Open starts connecting, and subscribes to wanted on each connection.
func Open(o Options, wanted ...Address) *Link {
	if o.Changed == nil {
		o.Changed = func(string, error) {}
	}
	l := &Link{
		options: o, wanted: wanted, stopped: make(chan struct{}), up: make(chan struct{}),
		failures: map[string]error{},
	}
	l.ctx, l.stop = context.WithCancel(context.Background())
	go l.reconnectLoop()
	return l
}

func (l *Link) reconnectLoop() {
	defer close(l.stopped)
	o := &l.options
	const shortest = 10 * time.Millisecond
	backoff := retry.NewBackoff(max(o.MinDelay, shortest), max(o.MaxDelay, shortest))
	pool := slices.Clone(o.Pool)
	if o.Randomize {
		rand.Shuffle(len(pool), func(i, j int) { pool[i], pool[j] = pool[j], pool[i] })
	}
	for {
		for _, server := range pool {
			lasted, err := l.use(server)
			if l.ctx.Err() != nil {
				return
			}
			if lasted > steadyAfter {
				backoff.Reset()
			}
			l.mu.Lock()
			l.failures[server.address()] = err
			l.mu.Unlock()
			o.Changed(server.address(), err)
		}
		if !backoff.Wait(l.ctx) {
			return
		}
	}
}

// use connects to a server, and returns when that fails or the connection ends.
func (l *Link) use(server Server) (lasted time.Duration, err error) {
	ctx, cancel := context.WithTimeout(l.ctx, l.options.DialTimeout)
	defer cancel()
	s, err := server.dial(ctx, &l.options)
	if err != nil {
		return 0, err
	}
	defer s.close()
	if err := l.activate(ctx, server, s); err != nil {
		return 0, err
	}
	l.options.Changed(server.address(), nil)
	since := time.Now()
	defer context.AfterFunc(l.ctx, s.close)()
	err = s.wait()

	l.mu.Lock()
	defer l.mu.Unlock()
	l.current, l.up = nil, make(chan struct{})
	return time.Since(since), fmt.Errorf("the connection was lost: %w", err)
}

func (l *Link) activate(ctx context.Context, server Server, s session) error {
	l.subscribing.Lock()
	defer l.subscribing.Unlock()
	for _, a := range l.wanted {
		if err := s.subscribe(ctx, a); err != nil {
			return err
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.current, l.server = s, server
	clear(l.failures)
	close(l.up)
	return nil
}

// session waits for a connection. Its error says how each server last failed.
func (l *Link) session(ctx context.Context) (session, error) {
	for {
		l.mu.Lock()
		s, up := l.current, l.up
		l.mu.Unlock()
		if s != nil {
			return s, nil
		}
		select {
		case <-up:
		case <-l.ctx.Done():
			return nil, errors.New("the connection to the middleware is closed")
		case <-ctx.Done():
			return nil, l.unreachable()
		}
	}
}

func (l *Link) unreachable() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	problems := []error{errors.New("cannot reach the middleware:")} //nolint:staticcheck // It heads a list.
	for _, server := range l.options.Pool {
		err := l.failures[server.address()]
		if err == nil {
			err = errors.New("no answer yet")
		}
		problems = append(problems, fmt.Errorf("  %s: %w", server.address(), err))
	}
	return errors.Join(problems...)
}

// Wait returns once the link is connected, or says why it is not when ctx ends.
func (l *Link) Wait(ctx context.Context) error {
	_, err := l.session(ctx)
	return err
}

// Check returns nil if the current connection still answers, and a new one to the same server
// can be opened.
func (l *Link) Check(ctx context.Context) error {
	l.mu.Lock()
	s, server := l.current, l.server
	l.mu.Unlock()
	if s == nil {
		return l.unreachable()
	}
	if err := s.ping(ctx); err != nil {
		return fmt.Errorf("%s: %w", server.address(), err)
	}
	second, err := server.dial(ctx, &l.options)
	if err != nil {
		return fmt.Errorf("%s: %w", server.address(), err)
	}
	second.close()
	return nil
}

// Subscribe adds a subscription for this connection, if there is one, and for all
// later ones. It may be repeated.
func (l *Link) Subscribe(ctx context.Context, a Address) error {
	l.subscribing.Lock()
	defer l.subscribing.Unlock()
	if slices.Contains(l.wanted, a) {
		return nil
	}
	l.wanted = append(l.wanted, a)
	l.mu.Lock()
	s := l.current
	l.mu.Unlock()
	if s == nil {
		return nil
	}
	return s.subscribe(ctx, a)
}

// Inbox returns an address, new at each call, for the replies from a collective.
func (l *Link) Inbox(collective string) Address {
	return Address{For: ReplyQueue, Name: l.options.Pool[0].inbox(collective, l.options.Identity)}
}

// Publish sends a message once, waiting for a connection until ctx ends.
func (l *Link) Publish(ctx context.Context, m Outgoing) error {
	s, err := l.session(ctx)
	if err != nil {
		return err
	}
	return s.publish(ctx, m)
}

// Close disconnects. Nothing is delivered after it returns, save a message that
// is being delivered already.
func (l *Link) Close() {
	l.stop()
	<-l.stopped
}

func errTooLarge(limit int) error {
	return fmt.Errorf("a message is larger than the limit of %d MiB", limit>>20)
}

// wrappedSize allows for Base64 with line breaks, and for YAML's escapes.
func wrappedSize(body int) int { return 4*body + 4096 }
