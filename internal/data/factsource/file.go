package factsource

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"sync/atomic"
	"time"

	"example.org/muster/internal/base/textfile"
)

// A file that is being written in place often parses while it is incomplete. So a
// change is accepted only when nothing suggests that the writer is still at work.
const (
	// quietTime is how long a changed file must have been left alone.
	quietTime = time.Second
	// suspectTime is how long a file that looks incomplete must stay unchanged before it is
	// accepted.
	suspectTime = time.Minute
)

var (
	errBeingWritten = errors.New("a program still has the file open for writing")
	errTruncated    = errors.New("the file is its earlier text, cut off in the middle of a line")
	errShrunk       = errors.New("the file is less than half of its earlier text, and may be unfinished")
)

// A file is a source that is polled for changes.
type file[T any] struct {
	path  string
	parse func(text []byte) (T, error)
	// mayBeAbsent makes a missing file the same as one with no content.
	mayBeAbsent bool

	health
	content T
	text    []byte // text is what content was parsed from.
	// parsed is the last text that parsed, or nil. Another Source may read it.
	parsed atomic.Pointer[parsedText[T]]

	polled  bool
	stamp   textfile.Stamp
	since   time.Time // When stamp was first seen.
	settled bool      // settled is true if the file need not be read again until its stamp changes.
}

type parsedText[T any] struct {
	text    []byte
	content T
}

// parseOnce parses text, unless it is the last that parsed.
func (f *file[T]) parseOnce(text []byte) (T, error) {
	if last := f.parsed.Load(); last != nil && bytes.Equal(text, last.text) {
		return last.content, nil
	}
	content, err := f.parse(text)
	if err == nil {
		f.parsed.Store(&parsedText[T]{text, content})
	}
	return content, err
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
	// On the first poll there is no earlier content to use, so the file is read without
	// waiting. If it changed recently, the next poll reads it again.
	wait := f.timeUntilQuiet()
	if first && !stamp.Exists() {
		wait, f.since = 0, f.since.Add(-quietTime)
	}
	if !first && wait > 0 {
		select {
		case <-time.After(wait):
			wait = 0
		case <-ctx.Done():
			return false
		}
	}
	text, err := f.read()
	if !first && !textfile.Stat(f.path).Same(stamp) {
		return false
	}
	f.settled = wait <= 0
	if err == nil {
		err = f.accept(text)
	}
	if err != nil {
		f.fail(f.path, err)
	}
	return true
}

// timeUntilQuiet returns how much longer the file must stay unchanged before it is read.
func (f *file[T]) timeUntilQuiet() time.Duration {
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
	if f.loaded && textfile.HasWriter(opened) && f.stillSuspect() {
		return nil, errBeingWritten
	}
	text, err := textfile.ReadFrom(opened)
	if text == nil {
		text = []byte{}
	}
	return text, err
}

// stillSuspect reports whether a file that looks incomplete changed less than
// suspectTime ago. If so, it makes the next poll read the file again.
func (f *file[T]) stillSuspect() bool {
	young := time.Since(f.since) < suspectTime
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
		content, err = f.parseOnce(text)
		if err != nil {
			return err
		}
	}
	// A generator that dies part way leaves a prefix of what it wrote the last time.
	if rest, shortened := bytes.CutPrefix(f.text, text); shortened && len(text) > 0 && len(bytes.TrimSpace(rest)) > 0 {
		const smallFile = 256
		if text[len(text)-1] != '\n' && rest[0] != '\n' && rest[len(rest)-1] == '\n' {
			return errTruncated
		}
		if len(rest) > max(len(text), smallFile) && f.stillSuspect() {
			return errShrunk
		}
	}
	f.content, f.text, f.health = content, text, health{loaded: true}
	return nil
}
