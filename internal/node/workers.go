package node

import "sync/atomic"

// workers runs each request on a goroutine of its own. One goroutine stays for the next request,
// because a new one has to grow its stack several times to check a signature.
type workers struct {
	slots   chan struct{} // A semaphore for requests in the pipeline.
	next    chan Incoming // The idle worker receives from it.
	hasIdle atomic.Bool
}

// startServing passes a request to a worker. It blocks while the pipeline is full.
func (n *Node) startServing(in Incoming) {
	n.workers.slots <- struct{}{}
	select {
	case n.workers.next <- in:
	default:
		go n.work(in)
	}
}

// work serves a request. It then waits for another, unless a worker is idle already.
func (n *Node) work(in Incoming) {
	w := &n.workers
	for {
		n.Serve(in)
		<-w.slots
		if !w.hasIdle.CompareAndSwap(false, true) {
			return
		}
		select {
		case in = <-w.next:
			w.hasIdle.Store(false)
		case <-n.ctx.Done():
			return
		}
	}
}
