package factsource

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"example.org/muster/internal/base/textfile"
)

// A file that is written in place is often valid at every point on the way, so
// a change counts only once there is no sign that more is to come.
const (
	// quietTime is how long a changed file must have been left alone.
	quietTime = time.Second
	// doubtTime is how long a file that may be unfinished must stay the same.
	doubtTime = time.Minute
)

var (
	errBeingWritten = errors.New("a program still has the file open for writing")
	errCutShort     = errors.New("the file is its earlier text, cut off in the middle of a line")
	errMostlyGone   = errors.New("the file is less than half of its earlier text, and may be unfinished")
)

// A file is a source that is polled for changes.
type file[T any] struct {
	path  string
	parse func(text []byte) (T, error)
	// mayBeAbsent makes a missing file the same as one with no content.
	mayBeAbsent bool

	health
	content T
	text    []byte // That content came from.

	polled  bool
	stamp   textfile.Stamp
	since   time.Time // When stamp was first seen.
	settled bool      // Reading the file with this stamp again would tell nothing new.
}

// poll reads the file if it may have changed, and reports whether it did read it.
func (f *file[T]) poll(ctx context.Context, force bool) bool {
	stamp, first := textfile.Stat(f.path), !f.polled
	if first || !stamp.Same(f.stamp) {
		f.polled, f.stamp, f.since, f.settled = true, stamp, time.Now(), false
	}
	if f.settled && !force {
		return false
	}
	// At the start there is nothing better to fall back on, so the file is read at
	// once, and again on the next poll if it was new.
	unrest := f.unrest()
	if first && !stamp.Exists() {
		unrest, f.since = 0, f.since.Add(-quietTime)
	}
	if !first && unrest > 0 {
		select {
		case <-time.After(unrest):
			unrest = 0
		case <-ctx.Done():
			return false
		}
	}
	text, err := f.read()
	if !first && !textfile.Stat(f.path).Same(stamp) {
		return false
	}
	f.settled = unrest <= 0
	if err == nil {
		err = f.accept(text)
	}
	if err != nil {
		f.fail(f.path, err)
	}
	return true
}

// unrest returns how much longer the file must stay as it is to count as quiet.
func (f *file[T]) unrest() time.Duration {
	quiet := time.Since(f.since)
	if info, err := os.Stat(f.path); err == nil {
		quiet = max(quiet, time.Since(info.ModTime()))
	}
	return quietTime - quiet
}

func (f *file[T]) read() ([]byte, error) {
	info, err := os.Stat(f.path)
	switch {
	case errors.Is(err, fs.ErrNotExist) && f.mayBeAbsent:
		return nil, nil
	case err != nil:
		return nil, errors.Unwrap(err)
	case !info.Mode().IsRegular():
		return nil, errors.New("not a regular file")
	}
	opened, err := os.Open(f.path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer opened.Close()
	if f.loaded && hasWriter(opened) && f.doubt() {
		return nil, errBeingWritten
	}
	text, err := textfile.ReadFrom(opened)
	if text == nil {
		text = []byte{}
	}
	return text, err
}

// doubt reports whether a sign that the file is unfinished still counts, and if
// so has the file looked at again.
func (f *file[T]) doubt() bool {
	young := time.Since(f.since) < doubtTime
	f.settled = f.settled && !young
	return young
}

// accept makes text, which is nil for an absent file, the last good content.
func (f *file[T]) accept(text []byte) error {
	if f.loaded && len(text) > 0 && bytes.Equal(text, f.text) {
		f.problem = ""
		return nil
	}
	var content T
	if text != nil {
		var err error
		if content, err = f.parse(text); err != nil {
			return err
		}
	}
	// A generator that dies leaves the start of what it wrote the time before.
	if rest, shortened := bytes.CutPrefix(f.text, text); shortened && len(text) > 0 && len(bytes.TrimSpace(rest)) > 0 {
		const smallFile = 256
		if text[len(text)-1] != '\n' && rest[0] != '\n' && rest[len(rest)-1] == '\n' {
			return errCutShort
		}
		if len(rest) > max(len(text), smallFile) && f.doubt() {
			return errMostlyGone
		}
	}
	f.content, f.text, f.health = content, text, health{loaded: true}
	return nil
}
