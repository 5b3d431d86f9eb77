package jobs

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/base/retry"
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

// A budget bounds the frames that wait to be stored.
type budget struct {
	left   int
	byNode map[string]int
}

func newBudget(size int) budget { return budget{size, map[string]int{}} }

func (b *budget) take(identity string, size int) bool {
	if size > b.left || b.byNode[identity] > maxHeldByNode {
		return false
	}
	b.left -= size
	b.byNode[identity] += max(size, minFrame)
	return true
}

func (b *budget) give(identity string, size int) {
	b.left += size
	if b.byNode[identity] -= max(size, minFrame); b.byNode[identity] == 0 {
		delete(b.byNode, identity)
	}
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

// drain stores a job's frames in batches, for as long as it has any.
func (s *Service) drain(j *job) {
	backoff := retry.NewBackoff(2*batchEvery, time.Second)
	for wait := batchEvery; retry.Sleep(s.ctx, wait); {
		if err := s.storeHeld(s.ctx, j.id); err == nil {
			wait = batchEvery
			backoff.Reset()
		} else {
			wait = backoff.Next()
		}
		s.mu.Lock()
		j.draining = len(j.held) > 0
		done := !j.draining
		if done && !j.exists && j.users == 0 {
			delete(s.jobs, j.id)
		}
		s.mu.Unlock()
		if done {
			return
		}
	}
}

// catchUp returns once every broker in reach has stored the frames that it has
// of one job, or of all for "".
func (s *Service) catchUp(ctx context.Context, id string) {
	if s.Store.Check() != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, markerTime)
	defer cancel()
	sub, err := s.Fleet.SubscribeSync(s.Fleet.NewInbox())
	if err != nil {
		return
	}
	defer func() { _ = sub.Unsubscribe() }() // Fails only on a closed connection.
	err = s.Fleet.PublishRequest(markerSubject, sub.Subject, []byte(id))
	for brokers := 1 + s.Roster.Peers(); brokers > 0 && err == nil; brokers-- {
		_, err = sub.NextMsgWithContext(ctx)
	}
}

// Flush stores the frames that are held. It is for a broker that is stopping.
func (s *Service) Flush(ctx context.Context) error { return s.flush(ctx, "") }

func (s *Service) flush(ctx context.Context, only string) (failed error) {
	var ids []string
	s.mu.Lock()
	for id, j := range s.jobs {
		if j.draining && (id == only || only == "" && j.exists) {
			ids = append(ids, id)
		}
	}
	s.mu.Unlock()
	for _, id := range ids {
		if err := s.storeHeld(ctx, id); err != nil && !errors.Is(err, store.ErrNotFound) {
			failed = err
		}
	}
	return failed
}

// storeHeld stores a job's held frames, or keeps those that are worth another try.
func (s *Service) storeHeld(ctx context.Context, id string) (err error) {
	j, release := s.hold(id)
	defer release()
	s.mu.Lock()
	frames := j.held
	j.held = nil
	s.mu.Unlock()
	if len(frames) == 0 {
		return nil
	}

	looked := time.Now()
	if j.record == nil {
		err = s.refresh(ctx, j)
	}
	if err == nil {
		err = s.storeFrames(ctx, j, frames)
	}
	absent := errors.Is(err, store.ErrNotFound)

	s.mu.Lock()
	defer s.mu.Unlock()
	var again []heldFrame
	for _, f := range frames {
		if age := looked.Sub(f.arrived); absent && age < holdUnknown || !absent && err != nil && age < holdForStore {
			again = append(again, f)
			continue
		}
		f.budget.give(f.From.Identity, len(f.envelope))
		if f.ack != "" && (err == nil || absent) {
			_ = s.Fleet.Publish(f.ack, nil) // Without it the node sends the result again.
		}
	}
	j.held = append(again, j.held...)
	return err
}

// storeFrames writes the frames that belong in the record, then a note of the
// results among them. It clears the ack of a result that has to come again.
func (s *Service) storeFrames(ctx context.Context, j *job, frames []heldFrame) error {
	size := 0
	for i := range frames {
		size += 4 + len(frames[i].envelope)
	}
	var (
		r       = j.record
		n       = note{Results: map[protocol.Outcome][]string{}, Refusals: map[protocol.Outcome][]string{}}
		batch   = make([]byte, 0, min(size, batchSize+4))
		pieces  []*heldFrame                          // Those in batch.
		settled = make(map[*target]bool, len(frames)) // In this note; false if only by a refusal.
	)
	write := func() error {
		if len(batch) == 0 {
			return nil
		}
		if _, err := s.write(ctx, entryKey(j.id, "frames"), batch); err != nil {
			for _, f := range pieces {
				delete(r.targets[f.From.Identity].pieces, f.Seq)
			}
			return err
		}
		j.stored += int64(len(batch))
		batch, pieces = batch[:0], nil
		return nil
	}
	for i := range frames {
		f := &frames[i]
		t, answers := r.targets[f.From.Identity], f.Answers == r.contents.CallDigest
		answered, refused := settled[t]
		if t == nil || f.inbox != r.contents.Call.Inbox || answered || t.result != "" && !t.refusal || !answers && (refused || t.refusal) {
			continue
		}
		if len(batch)+len(f.envelope) > batchSize {
			if err := write(); err != nil {
				return err
			}
		}
		full := j.stored > s.MaxSize/2
		switch {
		case f.Kind == protocol.FramePiece && (!answers || full || t.pieces[f.Seq] || len(t.pieces) >= maxPieces):
			continue
		case f.Kind == protocol.FramePiece:
			if t.pieces == nil {
				t.pieces = map[uint32]bool{}
			}
			t.pieces[f.Seq], pieces = true, append(pieces, f)
		case t.lacksPieces(f) && full:
			settled[t] = true
			reason := fmt.Sprintf("the node reported %s, but its result did not fit in broker.jobs.max_size", f.result.Outcome)
			n.Outcomes = append(n.Outcomes, protocol.JobOutcome{Outcome: protocol.Silent, Reason: reason, Targets: []string{f.From.Identity}})
			continue
		case t.lacksPieces(f):
			f.ack = ""
			continue
		case answers:
			settled[t], n.Results[f.result.Outcome] = true, append(n.Results[f.result.Outcome], f.From.Identity)
		default:
			settled[t], n.Refusals[f.result.Outcome] = false, append(n.Refusals[f.result.Outcome], f.From.Identity)
		}
		batch = append(binary.BigEndian.AppendUint32(batch, uint32(len(f.envelope))), f.envelope...)
	}
	if err := write(); err != nil || len(settled) == 0 {
		return err
	}
	return s.add(ctx, j, n)
}

func (t *target) lacksPieces(final *heldFrame) bool {
	for seq := final.Seq - final.result.Pieces; seq < final.Seq; seq++ {
		if !t.pieces[seq] {
			return true
		}
	}
	return false
}

// splitBatch appends the envelopes of a batch, where each follows its length.
func splitBatch(frames [][]byte, batch []byte) ([][]byte, error) {
	for len(batch) > 0 {
		if len(batch) < 4 || int64(binary.BigEndian.Uint32(batch)) > int64(len(batch)-4) {
			return nil, errors.New("the job's stored replies are damaged")
		}
		end := 4 + int(binary.BigEndian.Uint32(batch))
		frames, batch = append(frames, batch[4:end]), batch[end:]
	}
	return frames, nil
}
