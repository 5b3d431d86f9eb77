package client

import (
	"context"
	"sync"

	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

// finish closes the job of a call whose targets all have outcomes. unrecorded holds those that its
// record lacks. Where it can, it lets that question travel with the next one: the release of a
// lock, or the selection for a run's next step.
func (p *Plan) finish(
	ctx context.Context, exchange transport.Exchange, unrecorded []protocol.JobOutcome, summary *Summary,
) {
	closeJob := func() { exchange.Close(unrecorded, !p.detached()) }
	release := func() {
		if p.toRelease != nil {
			p.toRelease.Release()
		}
	}
	switch {
	case p.push != nil:
		closeJob()
		p.endPush(ctx, summary)
		release()
	case p.req.recorder != nil:
		p.req.recorder.closing.start(closeJob)
		release()
	default:
		var releasing sync.WaitGroup
		releasing.Go(release)
		closeJob()
		releasing.Wait()
	}
}

// closingJobs tracks the jobs of a run that are being closed. It is safe for concurrent use.
type closingJobs struct {
	mu   sync.Mutex
	last chan struct{} // It is closed when every job so far is.
}

func (c *closingJobs) start(closeJob func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	earlier, done := c.last, make(chan struct{})
	c.last = done
	go func() {
		defer close(done)
		closeJob()
		if earlier != nil {
			<-earlier
		}
	}()
}

// wait waits for the jobs that have been passed to start so far.
func (c *closingJobs) wait() {
	c.mu.Lock()
	last := c.last
	c.mu.Unlock()
	if last != nil {
		<-last
	}
}
