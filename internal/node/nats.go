package node

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"example.org/muster/internal/config"
	"example.org/muster/internal/node/journal"
	"example.org/muster/internal/trust"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

const (
	// connectTime allows for a whole fleet shaking hands with a broker at once.
	connectTime = 40 * time.Second
	// requestBacklog is how many bytes of requests may wait to be taken in.
	requestBacklog = 16 << 20
)

func (n *Node) newLink(cfg *config.Config) (*bus.Link, error) {
	endpoints, err := trust.Endpoints(cfg)
	if err != nil {
		return nil, err
	}
	if len(endpoints) == 0 {
		return nil, fmt.Errorf("no broker is configured: set plugin.nats.pool.1.host in %s", cfg.File())
	}
	// While a broker is away, say so once a minute, not at each attempt.
	var (
		mu   sync.Mutex
		last string
		said time.Time
	)
	return bus.NewLink(bus.Options{
		Endpoints: endpoints, Randomize: config.NATSRandomize.Get(cfg), Timeout: connectTime,
		Claim: protocol.Claim{
			Peer:     protocol.Peer{Kind: protocol.KindNode, Name: n.self.Identity},
			Instance: n.self.Instance, Collectives: config.Collectives.Get(cfg),
		},
		Report: func(err error) {
			mu.Lock()
			defer mu.Unlock()
			if err.Error() != last || time.Since(said) > time.Minute {
				last, said = err.Error(), time.Now()
				n.log.Warn().Msg(last)
			}
		},
	}), nil
}

func (n *Node) listen(cfg *config.Config) {
	n.link.Subscribe(protocol.RequestSubject(n.self), requestBacklog, n.receive)
	for _, collective := range config.Collectives.Get(cfg) {
		n.link.Subscribe(protocol.BroadcastSubject(collective), requestBacklog, n.receive)
	}
	upkeep := trust.NewUpkeep(cfg, n.log, n.link)
	n.link.OnConnect(func(conn *bus.Conn) {
		n.log.Info().Str("broker", conn.Address()).Msg("connected")
		upkeep.CatchUp(conn)
		n.register(conn)
	})
	n.link.Start()
}

func (n *Node) receive(_ string, data []byte) {
	in := &envelope{node: n, size: len(data)}
	if in.request, in.err = protocol.DecodeRequest(data); in.err == nil {
		in.contents, in.err = in.request.Parse()
	}
	if in.err == nil && in.contents.Dispatch.Queued {
		n.queue.add(n, in)
		return
	}
	n.intake <- struct{}{}
	go func() {
		defer func() { <-n.intake }()
		n.Serve(in)
	}()
}

// An envelope is an [Arrival] on Muster's own wire.
type envelope struct {
	node     *Node
	size     int
	request  protocol.Request
	contents protocol.Contents
	err      error // Of parsing.

	seq    uint32
	output int
}

func (e *envelope) Size() int { return e.size }

func (e *envelope) Open() (Order, error) {
	if e.err != nil {
		return Order{Via: "nats"}, e.err
	}
	d := &e.contents.Dispatch
	o := Order{
		Call: e.contents.Call, Via: "nats", Issued: d.Issued.Time(), Expires: d.Expires.Time(),
		ForMe: e.request.Addresses(d, e.node.self), Broadcast: d.Broadcast, Bound: !d.Queued, Queued: d.Queued,
		Route: new(e.route(e.contents.CallDigest)),
	}
	if d.Queued {
		o.Via = "queue"
	}
	provider := e.node.setup.Load().provider
	if o.Scheme != provider.Scheme() {
		return o, fmt.Errorf("it is signed by the provider %.20q, and this node uses %s", o.Scheme, provider.Scheme())
	}
	if err := e.request.Verify(&e.contents, provider); err != nil {
		return o, err
	}
	o.Refused = e.refused
	var err error
	o.Inputs, err = e.request.Inputs(&o.Call)
	return o, err
}

func (e *envelope) route(answers protocol.Digest) journal.Route {
	return journal.Route{Inbox: e.contents.Call.Inbox, ID: e.contents.Call.ID, Answers: answers, Instance: e.node.self.Instance}
}

func (e *envelope) Output(stderr bool, data []byte) {
	const frameCost = 1024 // Keeps a flood of tiny writes within the bound too.
	kind := protocol.FrameStdout
	if stderr {
		kind = protocol.FrameStderr
	}
	route := e.route(e.contents.CallDigest)
	for piece := range slices.Chunk(data, protocol.PieceSize) {
		// A frame that is not sent keeps its number, so the caller sees the gap.
		e.seq++
		if e.output += len(piece) + frameCost; e.output > protocol.MaxResult {
			continue
		}
		if conn, err := e.node.link.Current(); err == nil {
			_ = e.node.publish(conn, route, protocol.Frame{Seq: e.seq - 1, Kind: kind, Data: piece}, conn.Publish)
		}
	}
}

func (e *envelope) Reply(a Answer) {
	answers := e.contents.CallDigest
	if a.Unverified {
		answers = e.request.Digest()
		if !e.disown(answers) {
			return
		}
	}
	e.node.send(&parcel{route: e.route(answers), key: a.Key, result: &journal.Result{Head: a.Result, Seq: e.seq, Data: a.Data}})
}

// publish signs a frame and sends it by the given means.
func (n *Node) publish(conn *bus.Conn, route journal.Route, frame protocol.Frame, send func(subject string, data []byte) error) error {
	frame.Answers, frame.From = route.Answers, protocol.Target{Identity: n.self.Identity, Instance: route.Instance}
	sealed, err := frame.Seal(conn.Context(), n.setup.Load().provider)
	if err != nil {
		n.log.Error().Err(err).Msg("cannot sign a reply")
		return err
	}
	if len(sealed) > conn.MaxPayload() {
		err := errors.New("a reply needs a NATS server with a max_payload of at least 512 KiB")
		n.log.Error().Msg(err.Error())
		return err
	}
	return send(protocol.ReplySubject(route.Inbox, route.ID, n.self.Identity), sealed)
}

// A queue runs queued requests one at a time, in the order in which they were
// made: an operator who queues an upgrade and then a restart means that order.
type queue struct {
	mu      sync.Mutex
	waiting []*envelope
	bytes   int
	busy    bool
	running sync.WaitGroup
	drops   noise
}

const maxQueued = 4096

func (q *queue) add(n *Node, in *envelope) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.bytes+in.size > 4*requestBacklog || len(q.waiting) >= maxQueued || n.actions.Err() != nil {
		if _, heeded := q.drops.admit(time.Now()); heeded {
			n.log.Warn().Str("request", in.contents.Call.ID).Msg("dropped a queued request")
		}
		return
	}
	q.waiting, q.bytes = append(q.waiting, in), q.bytes+in.size
	if !q.busy {
		q.busy = true
		q.running.Go(func() {
			for in := q.next(); in != nil; in = q.next() {
				n.Serve(in)
			}
		})
	}
}

// wait returns when the queue is empty, once the node's actions have been ended.
func (q *queue) wait() {
	q.mu.Lock() // Any add that came in time has started its goroutine.
	defer q.running.Wait()
	q.mu.Unlock()
}

func (q *queue) next() *envelope {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) == 0 {
		q.busy, q.waiting = false, nil
		return nil
	}
	in := q.waiting[0]
	q.waiting, q.bytes = q.waiting[1:], q.bytes-in.size
	return in
}
