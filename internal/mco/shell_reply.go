package mco

import (
	"cmp"
	"fmt"
)

// A shellReply holds the outputs of the shell agent's run and status actions, or one job in its
// list.
type shellReply struct {
	Stdout, Stderr, Status, Signal string
	Handle, Command, Caller        string
	ExitCode                       *int
	Started                        int64
	Truncated, More                bool
	TimedOut                       bool   `json:"timed_out"`
	StdoutExact                    []byte `json:"stdout_base64"`
	StderrExact                    []byte `json:"stderr_base64"`
	StdoutOffset                   int64  `json:"stdout_offset"`
	StderrOffset                   int64  `json:"stderr_offset"`
}

// streams returns the exact output, which may not be valid text. It is escaped when it is printed.
func (s shellReply) streams() (stdout, stderr string) {
	return cmp.Or(string(s.StdoutExact), s.Stdout), cmp.Or(string(s.StderrExact), s.Stderr)
}

func (s shellReply) text() string {
	stdout, stderr := s.streams()
	text := indented(stdout, "") + indented(stderr, "stderr: ")
	if s.Truncated || s.More {
		text += "(there was more output than this)\n"
	}
	return text
}

// state describes a job in a word or two.
func (s shellReply) state() string {
	switch {
	case s.Status == "failed":
		return "lost its supervisor"
	case s.TimedOut:
		return "timed out"
	case s.Signal != "":
		return "was ended by signal " + s.Signal
	case s.ExitCode != nil:
		return fmt.Sprintf("exited with status %d", *s.ExitCode)
	}
	return s.Status
}
