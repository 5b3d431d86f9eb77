package caller

import (
	"time"

	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

const (
	// repeatTimeout is how long a node has to repeat its answer to an expired request.
	repeatTimeout = 3 * time.Second
	// maxRepeats limits how often one target gets that time, and how often it is asked
	// again for an incomplete result. So a node that keeps reconnecting cannot hold a call.
	maxRepeats = 3
)

// resend sends their requests again to those of the targets that have no outcome. The
// bytes are the same, so a node that has seen its request does not run it again. It
// repeats its answer if it has one. The request names an instance, so a node that has
// restarted does not receive it. Once the job is cancelled, a request goes only to a node
// that has begun to answer it, because on any other it could start the action.
func (x *exchange) resend(conn *bus.Conn, identities []string) error {
	if x.order.Call.Binary {
		x.replies.reportLost(identities)
		return nil
	}
	if len(identities) > 0 && x.record.isCancelled(x.ctx) {
		identities = x.replies.withholdUnanswered(identities)
	}
	for _, identity := range identities {
		d, i := x.replies.noteResend(identity)
		if d == nil {
			continue
		}
		if err := d.publishTo(conn, i); err != nil {
			return err
		}
	}
	return nil
}

// reportLost ends the wait for targets whose binary replies may be lost. A node does not repeat those.
func (c *collector) reportLost(identities []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, identity := range identities {
		if t := c.targets[identity]; t.waiting() {
			c.setFallbackLocked(t, protocol.Silent, "its reply was lost with a connection")
			t.fallback.Lost = true
		}
	}
}

// withholdUnanswered returns those of the targets that have begun to answer, and notes that
// the others are not sent to again.
func (c *collector) withholdUnanswered(identities []string) (answering []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, identity := range identities {
		t := c.targets[identity]
		t.withheld = t.bytes == 0
		if !t.withheld {
			answering = append(answering, identity)
		}
	}
	return answering
}

// noteResend returns a target's dispatch and its place in it, or nil if the target has
// an outcome. It gives the target time to answer.
func (c *collector) noteResend(identity string) (*dispatch, int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := c.targets[identity]
	if !t.waiting() {
		return nil, 0
	}
	t.sentTwice = true
	if time.Now().Before(t.dispatch.expires) {
		c.startTimeout(t) // The action may start only now.
	} else if t.lateResends < maxRepeats {
		t.lateResends++
		c.extend(t, repeatTimeout)
	}
	return t.dispatch, t.index
}

// noteIncomplete asks the monitor to fetch the pieces that a target's result lacks.
func (c *collector) noteIncomplete(t *target) {
	if t.incompletes < maxRepeats && !c.broadcast {
		t.incompletes++
		c.incomplete = append(c.incomplete, t.Identity)
	}
}

func (c *collector) takeIncomplete() (identities []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	identities, c.incomplete = c.incomplete, nil
	return identities
}

func identitiesOf(targets []protocol.Target) []string {
	identities := make([]string, len(targets))
	for i, t := range targets {
		identities[i] = t.Identity
	}
	return identities
}
