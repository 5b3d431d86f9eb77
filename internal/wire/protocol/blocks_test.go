package protocol

import (
	"bytes"
	"reflect"
	"testing"
)

func FuzzSplitParts(f *testing.F) {
	parts := [][]byte{[]byte("text"), nil, {}}
	if got, err := SplitParts(JoinParts(parts), len(parts)); err != nil || !reflect.DeepEqual(got, parts) {
		f.Errorf("got %q, %v", got, err)
	}
	f.Add(JoinParts(parts), uint8(2))
	f.Add(JoinParts(parts), uint8(4))
	f.Add(JoinParts(parts)[:6], uint8(1))
	f.Fuzz(func(t *testing.T, joined []byte, count uint8) {
		parts, err := SplitParts(joined, int(count))
		if err == nil && !bytes.Equal(JoinParts(parts), joined) {
			t.Errorf("%q has a second encoding", parts)
		}
	})
}

func FuzzDecodeChunk(f *testing.F) {
	chunk := Chunk{Attachment: Attachment{Digest: Sum(nil), Size: 4}, Job: NewID(), Data: []byte("data")}
	question := append(chunk.AppendHead(nil), chunk.Data...)
	if got, err := DecodeChunk(question); err != nil || !reflect.DeepEqual(got, chunk) {
		f.Errorf("got %+v, %v", got, err)
	}
	f.Add(question)
	f.Add(question[:20])
	f.Add([]byte{0xff, 0xff, 0xff, 0xff})
	f.Fuzz(func(t *testing.T, question []byte) {
		if c, err := DecodeChunk(question); err == nil && !bytes.HasSuffix(question, c.Data) {
			t.Errorf("the data %q are not those that came", c.Data)
		}
	})
}
