package caller

import (
	"os"
	"sync"
)

// spoolMemory is how much a spool holds before it uses the disk.
const spoolMemory = 8 << 20

// A spool buffers frames until they are verified. A fleet can answer much faster than the
// client verifies and prints, and a NATS server disconnects a client that reads slowly. So
// what does not fit in memory goes to a private temporary file. If the disk cannot take a
// frame, it stays in memory.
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
}

// put keeps data until it is taken or dropped.
func (s *spool) put(data []byte) spooled {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.memory+len(data) <= spoolMemory || s.closed || len(data) == 0 || s.write(data) != nil {
		s.memory += len(data)
		return spooled{data: data}
	}
	held := spooled{offset: s.end, size: len(data)}
	s.end += int64(len(data))
	s.onDisk++
	return held
}

// write adds data to the end of the file, which it creates if necessary.
func (s *spool) write(data []byte) error {
	if s.file == nil {
		file, err := os.CreateTemp("", "mco-replies-")
		if err != nil {
			return err
		}
		s.file = file
		os.Remove(file.Name()) // Windows refuses; close tries again.
	}
	_, err := s.file.WriteAt(data, s.end)
	return err
}

// take returns what was put, and forgets it.
func (s *spool) take(held spooled) ([]byte, error) {
	defer s.drop(held)
	if held.size == 0 {
		return held.data, nil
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
