package bus

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"example.org/muster/internal/wire/protocol"
)

// A question or an answer may be larger than a NATS message, so it travels in
// chunks, each after one byte that says what follows. An empty message is an
// empty answer.
const (
	chunkLast    = '.'
	chunkMore    = '+'
	chunkRefusal = '!' // The rest is a protocol.Refusal.

	chunkSize = 768 << 10
	maxAnswer = 256 << 20
)

// writeChunks passes body to publish in chunks, which publish must not keep.
func writeChunks(body []byte, publish func(chunk []byte) error) error {
	return new(chunkWriter).write(body, publish)
}

// A chunkWriter builds every chunk in the same buffer. It is safe for concurrent use.
type chunkWriter struct {
	mu     sync.Mutex
	buffer []byte
}

func (w *chunkWriter) write(body []byte, publish func(chunk []byte) error) error {
	for ; len(body) > chunkSize; body = body[chunkSize:] {
		if err := w.writeChunk(chunkMore, body[:chunkSize], publish); err != nil {
			return err
		}
	}
	return w.writeChunk(chunkLast, body, publish)
}

func (w *chunkWriter) writeChunk(mark byte, data []byte, publish func(chunk []byte) error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.buffer = slices.Grow(w.buffer[:0], 1+len(data))
	return publish(append(append(w.buffer, mark), data...))
}

// readChunk adds a chunk to body, which may then share its memory.
func readChunk(body *[]byte, chunk []byte, limit int) (more bool, err error) {
	if len(chunk) == 0 {
		return false, nil
	}
	mark, data := chunk[0], chunk[1:]
	switch {
	case mark == chunkRefusal:
		var refusal protocol.Refusal
		if err := json.Unmarshal(data, &refusal); err != nil {
			return false, err
		}
		return false, &refusal
	case mark != chunkLast && mark != chunkMore:
		return false, errors.New("malformed message")
	case len(*body)+len(data) > limit:
		return false, fmt.Errorf("the message is larger than the limit of %d bytes", limit)
	case *body == nil:
		*body = data
	default:
		*body = append(*body, data...)
	}
	return mark == chunkMore, nil
}

func encode[T any](v T) ([]byte, error) {
	if raw, ok := any(v).([]byte); ok {
		return raw, nil
	}
	return json.Marshal(v)
}

func decode[T any](body []byte, into *T) error {
	if raw, ok := any(into).(*[]byte); ok {
		*raw = body
		return nil
	}
	return json.Unmarshal(body, into)
}
