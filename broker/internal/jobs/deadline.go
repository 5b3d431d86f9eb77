package jobs

import (
	"time"

	"example.org/muster/internal/wire/protocol"
)

// A queueDeadline is when a target stops waiting for its queued request.
type queueDeadline struct {
	at   time.Time
	text string // It starts with "until".
}

// markQueued marks the targets of the record's queue, and gives each its deadline. That is when
// the request expires, or earlier if the node's max_queue would refuse it by then.
func (r *record) markQueued() {
	q := r.queue
	signed := &queueDeadline{q.expires, protocol.UntilText(q.expires)}
	r.each(q.Targets, func(t *target) { t.queued, t.deadline = true, signed })
	for _, limit := range q.Limits {
		own := new(queueDeadline)
		own.at, own.text = limit.QueueDeadline(q.issued, q.expires)
		r.each(limit.Targets, func(t *target) { t.deadline = own })
	}
}
