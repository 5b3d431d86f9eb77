package console

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"time"

	"example.org/muster/internal/base/retry"
)

// The topics that a live region can name in data-live. A screen may publish others.
const (
	topicNodes     = "nodes"
	topicJobs      = "jobs"
	topicProposals = "proposals"
	topicLink      = "link"
	// topicAll refreshes every live region.
	topicAll = "*"
)

// topicJob is the topic of one job or run.
func topicJob(id string) string { return "job:" + id }

// publish tells the browsers that what the topics stand for has changed. Call it after the change.
// It never blocks, and is cheap enough to call for every result.
func (s *Server) publish(topics ...string) { s.hub.publish(topics...) }

const (
	// maxTopics bounds the hub's memory. Beyond it, the topics are replaced by topicAll.
	maxTopics = 4096
	// streamPause is the least time between two events of a stream. Changes within it are merged.
	streamPause = 50 * time.Millisecond
	// streamHeartbeat is the longest that a stream stays silent, so that a browser notices a dead one.
	streamHeartbeat = 10 * time.Second
)

// A hub numbers changes, and remembers each topic's last one. That is enough to resume a stream
// from any number, and a slow reader costs no memory.
type hub struct {
	mu      sync.Mutex
	number  uint64
	topics  map[string]uint64
	changed chan struct{} // It is closed and replaced on each change.
}

func newHub() *hub { return &hub{topics: map[string]uint64{}, changed: make(chan struct{})} }

func (h *hub) publish(topics ...string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.number++
	if len(h.topics) >= maxTopics {
		h.topics = map[string]uint64{topicAll: h.number}
	}
	for _, topic := range topics {
		h.topics[topic] = h.number
	}
	close(h.changed)
	h.changed = make(chan struct{})
}

func (h *hub) latest() uint64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.number
}

// since returns the topics that changed after a number, the latest number, and a channel that is
// closed by the next change.
func (h *hub) since(after uint64) (map[string]uint64, uint64, <-chan struct{}) {
	h.mu.Lock()
	defer h.mu.Unlock()
	topics := map[string]uint64{}
	for topic, number := range h.topics {
		if number > after {
			topics[topic] = number
		}
	}
	return topics, h.number, h.changed
}

// serveStream sends server-sent events, from after the one that Last-Event-ID names. An event's
// data maps each topic that changed to the number of its last change.
func (h *hub) serveStream(w http.ResponseWriter, r *http.Request) {
	after, _ := strconv.ParseUint(r.Header.Get("Last-Event-ID"), 10, 64) // Without one, all topics are sent.
	w.Header().Set("Content-Type", "text/event-stream")
	for {
		topics, latest, changed := h.since(after)
		data, _ := json.Marshal(topics) // A map of numbers always encodes.
		fmt.Fprintf(w, "id: %d\ndata: %s\n\n", latest, data)
		if http.NewResponseController(w).Flush() != nil || !retry.Sleep(r.Context(), streamPause) {
			return
		}
		after = latest
		select {
		case <-changed:
		case <-time.After(streamHeartbeat):
		case <-r.Context().Done():
			return
		}
	}
}
