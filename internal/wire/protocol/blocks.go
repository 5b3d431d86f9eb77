package protocol

import (
	"context"
	"encoding/binary"

	"example.org/muster/security"
)

// BinaryReplies is the feature of a node that reads [Call.Binary].
const BinaryReplies Feature = "binary-replies"

// A broker disconnects a node that sends more bytes a second than NodeByteRate, once it has used
// up NodeByteBurst.
const NodeByteRate, NodeByteBurst = 128 << 20, 1 << 30

// blockMessage returns what the signature of a block covers: the frame with the SHA-256 of its
// data in place of the data. Ed25519 would hash the data three times, with the slower SHA-512.
// The kind is among the signed bytes, so they cannot pass for those of another kind of frame.
func (f *Frame) blockMessage() []byte {
	digest := Sum(f.Data)
	return f.appendPayload([]byte(domainFrame), digest[:])
}

func (f *Frame) appendPayload(dst, data []byte) []byte {
	head := append(binary.BigEndian.AppendUint32(nil, f.Seq), byte(f.Kind))
	return appendFields(dst, f.Answers[:], []byte(f.From.Identity), []byte(f.From.Instance), head, f.Result, data)
}

// sealBlock is [Frame.Seal] for a block. It copies the data only once.
func (f *Frame) sealBlock(ctx context.Context, node security.Signer) ([]byte, error) {
	message := f.blockMessage()
	sig, err := node.Sign(ctx, message)
	if err != nil {
		return nil, err
	}
	size := len(message) - len(domainFrame) - len(Digest{}) + len(f.Data)
	envelope := make([]byte, 0, 2+3*lengthSize+size+len(sig.Credential)+len(sig.Value))
	envelope = binary.BigEndian.AppendUint32(append(envelope, Version, kindReply), uint32(size))
	return appendFields(f.appendPayload(envelope, f.Data), sig.Credential, sig.Value), nil
}

// missingPart stands in place of the length of a part whose file does not exist.
const missingPart = 1<<32 - 1

// JoinParts returns the bytes of a binary reply with several parts of files: each as a field. A
// nil part is that of a missing file.
func JoinParts(parts [][]byte) []byte {
	size := 0
	for _, part := range parts {
		size += lengthSize + len(part)
	}
	joined := make([]byte, 0, size)
	for _, part := range parts {
		if part == nil {
			joined = binary.BigEndian.AppendUint32(joined, missingPart)
		} else {
			joined = appendFields(joined, part)
		}
	}
	return joined
}

// SplitParts reverses [JoinParts] for a known number of parts, which share joined's memory.
func SplitParts(joined []byte, count int) ([][]byte, error) {
	parts := make([][]byte, count)
	for i := range parts {
		if len(joined) < lengthSize {
			return nil, errMalformed
		}
		size := int64(binary.BigEndian.Uint32(joined))
		joined = joined[lengthSize:]
		if size == missingPart {
			continue
		}
		if size > int64(len(joined)) {
			return nil, errMalformed
		}
		parts[i], joined = joined[:size:size], joined[size:]
	}
	if len(joined) > 0 {
		return nil, errMalformed
	}
	return parts, nil
}
