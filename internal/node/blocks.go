package node

import (
	"slices"
	"sync/atomic"

	"golang.org/x/time/rate"

	"example.org/muster/agents"
	"example.org/muster/internal/node/journal"
	"example.org/muster/internal/wire/protocol"
)

// newBlockRate keeps a node's blocks within what a broker allows it, and leaves room for its
// other messages.
func newBlockRate() *rate.Limiter {
	return rate.NewLimiter(protocol.NodeByteRate/8*7, protocol.NodeByteBurst/4*3)
}

// offerBinary lets the action send bytes, if its caller takes them. It returns the function that
// gives those bytes. A request in the journal cannot have any, because its result must be stored,
// and neither can one with secrets, because its result must be masked.
func (r *request) offerBinary(req *agents.Request) (collect func() []byte) {
	if !r.Binary || r.Route == nil || r.persisted || len(req.Secrets) > 0 {
		return func() []byte { return nil }
	}
	var sent atomic.Value // An action that ignores its time limit may still be running.
	req.SendBinary = func(data []byte) { sent.Store(data) }
	return func() []byte {
		data, _ := sent.Load().([]byte)
		return data
	}
}

// sendBinary sends a reply that has bytes. It does so once, and keeps nothing: if the connection
// is lost, the caller makes a new call.
func (n *Node) sendBinary(route journal.Route, result *journal.Reply, binary []byte) {
	conn, err := n.link.Current()
	if err != nil {
		return
	}
	if len(binary) >= largeResult {
		notice := protocol.Frame{Seq: result.Seq, Kind: protocol.FrameNotice}
		if n.publish(conn, route, notice, conn.Publish) != nil {
			return
		}
	}
	for data := range slices.Chunk(binary, protocol.PieceSize) {
		block := protocol.Frame{Seq: result.Seq, Kind: protocol.FrameBlock, Data: data}
		if n.blockRate.WaitN(conn.Context(), len(data)) != nil || n.publish(conn, route, block, conn.Send) != nil {
			return
		}
		result.Seq++
		result.Head.Blocks++
	}
	_ = n.sendFrames(conn, route, result, conn.Send) // The caller notices a lost connection.
}
