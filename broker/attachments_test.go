package broker

import (
	"bytes"
	"crypto/rand"
	"testing"
	"time"

	"example.org/muster/internal/wire/protocol"
)

func TestAttachment(t *testing.T) {
	t.Parallel()
	r := newTestBroker(t, "broker.attachments.max_size = 2M")
	c, n := r.caller("op"), r.node("a", "")
	file := make([]byte, 2*protocol.ChunkSize+5)
	_, _ = rand.Read(file)
	name := protocol.Attachment{Digest: protocol.Sum(file), Size: int64(len(file))}
	chunk := func(i int64) protocol.Chunk {
		return protocol.Chunk{
			Attachment: name,
			Offset:     i * protocol.ChunkSize,
			Data:       file[i*protocol.ChunkSize : min((i+1)*protocol.ChunkSize, name.Size)],
		}
	}
	has := func(chunk protocol.Chunk, want int64) {
		t.Helper()
		if got := ask(t, c, protocol.OpAttach, chunk).Size; got != want {
			t.Fatalf("the broker has %d bytes, want %d", got, want)
		}
	}
	wrong := chunk(0)
	wrong.Data = make([]byte, protocol.ChunkSize)
	has(chunk(1), 0)
	has(wrong, protocol.ChunkSize)
	has(chunk(1), 2*protocol.ChunkSize)
	refused(t, c, protocol.OpAttach, chunk(2), "does not match its digest")
	has(protocol.Chunk{Attachment: name}, 0)
	has(chunk(0), protocol.ChunkSize)
	has(chunk(1), 2*protocol.ChunkSize)
	has(chunk(0), 2*protocol.ChunkSize)
	has(chunk(2), name.Size)
	refused(t, c, protocol.OpAttach, protocol.Chunk{Attachment: protocol.Attachment{Size: 1 << 20}},
		"broker.attachments.max_size")

	if err := r.attachments.Sweep(t.Context(), time.Now()); err != nil {
		t.Fatal(err)
	}
	for i := range int64(3) {
		got := ask(t, n, protocol.OpFetch, protocol.ChunkQuery{Digest: name.Digest, Offset: i * protocol.ChunkSize})
		if !bytes.Equal(got, chunk(i).Data) {
			t.Errorf("chunk %d differs", i)
		}
	}
	if err := r.attachments.Sweep(t.Context(), time.Now().Add(2*time.Hour)); err != nil {
		t.Fatal(err)
	}
	refused(t, n, protocol.OpFetch, protocol.ChunkQuery{Digest: name.Digest}, "not_found")
}
