package node

import (
	"cmp"
	"fmt"
	"slices"

	"example.org/muster/internal/node/journal"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/security"
)

// A natsRequest is an [Incoming] request in Muster's own protocol.
type natsRequest struct {
	node     *Node
	size     int
	request  protocol.Request
	contents protocol.Contents
	err      error // It is set if the request could not be parsed.
	// unsupported is set if it was parsed, but has parts that this release does not know.
	unsupported error
	// resumed is set, in place of the fields above, for a request that an earlier run of the
	// daemon received.
	resumed *journal.Route

	// seq is the next frame's number, and output counts the live output so far.
	seq    uint32
	output int
}

func (n *Node) parseRequest(data []byte) *natsRequest {
	in := &natsRequest{node: n, size: len(data)}
	in.request, in.err = protocol.DecodeRequest(data)
	if in.err == nil {
		in.contents, in.err = in.request.Parse()
	}
	if !protocol.Invalid(in.err) {
		in.unsupported, in.err = in.err, nil
	}
	return in
}

func (in *natsRequest) Size() int { return in.size }

func (in *natsRequest) Open() (Decoded, error) {
	if in.err != nil {
		return Decoded{Via: "nats"}, in.err
	}
	d := &in.contents.Dispatch
	o := Decoded{
		Call:            in.contents.Call,
		SignedCall:      &in.contents.Call,
		ProposalProof:   in.request.ProposalProof,
		Run:             in.request.Run(),
		Via:             "nats",
		Issued:          d.Issued.Time(),
		Expires:         d.Expires.Time(),
		ForMe:           in.request.Addresses(d, in.node.self),
		Broadcast:       d.Broadcast,
		BoundToInstance: !d.Queued,
		Queued:          d.Queued,
		Immediate:       d.Immediate,
		Route:           new(in.route(in.contents.CallDigest)),
	}
	if d.Queued {
		o.Via = "queue"
	}
	provider := in.node.components.Load().provider
	if o.Scheme != provider.Scheme() {
		return o, fmt.Errorf("it is signed by the provider %.20q, and this node uses %s", o.Scheme, provider.Scheme())
	}
	callers := keyRecorder{callers: provider}
	verifyErr := in.request.Verify(&in.contents, &callers)
	if protocol.Invalid(verifyErr) {
		return o, verifyErr
	}
	o.Refused, o.CallerKey = in.refused, callers.key
	var inputsErr error
	o.Inputs, inputsErr = in.request.Inputs(&o.Call)
	if protocol.Invalid(inputsErr) {
		return o, inputsErr
	}
	o.Unsupported = cmp.Or(in.unsupported, verifyErr, inputsErr)
	if o.Unsupported != nil {
		// The unknown part might mark inputs as sensitive, so none is audited.
		o.Inputs, o.Secrets = nil, nil
	}
	return o, nil
}

// A keyRecorder is a verifier that notes the key of the last signature that it checked.
type keyRecorder struct {
	callers security.Verifier
	key     string
}

func (k *keyRecorder) Verify(name string, message []byte, sig security.Signature) error {
	signer, err := protocol.VerifySignatory(k.callers, name, message, sig)
	k.key = signer.Key
	return err
}

func (in *natsRequest) route(answers protocol.Digest) journal.Route {
	if in.resumed != nil {
		return *in.resumed
	}
	return journal.Route{
		Inbox:    in.contents.Call.Inbox,
		ID:       in.contents.Call.ID,
		Answers:  answers,
		Instance: in.node.self.Instance,
	}
}

func (in *natsRequest) Output(stderr bool, data []byte) {
	// Each frame counts for this much more, so that many tiny writes also reach the
	// limit.
	const frameCost = 1024
	kind := protocol.FrameStdout
	if stderr {
		kind = protocol.FrameStderr
	}
	if in.resumed != nil {
		in.node.awaitFirstConnection()
	}
	route := in.route(in.contents.CallDigest)
	for piece := range slices.Chunk(data, protocol.PieceSize) {
		// A frame that is not sent keeps its number, so the caller sees the gap.
		in.seq++
		in.output += len(piece) + frameCost
		if in.output > protocol.MaxResult {
			continue
		}
		if conn, err := in.node.link.Current(); err == nil {
			_ = in.node.publish(conn, route, protocol.Frame{Seq: in.seq - 1, Kind: kind, Data: piece}, conn.Stream)
		}
	}
}

func (in *natsRequest) Reply(a Answer) {
	answers := in.contents.CallDigest
	if a.Unverified {
		answers = in.request.Digest()
		if !in.bar(answers) {
			return
		}
	}
	result := &journal.Reply{Head: a.ResultHeader, Seq: in.seq, Data: a.Data}
	if len(a.Binary) > 0 {
		in.node.sendBinary(in.route(answers), result, a.Binary)
		return
	}
	repeatable := !a.Unverified && !in.contents.Dispatch.Broadcast
	in.node.send(&pendingResult{
		route: in.route(answers), key: a.Key, result: result, repeatable: repeatable, afterJoining: in.resumed != nil,
	})
}
