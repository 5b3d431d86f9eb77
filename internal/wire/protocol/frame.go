package protocol

import (
	"context"
	"encoding/binary"
	"fmt"

	"example.org/muster/security"
)

// A FrameKind says what a frame carries.
type FrameKind byte

// A reply is any number of output frames, then any blocks (see [Call.Binary]), then any pieces of
// the result's data, then one final frame. A notice comes before a large result, and says
// only that it is on its way. A restart frame holds a [RestartNotice], and may come at any
// point. A receiver ignores a kind that it does not know.
const (
	FrameStdout  FrameKind = 'o'
	FrameStderr  FrameKind = 'e'
	FrameNotice  FrameKind = 'n'
	FrameRestart FrameKind = 'r'
	FrameBlock   FrameKind = 'b'
	FramePiece   FrameKind = 'p'
	FrameFinal   FrameKind = 'f'
)

// A Frame is one signed message of a node's reply.
type Frame struct {
	// Answers is the digest of the call. If the node could not verify the request, it
	// is [Request.Digest] instead, so that the refusal of a damaged copy cannot be
	// mistaken for the answer to the original.
	Answers Digest
	From    Target
	Seq     uint32 // Counts a reply's frames from 0. A notice has the number of the frame after it.
	Kind    FrameKind
	// Result is the JSON of a [ResultHeader] in the final frame, and of a [RestartNotice] in
	// a restart frame. Otherwise it is empty.
	Result []byte
	// Data is output, a block, a piece of the result's data, or in the final frame the
	// rest of it.
	Data []byte
}

// Seal signs the frame and returns its envelope.
func (f *Frame) Seal(ctx context.Context, node security.Signer) ([]byte, error) {
	if f.Kind == FrameBlock {
		return f.sealBlock(ctx, node)
	}
	message := make([]byte, 0, len(domainFrame)+len(f.From.Identity)+len(f.Result)+len(f.Data)+128)
	message = f.appendPayload(append(message, domainFrame...), f.Data)
	sig, err := node.Sign(ctx, message)
	if err != nil {
		return nil, err
	}
	return encodeEnvelope(kindReply, message[len(domainFrame):], sig.Credential, sig.Value), nil
}

// A SealedFrame is a frame as it arrived. Nothing in it can be trusted until Verify
// has passed.
type SealedFrame struct {
	Frame
	signed Signed
}

// DecodeFrame parses an envelope. The frame shares data's memory.
func DecodeFrame(data []byte) (f SealedFrame, err error) {
	if len(data) > MaxFrame {
		return f, fmt.Errorf("a frame of %d bytes is past the limit of %d", len(data), MaxFrame)
	}
	if err := decodeEnvelope(data, kindReply, &f.signed.Payload, &f.signed.Credential, &f.signed.Value); err != nil {
		return f, err
	}
	var answers, identity, instance, head []byte
	if err := splitFields(f.signed.Payload, &answers, &identity, &instance, &head, &f.Result, &f.Data); err != nil {
		return f, err
	}
	f.From = Target{string(identity), string(instance)}
	if len(answers) != len(f.Answers) || len(head) != 5 || !ValidName(f.From.Identity) || !ValidID(f.From.Instance) {
		return f, errMalformed
	}
	f.Answers, f.Seq, f.Kind = Digest(answers), binary.BigEndian.Uint32(head), FrameKind(head[4])
	return f, nil
}

// Verify checks that the node that the frame names signed it.
func (f *SealedFrame) Verify(nodes security.Verifier) error {
	if f.Kind == FrameBlock {
		return nodes.Verify(f.From.Identity, f.blockMessage(), f.signed.Signature)
	}
	return nodes.Verify(f.From.Identity, domainFrame.message(f.signed.Payload), f.signed.Signature)
}
