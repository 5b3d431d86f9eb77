package caller

import (
	"bytes"
	"testing"

	"example.org/muster/internal/wire/protocol"
)

func TestABinaryReplyCountsOnlyWithEachOfItsSignedBlocks(t *testing.T) {
	first := bytes.Repeat([]byte("x"), protocol.PieceSize)
	for name, c := range map[string]struct {
		change func(sealed []byte) []byte
		want   protocol.Outcome
	}{
		"genuine":    {func(s []byte) []byte { return s }, protocol.OK},
		"other data": {func(s []byte) []byte { return bytes.Replace(s, []byte("last"), []byte("lost"), 1) }, protocol.Silent},
		"missing":    {func([]byte) []byte { return nil }, protocol.Silent},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, "a")
			block := protocol.Frame{Answers: b.call, From: node("a"), Kind: protocol.FrameBlock, Data: first}
			b.enqueue("a", b.seal("a", block))
			block.Seq, block.Data = 1, []byte("last")
			b.enqueue("a", c.change(b.seal("a", block)))
			final := b.final("a", `{"outcome":"ok","blocks":2}`)
			final.Seq = 2
			b.enqueue("a", b.seal("a", final))
			got := b.outcome("a")
			if got.Outcome != c.want || c.want == protocol.OK && string(got.Binary) != string(first)+"last" {
				t.Errorf("got %s with %d bytes: %s", got.Outcome, len(got.Binary), got.Message)
			}
		})
	}
}
