package bus

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"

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

// writeChunks publishes body in chunks. The reply subject may be empty.
func writeChunks(nc *nats.Conn, subject, reply string, body []byte) error {
	msg := nats.Msg{Subject: subject, Reply: reply, Data: make([]byte, 0, 1+min(len(body), chunkSize))}
	for ; len(body) > chunkSize; body = body[chunkSize:] {
		msg.Data = append(append(msg.Data[:0], chunkMore), body[:chunkSize]...)
		if err := nc.PublishMsg(&msg); err != nil {
			return err
		}
	}
	msg.Data = append(append(msg.Data[:0], chunkLast), body...)
	return nc.PublishMsg(&msg)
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
