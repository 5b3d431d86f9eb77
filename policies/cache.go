package policies

import (
	"errors"
	"io/fs"
	"os"
	"sync"
	"time"

	"example.org/muster/internal/base/textfile"
)

// timestampResolution is the coarsest resolution of file times that is expected. A file
// that changed more recently than this could change again and keep the same time.
const timestampResolution = 2 * time.Second

// recheckInterval returns how long an unchanged stamp is trusted before the file's text
// is read and compared again.
func recheckInterval() time.Duration {
	if textfile.Tamperproof {
		return 10 * time.Second // A network file system may cache the stamp.
	}
	return time.Second
}

// parsed holds one version of a file, with its problems. It is immutable.
type parsed[T any] struct {
	report
	text    string
	content T
}

// load reads and parses a file whose stamp was just taken. It returns previous if the
// text has not changed. It returns nil only if nothing has that name; a dangling
// symbolic link counts as a broken file.
func load[T any](path string, stamp textfile.Stamp, parse func(string, *report) T, previous *parsed[T]) *parsed[T] {
	if !stamp.Exists() {
		if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
			return nil
		}
	}
	file := &parsed[T]{report: report{path: path}}
	text, err := readRegular(path, stamp)
	if err != nil {
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err
		} else if errors.Is(err, textfile.ErrTooLarge) {
			err = textfile.ErrTooLarge
		}
		file.fail(0, err)
		file.unreadable = true
		return file
	}
	if previous != nil && !previous.unreadable && previous.text == string(text) {
		return previous
	}
	file.text = string(text)
	checkLines(file.text, &file.report)
	if len(file.problems) == 0 {
		file.content = parse(file.text, &file.report)
	}
	return file
}

func loadOnce[T any](path string, parse func(string, *report) T) *parsed[T] {
	return load(path, textfile.Stat(path), parse, nil)
}

func readRegular(path string, stamp textfile.Stamp) ([]byte, error) {
	if stamp.Irregular() {
		return nil, errors.New("not a regular file")
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	// The start of a policy can be a valid policy that allows more than the whole does.
	hadWriter := textfile.HasWriter(file)
	text, err := textfile.ReadFrom(file)
	if hadWriter || textfile.HasWriter(file) {
		return nil, errors.New("a program still has the file open for writing")
	}
	return text, err
}

// A cache keeps parsed files for as long as they do not change.
type cache[T any] struct {
	parse func(string, *report) T

	mu      sync.Mutex
	entries map[string]cached[T]
}

type cached[T any] struct {
	file       *parsed[T]
	stamp      textfile.Stamp
	trustUntil time.Time
}

func (c *cache[T]) get(path string) *parsed[T] {
	stamp, now := textfile.Stat(path), time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	entry := c.entries[path]
	if now.Before(entry.trustUntil) && stamp.Same(entry.stamp) {
		return entry.file
	}
	entry = cached[T]{file: load(path, stamp, c.parse, entry.file), stamp: stamp}
	if entry.file == nil {
		delete(c.entries, path)
		return nil
	}
	if stamp.Exists() && !entry.file.unreadable && now.Sub(stamp.Changed()) > timestampResolution {
		entry.trustUntil = now.Add(recheckInterval())
	}
	if c.entries == nil {
		c.entries = map[string]cached[T]{}
	}
	c.entries[path] = entry
	return entry.file
}
