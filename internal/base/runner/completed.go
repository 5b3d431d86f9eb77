package runner

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
)

// Completed holds a finished program's output and exit status.
type Completed struct {
	// Stdout and Stderr are the first bytes of each stream, and StdoutSize and
	// StderrSize how many there were in all.
	Stdout, Stderr         []byte
	StdoutSize, StderrSize int64
	// ExitCode is the exit status; after a signal, 128 plus its number; and -1
	// for a program that did not start or could not be ended.
	ExitCode int
	// Signal names the signal that ended the program, such as "TERM", or is "".
	Signal string
}

// Truncated reports whether any output was past the limit.
func (r Completed) Truncated() bool {
	return r.StdoutSize > int64(len(r.Stdout)) || r.StderrSize > int64(len(r.Stderr))
}

// Err returns nil after exit status 0. Otherwise the error says how the program ended,
// and quotes the last lines of stderr or else of stdout.
func (r Completed) Err() error {
	if r.ExitCode == 0 {
		return nil
	}
	if words := cmp.Or(lastLines(r.Stderr), lastLines(r.Stdout)); words != "" {
		return fmt.Errorf("%s: %s", r.Ending(), words)
	}
	return errors.New(r.Ending())
}

// Ending says how the program ended, as in "exited with status 3".
func (r Completed) Ending() string {
	if r.Signal != "" {
		return "was ended by signal " + r.Signal
	}
	return fmt.Sprintf("exited with status %d", r.ExitCode)
}

// lastLines returns the end of the output. It returns only whole lines, because a
// secret that was cut in two would not be masked.
func lastLines(output []byte) string {
	const maxLines, maxBytes = 3, 2000
	lines := strings.FieldsFunc(string(output), func(r rune) bool { return r == '\n' || r == '\r' })
	first, size := len(lines), 0
	for first > 0 && len(lines)-first < maxLines && size+len(lines[first-1]) <= maxBytes {
		first--
		size += len(lines[first])
	}
	return strings.TrimSpace(strings.Join(lines[first:], "; "))
}
