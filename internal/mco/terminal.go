package mco

import (
	"cmp"
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/term"
)

// A style is the parameter of an ANSI escape sequence that sets a colour or weight.
type style string

const (
	bold   style = "1"
	faint  style = "2"
	red    style = "31"
	green  style = "32"
	yellow style = "33"
	cyan   style = "36"
)

const eraseLine = "\r\x1b[K"

// A screen is the state of the terminal's last line, where a progress bar is drawn. stdout and
// stderr share one.
type screen struct {
	sync.Mutex
	status  *os.File // The file on which a progress bar is showing, or nil.
	midLine bool     // The last line holds text that a bar would erase.
	// onHangUp is called whenever a write finds that nobody reads stdout or stderr any more.
	onHangUp func()
}

// A stream is stdout or stderr. It is safe for concurrent use, and erases any progress bar before
// it writes.
type stream struct {
	file     *os.File
	screen   *screen
	terminal bool
	escapes  bool // The stream is a terminal that supports escape sequences.
	colour   atomic.Bool
	written  atomic.Bool
	err      error // The first write error. The screen's lock guards it.
}

func newStreams(out, err *os.File, getenv func(string) string) (stdout, stderr *stream) {
	shared := &screen{onHangUp: func() {}}
	open := func(f *os.File) *stream {
		s := &stream{file: f, screen: shared, terminal: term.IsTerminal(int(f.Fd()))}
		s.escapes = s.terminal && getenv("TERM") != "dumb" && supportsEscapes(f)
		s.colour.Store(s.escapes && getenv("NO_COLOR") == "")
		return s
	}
	return open(out), open(err)
}

func (s *stream) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	s.screen.Lock()
	defer s.screen.Unlock()
	s.written.Store(true)
	if s.terminal {
		s.screen.erase()
		s.screen.midLine = p[len(p)-1] != '\n'
	}
	n, err := s.file.Write(p)
	if isHangUp(err) && !s.isRegularFile() {
		s.screen.onHangUp()
		return n, hangUpError{err}
	}
	s.err = cmp.Or(s.err, err)
	return n, err
}

// A hangUpError is the error of a write that nobody reads any more, as after "mco ... | head".
type hangUpError struct{ error }

func (e hangUpError) Unwrap() error { return e.error }

// isRegularFile tells a failing disk from a terminal that has gone, which give the same error.
func (s *stream) isRegularFile() bool {
	info, err := s.file.Stat()
	return err == nil && info.Mode().IsRegular()
}

// failure returns the first error from writing, other than a hang-up, or nil.
func (s *stream) failure() error {
	s.screen.Lock()
	defer s.screen.Unlock()
	return s.err
}

func (s *screen) erase() {
	if s.status != nil {
		fmt.Fprint(s.status, eraseLine)
		s.status = nil
	}
}

// lineEnded records that the user pressed Enter, so the cursor is at the start of a line.
func (s *screen) lineEnded() {
	s.Lock()
	defer s.Unlock()
	s.midLine = false
}

// used reports whether anything has been written.
func (s *stream) used() bool { return s.written.Load() }

// paint returns text in a style, if the stream shows colour.
func (s *stream) paint(st style, text string) string {
	if !s.colour.Load() || text == "" {
		return text
	}
	return "\x1b[" + string(st) + "m" + text + "\x1b[0m"
}

// width returns the terminal's width in columns, or 100 if the stream is not a terminal.
func (s *stream) width() int {
	if s.terminal {
		if columns, _, err := term.GetSize(int(s.file.Fd())); err == nil && columns > 0 {
			return columns
		}
	}
	return 100
}

// paragraph prints text, after a blank line unless it is the first output.
func (a *app) paragraph(text string) error {
	if a.stdout.used() {
		text = "\n" + text
	}
	_, err := fmt.Fprint(a.stdout, text)
	return err
}

// printBlock is [app.paragraph] for views. It ignores a write error, because printing the summary
// fails in the same way and reports it.
func (a *app) printBlock(text string) { _ = a.paragraph(text) }
