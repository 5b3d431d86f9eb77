package broker

import (
	"bytes"
	"crypto/rand"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/testkit/pkitest"
	"example.org/muster/internal/wire/bus"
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

func TestChunksThatAreSentAheadAreStoredInOrder(t *testing.T) {
	t.Parallel()
	r := newTestBroker(t)
	c, n := r.caller("op"), r.node("a", "")
	conn := pkitest.Must(c.Current())
	const count = 12
	file := make([]byte, count*protocol.ChunkSize)
	_, _ = rand.Read(file)
	name := protocol.Attachment{Digest: protocol.Sum(file), Size: int64(len(file))}
	upload := func(content []byte) error {
		var answers errgroup.Group
		for offset := int64(0); offset < name.Size; offset += protocol.ChunkSize {
			end, sent := offset+protocol.ChunkSize, make(chan struct{})
			question := append(protocol.Chunk{Attachment: name, Offset: offset}.AppendHead(nil), content[offset:end]...)
			answers.Go(func() error {
				has, err := bus.AskAhead(t.Context(), conn, protocol.OpAttachBytes, question, func() { close(sent) })
				if err == nil && has.Size != end {
					t.Errorf("after the chunk at %d, the broker has %d bytes", offset, has.Size)
				}
				return err
			})
			<-sent
		}
		return answers.Wait()
	}
	damaged := bytes.Clone(file)
	damaged[0]++
	if err := upload(damaged); err == nil || !strings.Contains(err.Error(), "does not match its digest") {
		t.Fatalf("a damaged file: %v", err)
	}
	// The broker remembers the hash of the chunks that it has dropped, and must not go on from there.
	last := protocol.Chunk{Attachment: name, Offset: name.Size - protocol.ChunkSize, Data: file[:protocol.ChunkSize]}
	if has := ask(t, c, protocol.OpAttach, last).Size; has != 0 {
		t.Fatalf("the broker has %d bytes", has)
	}
	if err := upload(file); err != nil {
		t.Fatal(err)
	}
	if !bytes.Equal(ask(t, n, protocol.OpFetch, protocol.ChunkQuery{Digest: name.Digest}), file[:protocol.ChunkSize]) {
		t.Error("the first chunk differs")
	}
	refused(t, c, protocol.OpAttachBytes, []byte("not a chunk"), "malformed")
}

func TestAnAttachmentGoesAnHourAfterItsJobEnds(t *testing.T) {
	t.Parallel()
	r := newTestBroker(t)
	c, n := r.caller("op"), r.node("a", "")
	const keep = 52 * time.Hour
	files := []string{"running", "unrecorded", "earlier release"}
	running := newJob(t, "a").open(c)
	for i, job := range []string{running.id, protocol.NewID(), ""} {
		data := []byte(files[i])
		name := protocol.Attachment{Digest: protocol.Sum(data), Size: int64(len(data))}
		ask(t, c, protocol.OpAttach, protocol.Chunk{Attachment: name, Data: data, Job: job, Keep: keep.Milliseconds()})
	}
	keptAfter := func(wait time.Duration) string {
		t.Helper()
		if err := r.attachments.Sweep(t.Context(), time.Now().Add(wait)); err != nil {
			t.Fatal(err)
		}
		return strings.Join(slices.DeleteFunc(slices.Clone(files), func(file string) bool {
			_, err := bus.Ask(t.Context(), n, protocol.OpFetch, protocol.ChunkQuery{Digest: protocol.Sum([]byte(file))})
			return err != nil
		}), ", ")
	}
	equal(t, keptAfter(59*time.Minute), "running, unrecorded, earlier release")
	equal(t, keptAfter(3*time.Hour), "running, earlier release")
	running.deliver(n, final(protocol.OK, 0))
	equal(t, keptAfter(0), "running, earlier release")
	equal(t, keptAfter(59*time.Minute), "running, earlier release")
	equal(t, keptAfter(61*time.Minute), "earlier release")
	equal(t, keptAfter(keep+61*time.Minute), "")
}

func TestAnUnreadableRecordKeepsItsFileOnlyAsLongAsItsCallerAsked(t *testing.T) {
	t.Parallel()
	r := newTestBroker(t)
	c, n := r.caller("op"), r.node("a", "")
	const keep = 5 * time.Hour
	job, data := protocol.NewID(), []byte("file")
	st := pkitest.Must(store.New(r.brokersConn, store.Options{Replicas: 1}))
	records := store.Declare[[]byte](st, store.Spec{Name: "jobs", Format: 1})
	if err := st.Open(t.Context()); err != nil {
		t.Fatal(err)
	}
	pkitest.Must(records.Put(t.Context(), job+".open.op.1", []byte("damaged")))
	name := protocol.Attachment{Digest: protocol.Sum(data), Size: int64(len(data))}
	ask(t, c, protocol.OpAttach, protocol.Chunk{Attachment: name, Data: data, Job: job, Keep: keep.Milliseconds()})

	if err := r.attachments.Sweep(t.Context(), time.Now().Add(keep)); err == nil {
		t.Error("the damage was not reported")
	}
	ask(t, n, protocol.OpFetch, protocol.ChunkQuery{Digest: name.Digest})
	if err := r.attachments.Sweep(t.Context(), time.Now().Add(keep+61*time.Minute)); err != nil {
		t.Error(err)
	}
	refused(t, n, protocol.OpFetch, protocol.ChunkQuery{Digest: name.Digest}, "not_found")
}
