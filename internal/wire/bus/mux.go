package bus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"example.org/muster/internal/wire/protocol"
)

// These limits bound the memory that one peer can use on a broker.
const (
	// SmallQuestion is a size limit for questions that hold no lists or data.
	SmallQuestion = 256 << 10

	maxOpen    = 128 // Questions being answered.
	maxPartial = 8   // Questions still arriving.
	// partialTimeout is how long the next chunk of a question may take.
	partialTimeout = 2 * time.Minute
)

// A Mux answers questions on a broker. Register every handler before Serve.
type Mux struct {
	// Observe, unless nil, is told how long each handler ran. It gets only
	// operations that have a handler, and is called concurrently.
	Observe func(op string, took time.Duration)
	// Bulk, unless nil, is the connection for the answers of [HandleBulk].
	Bulk *nats.Conn

	routes   map[routeKey]*route
	handlers sync.WaitGroup
	guard    Guard
	// answers saves a copy for each handler that waits for the connection, which sends one chunk at a time.
	answers, bulkAnswers chunkWriter

	mu    sync.Mutex
	peers map[protocol.Peer]*peerLoad
}

// A Guard rate limits peers, and disconnects those that break the protocol.
type Guard interface {
	// Allow counts a message, and reports whether it is within the peer's rate limit.
	Allow(from protocol.Peer, size int) bool
	// Expel disconnects a peer that sent something that no correct peer would send.
	Expel(from protocol.Peer, why error)
}

// Misconduct is an error that a handler returns to have the peer disconnected.
type Misconduct struct{ Err error }

func (m Misconduct) Error() string { return m.Err.Error() }

type routeKey struct {
	kind protocol.Kind
	op   string
}

type route struct {
	limit int
	serve func(context.Context, protocol.Peer, []byte) ([]byte, error)
	// See HandleInOrder and HandleBulk.
	inOrder   bool
	bulkSlots chan struct{}
}

type peerLoad struct {
	open, openBytes int
	partial         map[string]*partial // By reply subject.
	// lastInOrder is closed when the latest question that is served in order has been answered.
	lastInOrder chan struct{}
}

type partial struct {
	body    []byte
	refused bool
	expiry  *time.Timer
}

// NewMux returns a Mux with no handlers.
func NewMux() *Mux {
	return &Mux{routes: map[routeKey]*route{}, peers: map[protocol.Peer]*peerLoad{}}
}

// Handle registers serve as the handler of op for one kind of peer, for questions of
// at most limit bytes. Calls of serve run concurrently. Its error is sent to the peer,
// with its code if it is a *protocol.Refusal.
func Handle[Q, A any](
	m *Mux, kind protocol.Kind, op protocol.Op[Q, A], limit int,
	serve func(ctx context.Context, from protocol.Peer, question Q) (A, error),
) {
	serveEncoded := func(ctx context.Context, from protocol.Peer, body []byte) ([]byte, error) {
		var question Q
		if err := decode(body, &question); err != nil {
			return nil, Misconduct{fmt.Errorf("reading the question: %.200s", err.Error())}
		}
		started := time.Now()
		answer, err := serve(ctx, from, question)
		if m.Observe != nil {
			m.Observe(string(op), time.Since(started))
		}
		if err != nil {
			return nil, err
		}
		return encode(answer)
	}
	m.routes[routeKey{kind, string(op)}] = &route{limit: limit, serve: serveEncoded}
}

// Serve answers the questions put to the server with the given id, on the
// broker's own connection. Handlers' contexts derive from ctx; once that has
// ended, Wait waits for them.
func (m *Mux) Serve(ctx context.Context, nc *nats.Conn, server string, guard Guard) error {
	m.guard = guard
	sub, err := nc.Subscribe(protocol.AllAsks(server), func(msg *nats.Msg) { m.receive(ctx, nc, msg) })
	if err != nil {
		return err
	}
	return sub.SetPendingLimits(-1, 256<<20)
}

// Wait returns when no handler is running.
func (m *Mux) Wait() {
	m.mu.Lock() // Taking the lock waits for a receive that is starting its handler.
	defer m.handlers.Wait()
	m.mu.Unlock()
}

