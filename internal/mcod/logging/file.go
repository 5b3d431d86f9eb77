package logging

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/rs/zerolog"
)

// A fileSink opens its file for each entry, so logrotate needs to send no
// signal. It also rotates by size, to MCollective's names: FILE.0 is the newest.
type fileSink struct {
	path    string
	maxSize int64
	keep    int
}

func openFile(path string, maxSize int64, keep int) (sink, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return nil, err
	}
	f := fileSink{path, maxSize, keep}
	return f, f.write(zerolog.NoLevel, nil)
}

func (fileSink) Close() error { return nil }

func (s fileSink) write(_ zerolog.Level, entry []byte) error {
	rotates := s.keep > 0 && s.maxSize > 0
	info, err := os.Lstat(s.path)
	if rotates && err == nil && info.Mode().IsRegular() && info.Size() >= s.maxSize {
		s.rotate()
	}
	f, err := os.OpenFile(s.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o640)
	if err != nil {
		return err
	}
	_, err = f.Write(entry)
	return errors.Join(err, f.Close())
}

// rotate ignores errors: older files may not exist, and a log that cannot be
// rotated should still be written.
func (s fileSink) rotate() {
	older := func(i int) string { return fmt.Sprintf("%s.%d", s.path, i) }
	for i := s.keep - 1; i > 0; i-- {
		_ = os.Rename(older(i-1), older(i))
	}
	_ = os.Rename(s.path, older(0))
}
