package policies

import (
	"errors"
	"io/fs"
	"os"
	"sync"
	"time"

	"example.org/muster/internal/textfile"
)

const (
	// A file this new can change again without its time changing, on file
	// systems with coarse clocks.
	timeGrain = 2 * time.Second
	// Tools that keep a file's time can hide a change from its stamp, so the
	// text is compared again after this long.
	stampTrust = time.Second
)

// parsed is a file as it was at one time. It is not changed once made.
type parsed[T any] struct {
	report
	text    string
	content T
}

// load reads a file, reusing previous if its text is the same. The result is nil
// only if nothing has that name: a link to nowhere is a broken file.
func load[T any](path string, parse func(string, *report) T, previous *parsed[T]) *parsed[T] {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	file := &parsed[T]{report: report{path: path}}
	text, err := readRegular(path)
	if err != nil {
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err
		} else if errors.Is(err, textfile.ErrTooLarge) {
			err = textfile.ErrTooLarge
		}
		file.fail(0, err)
		file.unread = true
		return file
	}
	if previous != nil && !previous.unread && previous.text == string(text) {
		return previous
	}
	file.text = string(text)
	checkLines(file.text, &file.report)
	if len(file.problems) == 0 {
		file.content = parse(file.text, &file.report)
	}
	return file
}

func readRegular(path string) ([]byte, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, errors.New("not a regular file")
	}
	return textfile.Read(path)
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
	entry = cached[T]{file: load(path, c.parse, entry.file), stamp: stamp}
	if entry.file == nil {
		delete(c.entries, path)
		return nil
	}
	if info, err := os.Stat(path); err == nil && !entry.file.unread && now.Sub(info.ModTime()) > timeGrain {
		entry.trustUntil = now.Add(stampTrust)
	}
	if c.entries == nil {
		c.entries = map[string]cached[T]{}
	}
	c.entries[path] = entry
	return entry.file
}
