package node

import (
	"sync"
	"time"

	"example.org/muster/agents"
	"example.org/muster/internal/base/mask"
	"example.org/muster/internal/wire/protocol"
)

// outputDelay is how long live output is buffered before it is sent. Each frame costs
// a signature, and a broker disconnects a node that sends too many.
const outputDelay = 50 * time.Millisecond

// openOutput connects the action's output to the caller, masked. What is written
// after end has been called is dropped.
func (r *request) openOutput(req *agents.Request, secretMask *mask.Mask) (end func()) {
	out := &liveOutput{to: r.in}
	stdout, stderr := secretMask.Writer(stream{out, &out.stdout}), secretMask.Writer(stream{out, &out.stderr})
	req.Stdout, req.Stderr = stdout, stderr
	return func() {
		stdout.Close()
		stderr.Close()
		out.mu.Lock()
		defer out.mu.Unlock()
		out.flush()
		out.to = nil
	}
}

type liveOutput struct {
	mu             sync.Mutex
	to             Incoming
	stdout, stderr []byte
	timer          *time.Timer // It is set while output is buffered.
}

func (o *liveOutput) flush() {
	if o.timer == nil {
		return
	}
	o.timer.Stop()
	o.timer = nil
	if len(o.stdout) > 0 {
		o.to.Output(false, o.stdout)
	}
	if len(o.stderr) > 0 {
		o.to.Output(true, o.stderr)
	}
	o.stdout, o.stderr = o.stdout[:0], o.stderr[:0]
}

type stream struct {
	*liveOutput
	buffer *[]byte
}

func (s stream) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.to == nil {
		return len(data), nil
	}
	*s.buffer = append(*s.buffer, data...)
	if s.timer == nil {
		s.timer = time.AfterFunc(outputDelay, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.flush()
		})
	}
	if len(*s.buffer) >= protocol.PieceSize {
		s.flush()
	}
	return len(data), nil
}
