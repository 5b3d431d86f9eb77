package protocol

// The questions about attachments. Callers write them; a node that has been
// told a digest may read it.
const (
	// OpAttach stores the chunks of an attachment, in order. Without Data it
	// only asks how much is there, and keeps that for the job.
	OpAttach Op[Chunk, Attached] = "attach"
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

// Attached says how many bytes of an attachment the broker has. They are all
// there only if they match the digest.
type Attached struct {
	Size int64 `json:"size"`
}

// A ChunkQuery names a chunk. Offset is a multiple of ChunkSize.
type ChunkQuery struct {
	Digest Digest `json:"sha256"`
	Offset int64  `json:"offset"`
}