func (m *Mux) receive(ctx context.Context, nc *nats.Conn, msg *nats.Msg) {
	from, op, ok := protocol.ParseAskSubject(msg.Subject)
	if !ok || !m.guard.Allow(from, len(msg.Data)) || !strings.HasPrefix(msg.Reply, protocol.Inbox(from)) {
		return
	}
	r, ok := m.routes[routeKey{from.Kind, op}]
	if !ok {
		message := fmt.Sprintf("this broker answers no %q from a %s", op, from.Kind)
		refuse(nc, msg.Reply, &protocol.Refusal{Code: protocol.CodeForbidden, Message: message})
		return
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	if ctx.Err() != nil {
		return
	}
	load := m.peers[from]
	if load == nil {
		load = &peerLoad{partial: map[string]*partial{}}
		m.peers[from] = load
	}
	defer m.dropIfIdle(from, load)
	body, whole, err := m.assemble(from, load, msg, r.limit)
	if whole && (load.open >= maxOpen || load.open > 0 && load.openBytes+len(body) > protocol.MaxJobOpen) {
		err = errBusy()
	}
	if err != nil {
		if _, ok := errors.AsType[Misconduct](err); ok {
			m.handlers.Go(func() { m.fail(nc, from, msg.Reply, err) })
		} else {
			refuse(nc, msg.Reply, err)
		}
		return
	}
	if !whole {
		return
	}
	load.open++
	load.openBytes += len(body)
	t := r.takeTurn(load)
	m.handlers.Go(func() {
		err := m.answer(ctx, nc, r, t, from, msg.Reply, body)
		// Once ctx has ended, the peer is about to be disconnected, and will ask another broker.
		if err != nil && ctx.Err() == nil {
			m.fail(nc, from, msg.Reply, err)
		}
		m.mu.Lock()
		defer m.mu.Unlock()
		load.open--
		load.openBytes -= len(body)
		m.dropIfIdle(from, load)
	})
}

// assemble adds a chunk to its question, and returns the question once whole.
func (m *Mux) assemble(
	from protocol.Peer, load *peerLoad, msg *nats.Msg, limit int,
) (body []byte, whole bool, err error) {
	last := len(msg.Data) == 0 || msg.Data[0] != chunkMore
	p := load.partial[msg.Reply]
	switch {
	case p == nil && last:
		p = &partial{}
	case p == nil && len(load.partial) >= maxPartial:
		return nil, false, errBusy()
	case p == nil:
		p = &partial{expiry: time.AfterFunc(partialTimeout, func() {
			m.mu.Lock()
			defer m.mu.Unlock()
			delete(load.partial, msg.Reply)
			m.dropIfIdle(from, load)
		})}
		load.partial[msg.Reply] = p
	case last:
		p.expiry.Stop()
		delete(load.partial, msg.Reply)
	default:
		p.expiry.Reset(partialTimeout)
	}
	if p.refused {
		return nil, false, nil
	}
	if _, err := readChunk(&p.body, msg.Data, limit); err != nil {
		p.body, p.refused = nil, true
		return nil, false, Misconduct{err}
	}
	if !last && load.partialBytes() > max(limit, protocol.MaxHello) {
		p.body, p.refused = nil, true
		return nil, false, errBusy()
	}
	return p.body, last, nil
}

func (load *peerLoad) partialBytes() (size int) {
	for _, p := range load.partial {
		size += len(p.body)
	}
	return size
}

// fail sends a refusal. After a Misconduct error it also disconnects the peer.
func (m *Mux) fail(nc *nats.Conn, from protocol.Peer, reply string, err error) {
	refuse(nc, reply, err)
	if _, ok := errors.AsType[Misconduct](err); ok {
		_ = nc.FlushTimeout(time.Second) // The peer is disconnected even if the refusal does not reach it.
		m.guard.Expel(from, err)
	}
}

func (m *Mux) dropIfIdle(from protocol.Peer, load *peerLoad) {
	if load.open == 0 && len(load.partial) == 0 && m.peers[from] == load {
		delete(m.peers, from)
	}
}

func errBusy() error {
	return &protocol.Refusal{Code: protocol.CodeBusy, Message: "too many questions to the broker at once"}
}

func refuse(nc *nats.Conn, reply string, err error) {
	refusal := protocol.Refusal{Message: err.Error()}
	if known, ok := errors.AsType[*protocol.Refusal](err); ok {
		refusal.Code = known.Code
	}
	body, _ := json.Marshal(refusal)                             // Two strings always encode.
	_ = nc.Publish(reply, append([]byte{chunkRefusal}, body...)) // Fails only while the broker stops.
}
