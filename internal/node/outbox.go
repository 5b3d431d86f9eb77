package node

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"sync"
	"time"

	"example.org/muster/agents"
	"example.org/muster/internal/base/retry"
	"example.org/muster/internal/node/audit"
	"example.org/muster/internal/node/journal"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

// A parcel is a result on its way to a broker.
type parcel struct {
	route journal.Route
	// key is set if the journal holds the request open until a broker has
	// stored the result.
	key    journal.Key
	result *journal.Result // Nil while it is only on disk.
}

// The outbox counts the results that are not delivered yet.
type outbox struct {
	mu             sync.Mutex
	parcels, bytes int
	senders        sync.WaitGroup
}

// Bounds on results that are not on disk, and so are given up in the end.
const (
	maxLooseParcels = 1024
	maxLooseBytes   = 2 * protocol.MaxResult
	looseLife       = 10 * time.Minute
)

func (o *outbox) size() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.parcels
}

// settle gives deliveries that are under way a moment to be acknowledged.
func (o *outbox) settle(limit time.Duration) {
	for deadline := time.Now().Add(limit); o.size() > 0 && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
}

// send delivers a result now if it can, and otherwise later.
func (n *Node) send(p *parcel) {
	size := 0
	if p.key == "" {
		if conn, err := n.link.Current(); err == nil && n.transmit(conn, p.route, p.result, conn.Publish) == nil {
			return
		}
		size = len(p.result.Data)
	} else if p.result != nil {
		if err := n.journal.Finish(p.key, *p.result); err != nil {
			n.log.Error().Err(err).Str("request", p.route.ID).Msg("cannot store a result; it is kept in memory")
		}
	}

	o := &n.outbox
	o.mu.Lock()
	defer o.mu.Unlock()
	if p.key == "" && (o.parcels >= maxLooseParcels || o.bytes+size > maxLooseBytes) {
		n.log.Warn().Str("request", p.route.ID).Msg("dropped a result: too many wait for a broker")
		return
	}
	o.parcels, o.bytes = o.parcels+1, o.bytes+size
	o.senders.Go(func() {
		n.deliver(p)
		o.mu.Lock()
		defer o.mu.Unlock()
		o.parcels, o.bytes = o.parcels-1, o.bytes-size
	})
}

// deliver tries until the result is delivered or the node stops.
func (n *Node) deliver(p *parcel) {
	ctx := n.life
	if p.key == "" {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, looseLife)
		defer cancel()
	}
	backoff := retry.NewBackoff(time.Second, 5*time.Minute)
	for {
		conn, err := n.link.Await(ctx)
		if err != nil {
			return
		}
		if n.attempt(ctx, conn, p) == nil {
			if p.key != "" {
				n.markDone(p.key)
			}
			return
		}
		if p.key != "" && p.result != nil {
			if _, err := n.journal.Result(p.key); err == nil {
				p.result = nil
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-conn.Context().Done():
			backoff.Reset()
		case <-time.After(backoff.Next()):
		}
	}
}

func (n *Node) attempt(ctx context.Context, conn *bus.Conn, p *parcel) error {
	result := p.result
	if result == nil {
		stored, err := n.journal.Result(p.key)
		if result = &stored; err != nil {
			result = &journal.Result{Head: resultOf(agents.Errorf(agents.OtherError, "the action ended, but its result cannot be read: %v", err))}
		}
	}
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	return n.transmit(conn, p.route, result, func(subject string, data []byte) error {
		if conn.IsBroker() && p.key != "" {
			return conn.Deliver(ctx, subject, data)
		}
		return errors.Join(conn.Publish(subject, data), conn.Flush(ctx))
	})
}

// transmit sends a result's pieces, then its final frame by the given means.
func (n *Node) transmit(conn *bus.Conn, route journal.Route, r *journal.Result, final func(subject string, data []byte) error) error {
	head, seq, data := r.Head, r.Seq, r.Data
	for ; len(data) > protocol.PieceSize; data = data[protocol.PieceSize:] {
		if err := n.publish(conn, route, protocol.Frame{Seq: seq, Kind: protocol.FramePiece, Data: data[:protocol.PieceSize]}, conn.Publish); err != nil {
			return err
		}
		seq++
		head.Pieces++
	}
	encoded, err := json.Marshal(head)
	if err != nil {
		return err
	}
	return n.publish(conn, route, protocol.Frame{Seq: seq, Kind: protocol.FrameFinal, Result: encoded, Data: data}, final)
}

// recover takes up what the last run of the daemon left open. A request with no
// result was interrupted; it is reported, and never run again.
func (n *Node) recover(unfinished []journal.Entry) {
	for _, e := range unfinished {
		p := &parcel{key: e.Key}
		if _, err := n.journal.Result(e.Key); errors.Is(err, fs.ErrNotExist) {
			head := resultOf(agents.Errorf(agents.OtherError, "interrupted: the node stopped before the action ended; it may have run in part, and is not run again"))
			p.result = &journal.Result{Head: head}
			n.log.Warn().Str("request", e.ID).Str("agent", e.Agent).Str("action", e.Action).Msg(head.Message)
			err := n.setup.Load().audit.Write(audit.Entry{
				Event: audit.Result, RequestID: e.ID, RequestTime: e.Issued.Time(), Caller: e.Caller, Agent: e.Agent, Action: e.Action,
				Via: e.Via, Outcome: string(head.Outcome), Status: int(head.Status), Reason: head.Message,
			})
			if err != nil {
				n.log.Error().Err(err).Msg("cannot write the audit log")
			}
		}
		if e.Route == nil || n.link == nil {
			n.markDone(e.Key)
			continue
		}
		p.route = *e.Route
		n.send(p)
	}
}
