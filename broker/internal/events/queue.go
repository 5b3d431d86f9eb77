package events

import (
	"encoding/json"
	"sync"
	"time"

	"example.org/muster/internal/wire/protocol"
)

const (
	// maxQueued is the most bytes of events that wait for a store that is unavailable.
	maxQueued = 16 << 20
	// maxBatchSize keeps a batch within one message of the store.
	maxBatchSize = 256 << 10
)

// A batch is the events of one write.
type batch struct {
	key    string
	events []json.RawMessage
}

// A Queue holds a broker's events until they are stored. It outlasts a [Log], which is replaced when
// the broker restarts its store. It is safe for concurrent use.
type Queue struct {
	added chan struct{}

	mu     sync.Mutex
	events []json.RawMessage
	size   int
	// overflowed is true if the last of events is the gap that stands for dropped ones.
	overflowed bool
	// writing is kept until it is stored, so that a write that is repeated has the same key.
	writing *batch
}

// NewQueue returns an empty queue.
func NewQueue() *Queue { return &Queue{added: make(chan struct{}, 1)} }

// Add queues an event. It never waits for the store.
func (q *Queue) Add(e protocol.Event) {
	encoded := encode(e)
	q.mu.Lock()
	defer q.mu.Unlock()
	full := q.size+len(encoded) > maxQueued
	if full && q.overflowed {
		return
	}
	if full {
		encoded = encode(gap("a broker dropped events while it could not store them"))
	}
	q.events, q.size, q.overflowed = append(q.events, encoded), q.size+len(encoded), full
	select {
	case q.added <- struct{}{}:
	default:
	}
}

func encode(e protocol.Event) json.RawMessage {
	encoded, _ := json.Marshal(e) // Strings and numbers always encode.
	return encoded
}

func gap(why string) protocol.Event {
	return protocol.Event{Time: protocol.At(time.Now()), Type: protocol.EventGap, Message: why}
}

// next returns the batch to write, or nil if there is none. It returns the same until done is called.
func (q *Queue) next() *batch {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.writing != nil || len(q.events) == 0 {
		return q.writing
	}
	count, size := 1, len(q.events[0])
	for count < len(q.events) && size+len(q.events[count]) <= maxBatchSize {
		size += len(q.events[count])
		count++
	}
	q.writing = &batch{key: protocol.NewBatchKey(protocol.At(time.Now())), events: q.events[:count]}
	q.events, q.size = q.events[count:], q.size-size
	if len(q.events) == 0 {
		q.events = nil
	}
	return q.writing
}

func (q *Queue) done() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.writing = nil
}

// length counts the events that are not yet stored.
func (q *Queue) length() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.writing != nil {
		return len(q.writing.events) + len(q.events)
	}
	return len(q.events)
}
