package bus

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"time"

	"example.org/muster/internal/base/retry"
	"example.org/muster/internal/wire/protocol"
)

const (
	// A connection that has other brokers to go to pings its own after these idle times.
	// Nodes are many, so they ping seldom. A caller must move before its lock's lease ends.
	nodePingAfter, callerPingAfter = 7 * time.Second, 2 * time.Second
	// pongPatience is how much longer the silence must last before another broker is asked.
	pongPatience = 4 * time.Second
	// consultInterval is the time between two questions to that broker.
	consultInterval = time.Second
)

// A failover moves a connection away from a broker that has hung. Silence alone does not
// show that, because a ping can wait long behind an upload on a narrow link, and a loaded
// broker answers late. So a second broker is asked, and the connection moves only if that
// one has lost touch with the first too.
type failover struct {
	conn      *Conn
	others    Options // Its pool lacks the broker of conn.
	pingAfter time.Duration
}

// newFailover returns nil if there is no other broker to ask.
func (o *Options) newFailover(c *Conn) *failover {
	others := *o
	others.Endpoints = slices.DeleteFunc(slices.Clone(o.Endpoints),
		func(e Endpoint) bool { return e.Address == c.address })
	if len(others.Endpoints) == 0 || !c.IsBroker() {
		return nil
	}
	f := &failover{conn: c, others: others, pingAfter: callerPingAfter}
	if c.peer.Kind == protocol.KindNode {
		f.pingAfter = nodePingAfter
	}
	return f
}

// ping waits for the broker's pong. If the broker turns out to have hung, ping closes the
// connection, and returns one to another broker.
func (f *failover) ping(ctx context.Context) (next *Conn, err error) {
	waiting, stop := context.WithCancel(ctx)
	defer stop()
	result := make(chan *Conn, 1)
	// The ping blocks while the socket's buffer is full, so the timer must not depend on it.
	late := time.AfterFunc(pongPatience, func() { result <- f.consult(waiting) })
	err = f.conn.Flush(ctx)
	if late.Stop() {
		return nil, err
	}
	stop()
	return <-result, err
}

// consult asks another broker about this one whenever the connection is silent, until ctx
// ends. It keeps one connection for all its questions.
func (f *failover) consult(ctx context.Context) *Conn {
	backoff := retry.NewBackoff(consultInterval, maxBackoff)
	for f.awaitSilence(ctx) {
		other, err := f.others.dialPool(ctx)
		if err == nil {
			if f.awaitLoss(ctx, other) {
				f.conn.abandon(fmt.Errorf("%w, and %s has lost touch with it too", errSilent, other.address))
				return other
			}
			other.abandon(nil)
		}
		backoff.Wait(ctx)
	}
	return nil
}

// awaitLoss reports whether the other broker has lost touch with this one. It returns false
// once ctx or the other connection has ended.
func (f *failover) awaitLoss(ctx context.Context, other *Conn) bool {
	for f.awaitSilence(ctx) && other.ctx.Err() == nil {
		// A broker of release 1.0 refuses the question, which leaves the decision to keepAlive.
		peers, err := Ask(ctx, other, protocol.OpPeers, protocol.None{})
		if err == nil && peers.HasLost(f.conn.server) && f.untilSilent() <= 0 {
			return true
		}
		retry.Sleep(ctx, consultInterval)
	}
	return false
}

// awaitSilence waits until nothing has arrived for too long. It reports false if ctx ended first.
func (f *failover) awaitSilence(ctx context.Context) bool {
	for ctx.Err() == nil {
		// In a starved process, a timer can overtake the reader of a pong that has arrived. Asking
		// another broker would then add a handshake to the load.
		runtime.Gosched()
		if f.untilSilent() <= 0 {
			break
		}
		retry.Sleep(ctx, f.untilSilent())
	}
	return ctx.Err() == nil
}

func (f *failover) untilSilent() time.Duration {
	return f.pingAfter + pongPatience - f.conn.socket.idleTime()
}
