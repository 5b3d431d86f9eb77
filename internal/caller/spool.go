package caller

import (
	"fmt"
	"os"
	"sync"
)

// spoolMemory is how much a spool holds before it uses the disk.
const spoolMemory = 8 << 20

// A spool buffers frames until they are verified. A fleet can answer much faster than the
// client verifies and prints, and a NATS server disconnects a client that reads slowly. So
// what does not fit in memory goes to a private temporary file.
type spool struct {
	mu     sync.Mutex
	memory int
	file   *os.File
	end    int64
	onDisk int // How many of the file's entries are still wanted.
	closed bool
}

// A spooled frame is either in data, or in the spool's file at offset.
type spooled struct {
	data   []byte
	offset int64
	size   int
	err    error
}

// put keeps data until it is taken or dropped.
func (s *spool) put(data []byte) spooled {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.memory+len(data) <= spoolMemory || s.closed || len(data) == 0 {
		s.memory += len(data)
		return spooled{data: data}
	}
	var err error
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "mco-replies-"); err == nil {
			os.Remove(s.file.Name()) // Windows refuses; close tries again.
		}
	}
	if err == nil {
		_, err = s.file.WriteAt(data, s.end)
	}
	if err != nil {
		return spooled{err: fmt.Errorf("holding it on disk: %w", err)}
	}
	held := spooled{offset: s.end, size: len(data)}
	s.end += int64(len(data))
	s.onDisk++
	return held
}

// take returns what was put, and forgets it.
func (s *spool) take(held spooled) ([]byte, error) {
	defer s.drop(held)
	if held.size == 0 {
		return held.data, held.err
	}
	data := make([]byte, held.size)
	_, err := s.file.ReadAt(data, held.offset)
	return data, err
}

func (s *spool) drop(held spooled) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.memory -= len(held.data)
	if held.size > 0 {
		s.onDisk--
		if s.onDisk == 0 {
			s.end = 0
		}
	}
}

func (s *spool) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	if s.file != nil {
		s.file.Close()
		os.Remove(s.file.Name())
	}
}
