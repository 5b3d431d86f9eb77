package protocol

import (
	"encoding/binary"
	"encoding/json"
)

// The questions about attachments. Callers write them; a node that has been
// told a digest may read it.
const (
	// OpAttach stores the chunks of an attachment, in order. Without Data it
	// only asks how much is there, and keeps that for the job.
	OpAttach Op[Chunk, Attached] = "attach"
	// OpAttachBytes is OpAttach for a chunk as [Chunk.AppendHead] and [DecodeChunk] lay it out. The
	// broker takes one caller's chunks in the order of their arrival, so many can be in transit.
	OpAttachBytes Op[[]byte, Attached] = "attach-bytes"
	// OpFetch returns the chunk at an offset.
	OpFetch Op[ChunkQuery, []byte] = "fetch"
)

const (
	// ChunkSize is the size of every chunk of an attachment but the last.
	ChunkSize = 512 << 10
	// MaxAttachment bounds an attachment.
	MaxAttachment = 2 << 30
)

// A Chunk is a part of an attachment.
type Chunk struct {
	Attachment
	Offset int64  `json:"offset"`
	Data   []byte `json:"data,omitempty"`
	// Job is the id of the call that needs the attachment. The broker keeps the
	// attachment for an hour after that job ends, and after the last question about it.
	Job string `json:"job,omitempty"`
	// Keep is for how many milliseconds the attachment is needed at most. It decides
	// only without Job, or at a broker that does not know Job.
	Keep int64 `json:"keep,omitempty"`
}

// AppendHead appends all of the chunk but its data, as a field that holds JSON. The data follow
// that field as they are.
func (c Chunk) AppendHead(dst []byte) []byte {
	c.Data = nil
	head, _ := json.Marshal(c) // Strings and numbers always encode.
	return appendFields(dst, head)
}

// DecodeChunk parses the question of [OpAttachBytes]. The chunk shares its memory.
func DecodeChunk(question []byte) (c Chunk, err error) {
	if len(question) < lengthSize {
		return c, errMalformed
	}
	size, rest := int64(binary.BigEndian.Uint32(question)), question[lengthSize:]
	if size > int64(len(rest)) {
		return c, errMalformed
	}
	err = json.Unmarshal(rest[:size], &c)
	c.Data = rest[size:]
	return c, err
}

// Attached says how many bytes of an attachment the broker has. They are all
// there only if they match the digest.
type Attached struct {
	Size int64 `json:"size"`
	// TakesBytes is set, in the answer to a question without data, by a broker that answers
	// [OpAttachBytes].
	TakesBytes bool `json:"takes_bytes,omitempty"`
}

// A ChunkQuery names a chunk. Offset is a multiple of ChunkSize.
type ChunkQuery struct {
	Digest Digest `json:"sha256"`
	Offset int64  `json:"offset"`
}
