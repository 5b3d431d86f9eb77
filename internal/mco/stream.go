package mco

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/term"
)

// A style is the parameter of a terminal's graphic rendition.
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

// A screen is what stdout and stderr share: the last line, where progress shows.
type screen struct {
	sync.Mutex
	status  *os.File // Where a progress bar is showing, or nil.
	midLine bool     // The cursor is after other text, which a bar would erase.
}

// A stream is stdout or stderr. It is safe for concurrent use, and moves a progress
// bar out of the way of what is written.
type stream struct {
	file     *os.File
	screen   *screen
	terminal bool
	escapes  bool // It is a terminal that can move its cursor.
	colour   atomic.Bool
	written  atomic.Bool
}

func newStreams(out, err *os.File, getenv func(string) string) (stdout, stderr *stream) {
	shared := new(screen)
	open := func(f *os.File) *stream {
		s := &stream{file: f, screen: shared, terminal: term.IsTerminal(int(f.Fd()))}
		s.escapes = s.terminal && getenv("TERM") != "dumb" && takesEscapes(f)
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
	return s.file.Write(p)
}

func (s *screen) erase() {
	if s.status != nil {
		fmt.Fprint(s.status, eraseLine)
		s.status = nil
	}
}

// lineEnded records a line end that the terminal echoed from the keyboard.
func (s *screen) lineEnded() {
	s.Lock()
	defer s.Unlock()
	s.midLine = false
}

func (s *stream) used() bool { return s.written.Load() }

// paint returns text in a style, if the stream shows colour.
func (s *stream) paint(st style, text string) string {
	if !s.colour.Load() || text == "" {
		return text
	}
	return "\x1b[" + string(st) + "m" + text + "\x1b[0m"
}

// width returns the terminal's columns, or 100 for anything else.
func (s *stream) width() int {
	if s.terminal {
		if columns, _, err := term.GetSize(int(s.file.Fd())); err == nil && columns > 0 {
			return columns
		}
	}
	return 100
}
