package bus

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"example.org/muster/internal/base/retry"
)

// The wait between passes over the pool doubles from minBackoff to maxBackoff. The
// maximum is short enough for every node to reconnect in a broker's first 10 s.
const (
	minBackoff = 100 * time.Millisecond
	maxBackoff = 4 * time.Second
)

// A Link keeps a connection to some broker of a pool until it is closed, and
// renews its subscriptions on each new one. It is safe for concurrent use.
type Link struct {
	opts    Options
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	mu        sync.Mutex
	conn      *Conn
	connected chan struct{} // It is closed and replaced on each new connection.
	subs      map[*subscription]struct{}
	hooks     []func(*Conn)
}

type subscription struct {
	subject string
	backlog int
	handle  func(subject string, data []byte)
	sub     *nats.Subscription
}

// NewLink returns a link that is not yet connected: see Start and Dial.
func NewLink(opts Options) *Link {
	l := &Link{opts: opts, connected: make(chan struct{}), subs: map[*subscription]struct{}{}}
	l.ctx, l.stop = context.WithCancel(context.Background())
	return l
}

// Dial returns a connected link, or the reason for each endpoint's failure.
func Dial(ctx context.Context, opts Options) (*Link, error) {
	conn, err := opts.dialPool(ctx)
	if err != nil {
		return nil, err
	}
	l := NewLink(opts)
	l.useConn(conn)
	l.running.Go(func() { l.stayConnected(conn) })
	return l, nil
}

// Twin returns a new link to the same pool, which is not yet connected.
func (l *Link) Twin() *Link { return NewLink(l.opts) }

// Start connects in the background, however long it takes.
func (l *Link) Start() { l.running.Go(func() { l.stayConnected(nil) }) }

func (l *Link) stayConnected(conn *Conn) {
	backoff := retry.NewBackoff(minBackoff, maxBackoff)
	for first := true; ; first = false {
		if conn != nil {
			since := time.Now()
			next := l.opts.monitor(l.ctx, conn)
			if l.ctx.Err() != nil {
				cmp.Or(next, conn).nc.Close()
				return
			}
			l.opts.report(context.Cause(conn.ctx))
			if next != nil {
				conn = next
				l.useConn(conn)
				continue
			}
			// A connection that is dropped at once keeps backing off.
			if time.Since(since) > maxBackoff {
				backoff.Reset()
			}
		}
		if (conn != nil || !first) && !backoff.Wait(l.ctx) {
			return
		}

		var err error
		conn, err = l.opts.dialPool(l.ctx)
		if err == nil {
			l.useConn(conn)
		} else if l.ctx.Err() == nil {
			l.opts.report(err)
		}
	}
}

func (l *Link) useConn(conn *Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.conn = conn
	for s := range l.subs {
		s.attach(conn)
	}
	close(l.connected)
	l.connected = make(chan struct{})
	for _, hook := range l.hooks {
		l.running.Go(func() { hook(conn) })
	}
}

// attach subscribes on conn. That fails only if conn has closed, and the next
// connection subscribes again.
func (s *subscription) attach(conn *Conn) {
	var err error
	s.sub, err = conn.nc.Subscribe(s.subject, func(m *nats.Msg) { s.handle(m.Subject, m.Data) })
	if err == nil {
		_ = s.sub.SetPendingLimits(-1, s.backlog)
	}
}

// Subscribe calls handle, one message at a time, for this connection and all
// later ones, until cancel is called. Messages are dropped, and reported, while
// more than backlog bytes wait for handle.
func (l *Link) Subscribe(subject string, backlog int, handle func(subject string, data []byte)) (cancel func()) {
	s := &subscription{subject: subject, backlog: backlog, handle: handle}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.subs[s] = struct{}{}
	if l.conn != nil {
		s.attach(l.conn)
	}
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.subs, s)
		if s.sub != nil {
			_ = s.sub.Unsubscribe() // Fails only if it is gone already.
		}
	}
}

// OnConnect runs hook in a goroutine of its own for each later connection, once
// the subscriptions are in place. It must return when the connection's context
// ends.
func (l *Link) OnConnect(hook func(*Conn)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.hooks = append(l.hooks, hook)
}

// Current returns the live connection, or ErrDisconnected.
func (l *Link) Current() (*Conn, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.conn == nil || l.conn.nc.IsClosed() {
		return nil, ErrDisconnected
	}
	return l.conn, nil
}

// Await returns the live connection, waiting for one if need be.
func (l *Link) Await(ctx context.Context) (*Conn, error) {
	for {
		l.mu.Lock()
		next := l.connected
		l.mu.Unlock()
		if conn, err := l.Current(); err == nil {
			return conn, nil
		}
		select {
		case <-next:
		case <-ctx.Done():
			return nil, ErrDisconnected
		case <-l.ctx.Done():
			return nil, ErrDisconnected
		}
	}
}

// Reconnect drops the present connection, so that a new one is made.
func (l *Link) Reconnect() {
	if conn, err := l.Current(); err == nil {
		conn.nc.Close()
	}
}

// Check returns nil if the current connection answers and the same broker accepts a
// new connection.
func (l *Link) Check(ctx context.Context) error {
	conn, err := l.Current()
	if err != nil {
		return err
	}
	if err := conn.Flush(ctx); err != nil {
		return err
	}
	for _, e := range l.opts.Endpoints {
		if e.Address == conn.address {
			second, err := l.opts.dial(ctx, e)
			if err != nil {
				return err
			}
			second.nc.Close()
			break
		}
	}
	return nil
}

// Close sends what is buffered, disconnects, and waits for the hooks.
func (l *Link) Close() {
	l.stop()
	l.running.Wait()
}
