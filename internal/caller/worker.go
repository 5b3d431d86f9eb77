package caller

import (
	"fmt"

	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

// What a worker takes at once. More signatures together save no more time.
const roundTurns, roundBytes = 64, 256 << 10

// A turn is a target's next frame or, when it has none left, its verdict.
type turn struct {
	*target
	arrival
	verdict *transport.Result
	sealed  *protocol.SealedFrame // Nil unless the frame is worth verifying.
	event   transport.Event
}

func (c *collector) work() {
	turns := make([]turn, 0, roundTurns)
	for {
		if turns = c.nextRound(turns[:0]); len(turns) == 0 {
			return
		}
		c.process(turns)
		c.retire(turns)
		for _, t := range turns {
			if t.event != (transport.Event{}) {
				c.emit(t.event)
			}
		}
		c.endRound(turns)
		clear(turns)
	}
}

// nextRound waits for targets with work, and returns none once the call has ended.
func (c *collector) nextRound(turns []turn) []turn {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.ready) == 0 && c.ctx.Err() == nil {
		c.wake.Wait()
	}
	if c.ctx.Err() != nil {
		return turns
	}
	for size := 0; len(c.ready) > 0 && len(turns) < roundTurns && size < roundBytes; c.ready = c.ready[1:] {
		t := turn{target: c.ready[0]}
		if len(t.inbox) == 0 {
			t.verdict = t.target.verdict
		} else {
			t.arrival, t.inbox[0] = t.inbox[0], arrival{}
			t.inbox = t.inbox[1:]
			size += t.frame.len() + t.size // A final frame brings back the pieces before it.
		}
		turns = append(turns, t)
	}
	c.working++
	return turns
}

// process gives each turn its event, if it yields one.
func (c *collector) process(turns []turn) {
	frames := make([]*protocol.SealedFrame, 0, len(turns))
	for i := range turns {
		t := &turns[i]
		if t.verdict != nil {
			if t.event.Result = t.verdict; t.problem != nil {
				t.verdict.Message = fmt.Sprintf("a reply was discarded (%v): %s", t.problem, t.verdict.Message)
			}
		} else if data, err := c.spool.take(t.frame); err != nil {
			t.problem = err
		} else if t.sealed = t.screen(data); t.sealed != nil {
			frames = append(frames, t.sealed)
		}
	}
	errs := verifyAll(c.nodes, frames)
	for i := range turns {
		if t := &turns[i]; t.sealed != nil {
			t.event, errs = t.take(t.sealed, errs[0], c.spool, t.at), errs[1:]
			if t.event.Result != nil {
				t.event.Result.Elapsed = t.at.Sub(t.sent)
			}
		}
	}
}

// retire lets go of all that the targets with a result hold.
func (c *collector) retire(turns []turn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, t := range turns {
		if t.event.Result == nil {
			continue
		}
		for _, a := range t.inbox {
			c.spool.drop(a.frame)
		}
		t.release(c.spool)
		t.done, t.inbox = true, nil
		if c.broadcast {
			t.Instance = t.from.Instance
		}
	}
}

// endRound sends the targets that have more to the back of the line.
func (c *collector) endRound(turns []turn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.working--
	for _, t := range turns {
		t.scheduled = false
		if !t.done && (len(t.inbox) > 0 || t.target.verdict != nil) {
			c.schedule(t.target)
		}
	}
}

func (c *collector) emit(event transport.Event) {
	select {
	case c.events <- event:
	case <-c.ctx.Done():
	}
}
