package jobs

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"example.org/muster/internal/wire/protocol"
)

const (
	// batchEvery is how long frames gather, so that many share one sync.
	batchEvery = 100 * time.Millisecond
	batchSize  = 600 << 10
	// A job's first replies may overtake its opening by this much.
	holdUnknown = 3 * time.Second
	// holdForStore outlasts an election. A node sends again what matters most.
	holdForStore = 30 * time.Second

	maxPieces = protocol.MaxResult / protocol.PieceSize
	// What one node's frames may take while they wait. Each counts for at least
	// minFrame there, which bounds their number too.
	maxHeldByNode = maxPieces*protocol.PieceSize + 16<<20
	minFrame      = 64 << 10

	// markerSubject reaches every broker behind the replies that came before.
	// No node can publish on it: "!" is not a name.
	markerSubject = "muster.reply.!.!.!"
	markerTime    = 3 * time.Second
)

type heldFrame struct {
	protocol.Frame
	envelope []byte
	inbox    string
	result   protocol.Result // Of a final frame.
	ack      string
	arrived  time.Time
	budget   *budget
}

func (s *Service) receive(m *nats.Msg) {
	if m.Subject == markerSubject {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.spawn(func() {
			_ = s.flush(s.ctx, string(m.Data)) // The reader gets what is stored.
			_ = m.Respond(nil)
		})
		return
	}
	inbox, id, identity, ok := protocol.ParseReplySubject(m.Subject)
	from := protocol.Peer{Kind: protocol.KindNode, Name: identity}
	if !s.Mine(identity) || !s.Guard.Allow(from, len(m.Data)) {
		return
	}
	f, err := parseFrame(m.Data, identity)
	if !ok {
		err = errors.New("its subject is not a reply's")
	}
	// This is how a carriage return arrives here. It cuts off the caller, and in
	// a cluster may cut a route, so the node must not be left to repeat it.
	if strings.ContainsRune(m.Reply, '?') {
		err = errors.New("its reply subject is malformed")
	}
	if err != nil {
		s.Guard.Expel(from, fmt.Errorf("a malformed reply: %w", err))
		return
	}
	if f.Kind != protocol.FramePiece && f.Kind != protocol.FrameFinal {
		return
	}
	if f.inbox = inbox; f.Kind == protocol.FrameFinal && strings.HasPrefix(m.Reply, protocol.Inbox(from)) {
		f.ack = m.Reply
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	f.budget = &s.unknown
	if j := s.jobs[id]; j != nil && j.exists {
		f.budget = &s.known
	}
	if !f.budget.take(identity, len(f.envelope)) {
		return
	}
	j := s.entry(id)
	if j.held = append(j.held, f); !j.draining {
		j.draining = true
		s.spawn(func() { s.drain(j) })
	}
}

func parseFrame(data []byte, identity string) (heldFrame, error) {
	sealed, err := protocol.DecodeFrame(data)
	f := heldFrame{Frame: sealed.Frame, envelope: data, arrived: time.Now()}
	switch {
	case err != nil:
	case f.From.Identity != identity:
		err = errors.New("it claims to be " + f.From.Identity + "'s")
	case f.Kind == protocol.FrameFinal:
		f.result, err = f.DecodeResult()
	}
	return f, err
}
