package runner

import (
	"cmp"
	"errors"
	"io"
	"os"
	"sync"
	"time"
)

const (
	// drainTimeout is how long to wait for more output after a program has exited, when a
	// process that it left in the background still holds the pipe open.
	drainTimeout = time.Second
	// maxPipeBuffer is the most output that an exited program can have left in the pipe.
	maxPipeBuffer = 1 << 20
	spoolPoll     = 100 * time.Millisecond
	chunkSize     = 32 << 10
)

// A stream collects one of a program's outputs.
type stream struct {
	readEnd, writeEnd *os.File
	spooled           bool
	done              chan struct{}

	mu    sync.Mutex
	live  io.Writer
	limit int
	kept  []byte
	size  int64
}

func openStream(c Command, live io.Writer) (*stream, error) {
	s := &stream{live: live, limit: max(0, cmp.Or(c.Limit, DefaultLimit)), spooled: c.Spool, done: make(chan struct{})}
	var err error
	if !c.Spool {
		s.readEnd, s.writeEnd, err = os.Pipe()
		return s, err
	}
	s.readEnd, err = os.CreateTemp("", "muster-output-")
	if err != nil {
		return nil, err
	}
	s.writeEnd, err = os.OpenFile(s.readEnd.Name(), os.O_WRONLY|os.O_APPEND, 0)
	os.Remove(s.readEnd.Name())
	if err != nil {
		s.readEnd.Close()
	}
	return s, err
}

func (s *stream) discard() {
	s.writeEnd.Close()
	s.readEnd.Close()
	if s.spooled {
		os.Remove(s.readEnd.Name()) // Windows could not while it was open.
	}
}

func (s *stream) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.size += int64(len(p))
	s.kept = append(s.kept, p[:min(len(p), max(0, s.limit-len(s.kept)))]...)
	if s.live != nil {
		if _, err := s.live.Write(p); err != nil {
			s.live = nil
		}
	}
	return len(p), nil
}

// finish returns what was collected and ends the live output.
func (s *stream) finish() ([]byte, int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.live, s.limit = nil, 0
	return s.kept, s.size
}

// collect reads until the output of the exited program is complete.
func (s *stream) collect(exited <-chan struct{}) {
	defer close(s.done)
	s.writeEnd.Close()
	if s.spooled {
		s.collectFile(exited)
	} else {
		s.collectPipe(exited)
	}
}

func (s *stream) collectFile(exited <-chan struct{}) {
	defer s.discard()
	for last := false; !last; {
		select {
		case <-exited:
			last = true
		case <-time.After(spoolPoll):
		}
		info, err := s.readEnd.Stat()
		if err == nil {
			_, err = io.CopyN(s, s.readEnd, info.Size()-s.size)
		}
		if err != nil && !errors.Is(err, io.EOF) {
			return
		}
	}
}

func (s *stream) collectPipe(exited <-chan struct{}) {
	chunks, abandoned := make(chan []byte), make(chan struct{})
	defer close(abandoned)
	// The goroutine keeps reading after collectPipe returns, because closing the pipe would
	// send SIGPIPE to the program's background children.
	go func() {
		defer close(chunks)
		defer s.readEnd.Close()
		var buffers [2][chunkSize]byte // One fills while the other is written.
		for i := 0; ; i = 1 - i {
			n, err := s.readEnd.Read(buffers[i][:])
			if err != nil {
				return
			}
			select {
			case chunks <- buffers[i][:n]:
			case <-abandoned:
				_, _ = io.Copy(io.Discard, s.readEnd) // Any error means that the pipe is finished.
				return
			}
		}
	}()
	for running := true; running; {
		select {
		case chunk, ok := <-chunks:
			if !ok {
				return
			}
			_, _ = s.Write(chunk) // It cannot fail.
		case <-exited:
			running = false
		}
	}
	// Only the time spent waiting for output counts, so a slow live writer causes no loss.
	exit, remaining, read := time.Now(), drainTimeout, 0
	for remaining > 0 && (read <= maxPipeBuffer+chunkSize || time.Since(exit) < drainTimeout) {
		began := time.Now()
		select {
		case chunk, ok := <-chunks:
			if !ok {
				return
			}
			remaining -= time.Since(began)
			read += len(chunk)
			_, _ = s.Write(chunk) // It cannot fail.
		case <-time.After(remaining):
			return
		}
	}
}
