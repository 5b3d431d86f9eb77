package runner

import (
	"errors"
	"fmt"
	"os"
	"sync"
)

const (
	spoolMemory = 1 << 20 // The bytes of a spool that stay in memory.
	spoolLimit  = 2 << 30
)

// A spool holds a job's texts, the first in memory and the rest in a temporary file that only this
// user can read. It is safe for concurrent use.
type spool struct {
	mu       sync.Mutex
	head     []byte
	file     *os.File
	size     int64
	isClosed bool
}

var errClosed = errors.New("the job was dropped from memory; load the page again")

// add appends data, and returns its offset.
func (s *spool) add(data []byte) (offset int64, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	offset, end := s.size, s.size+int64(len(data))
	switch {
	case s.isClosed:
		return 0, errClosed
	case end > spoolLimit:
		return 0, fmt.Errorf("it is past the limit of %d GiB for one job", spoolLimit>>30)
	case end <= spoolMemory:
		s.head, s.size = append(s.head, data...), end
		return offset, nil
	case s.file == nil:
		if s.file, err = os.CreateTemp("", "mco-ui-"); err != nil {
			return 0, err
		}
		_ = os.Remove(s.file.Name()) // Windows refuses while the file is open, so close tries again.
	}
	if _, err := s.file.WriteAt(data, offset-int64(len(s.head))); err != nil {
		return 0, err
	}
	s.size = end
	return offset, nil
}

func (s *spool) read(c chunk) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isClosed {
		return "", errClosed
	}
	if c.offset < int64(len(s.head)) {
		return string(s.head[c.offset:][:c.size]), nil
	}
	data := make([]byte, c.size)
	_, err := s.file.ReadAt(data, c.offset-int64(len(s.head)))
	return string(data), err
}

func (s *spool) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.file != nil {
		_ = s.file.Close()
		_ = os.Remove(s.file.Name())
	}
	s.head, s.file, s.isClosed = nil, nil, true
}
