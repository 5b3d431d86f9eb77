// Package bus connects nodes and clients to a pool of NATS servers, and carries their
// questions to a Muster broker. A question is a request that the broker itself
// answers; see [protocol.Op]. A [Link] is the asking end, and a [Mux] is the answering
// end.
package bus

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"example.org/muster/internal/wire/protocol"
)

// An Endpoint is one broker of a pool, and how to log in to it.
type Endpoint struct {
	Address        string // host:port
	User, Password string
	// Name is the name that the broker will authenticate: the user, or else the
	// certificate's common name. It is empty if there is neither.
	Name string
	TLS  *tls.Config // Nil for a plain connection. It must name the server.
}

// Options configure a Link.
type Options struct {
	Endpoints []Endpoint
	// Randomize tries the endpoints in a new order each time.
	Randomize bool
	// Claim is the identity to connect as. A caller's name is replaced by the
	// endpoint's Name, if that is set.
	Claim protocol.Claim
	// Timeout bounds one pass over the pool.
	Timeout time.Duration
	// Report, if set, is told of failed and lost connections, and of errors
	// that the server sends.
	Report func(error)
}

// dialPool returns a connection to the first endpoint that answers. An endpoint
// that hangs does not hold up the next one for long.
func (o *Options) dialPool(ctx context.Context) (*Conn, error) {
	if len(o.Endpoints) == 0 {
		return nil, errors.New("no broker is configured: set plugin.nats.pool.1.host")
	}
	pool := slices.Clone(o.Endpoints)
	if o.Randomize {
		rand.Shuffle(len(pool), func(i, j int) { pool[i], pool[j] = pool[j], pool[i] })
	}
	ctx, cancel := context.WithTimeoutCause(ctx, o.Timeout, fmt.Errorf("no answer within %v", o.Timeout))
	defer cancel()

	type attempt struct {
		conn *Conn
		err  error
	}
	results := make(chan attempt)
	stagger := time.NewTimer(0)
	defer stagger.Stop()
	var (
		winner  *Conn
		failed  []error
		running int
	)
	for running > 0 || winner == nil && len(pool) > 0 {
		select {
		case <-stagger.C:
			if winner != nil || len(pool) == 0 {
				continue
			}
			go func(e Endpoint) {
				conn, err := o.dial(ctx, e)
				results <- attempt{conn, err}
			}(pool[0])
			pool, running = pool[1:], running+1
			stagger.Reset(o.Timeout / time.Duration(max(8, 2*len(o.Endpoints))))
		case a := <-results:
			running--
			switch {
			case a.err != nil:
				failed = append(failed, a.err)
				stagger.Reset(0)
			case winner == nil:
				winner = a.conn
				cancel()
			default:
				a.conn.nc.Close()
			}
		}
	}
	if winner == nil {
		return nil, errors.Join(failed...)
	}
	return winner, nil
}

func (o *Options) dial(ctx context.Context, e Endpoint) (*Conn, error) {
	claim := o.Claim
	if claim.Kind == protocol.KindCaller && e.Name != "" {
		claim.Name = e.Name
	}
	if !protocol.ValidName(claim.Name) {
		return nil, fmt.Errorf("%q cannot be a name on the broker: use letters, digits and _ . -", claim.Name)
	}
	fail := func(err error) (*Conn, error) {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return nil, fmt.Errorf("%w at %s: %w", ErrCannotConnect, e.Address, explainDialError(err))
	}
	// TCP keep-alives are off, because NATS pings already detect a dead connection.
	socket, err := (&net.Dialer{KeepAlive: -1}).DialContext(ctx, "tcp", e.Address)
	if err != nil {
		return fail(err)
	}
	keep := context.AfterFunc(ctx, func() { socket.Close() })

	prepared, err := open(ctx, socket, e)
	if err != nil {
		socket.Close()
		return fail(err)
	}

	conn := newConn(e.Address, claim.Peer)
	conn.socket = prepared.activity
	opts := nats.GetDefaultOptions()
	opts.Servers = []string{"nats://" + e.Address}
	opts.CustomDialer, opts.SkipHostLookup = prepared, true
	opts.Name, opts.User, opts.Password = claim.String(), e.User, e.Password
	opts.Secure = prepared.secure
	opts.Timeout, opts.FlusherTimeout = o.Timeout, 30*time.Second
	opts.PingInterval = 0 // See keepAlive.
	// The Link reconnects instead of nats.go, because each endpoint has its own
	// credentials, and because stale messages must not be buffered and sent later.
	opts.AllowReconnect, opts.IgnoreDiscoveredServers, opts.NoEcho = false, true, true
	opts.ClosedCB = func(nc *nats.Conn) { conn.markLost(nc.LastError()) }
	opts.AsyncErrorCB = func(_ *nats.Conn, _ *nats.Subscription, err error) { o.report(err) }
	conn.nc, err = opts.Connect()
	if err == nil && prepared.secure {
		err = conn.awaitIdentity(ctx, prepared)
	}
	if err == nil && keep() {
		err = conn.start()
		if err == nil {
			return conn, nil
		}
	}
	socket.Close()
	return fail(err)
}

func (o *Options) report(err error) {
	if o.Report != nil {
		o.Report(err)
	}
}

// ErrBusy says that a server has declined a TLS handshake before it saw any certificate.
var ErrBusy = errors.New("it may be starting, or too busy for another connection")

// explainDialError drops the parts of an error that repeat the address, and says what a
// refusal usually means.
func explainDialError(err error) error {
	var op *net.OpError
	switch {
	case errors.Is(err, nats.ErrAuthorization):
		return fmt.Errorf("it refused these credentials, and its log says why (%w)", err)
	case strings.Contains(err.Error(), "remote error: tls: internal error"):
		return fmt.Errorf("%w (%w)", ErrBusy, err)
	case strings.Contains(err.Error(), "remote error: tls:"):
		return fmt.Errorf("it refused this end's certificate (%w)", err)
	case errors.As(err, &op) && op.Op == "dial":
		return op.Err
	}
	return err
}
