package runner

import (
	"strings"

	"example.org/muster/internal/base/printable"
)

// A Text is lines that can be read a window at a time.
type Text struct {
	snapshot *Snapshot
	chunks   []chunk
	isLive   bool
}

// Result returns the text of a group's result. It is empty if there is no such group.
func (s *Snapshot) Result(group int) Text {
	if group < 1 || group > len(s.groups) {
		return Text{snapshot: s}
	}
	return Text{snapshot: s, chunks: s.groups[group-1].text}
}

// Live returns the live output of some targets, in the order of its arrival.
func (s *Snapshot) Live(targets []Target) Text {
	text := Text{snapshot: s, isLive: true}
	if len(targets) == len(s.targets) {
		text.chunks = s.live
		return text
	}
	isWanted := make([]bool, len(s.targets))
	for _, t := range targets {
		isWanted[t.Index] = true
	}
	for _, c := range s.live {
		if isWanted[c.target] {
			text.chunks = append(text.chunks, c)
		}
	}
	return text
}

// IsEmpty reports whether the text has no line.
func (t Text) IsEmpty() bool { return len(t.chunks) == 0 }

// A Line is one line of a text, with its control characters escaped.
type Line struct {
	// Number counts from 1, over the whole text.
	Number int
	// Node is set for live output.
	Node   string
	Stream Stream
	Text   string
}

// A Window is some consecutive lines of those that match a search.
type Window struct {
	Lines []Line
	// Skipped counts the matching lines before the window, and Total all of them.
	Skipped, Total int
}

// Last is the skip of the window that ends with the last line.
const Last = -1

// Window returns at most limit of the lines that contain search, after skipping some. The lines of
// a node whose name contains it match too.
func (t Text) Window(search string, skip, limit int) (Window, error) {
	search = strings.ToLower(search)
	var w Window
	matches := make([]int32, len(t.chunks))
	for i, c := range t.chunks {
		if search == "" {
			matches[i] = c.lines
		} else if err := t.scan(c, search, func(int, string) { matches[i]++ }); err != nil {
			return w, err
		}
		w.Total += int(matches[i])
	}
	w.Skipped = skip
	if skip < 0 || skip >= w.Total {
		w.Skipped = max(0, w.Total-limit)
	}
	passed, number := 0, 1
	for i, c := range t.chunks {
		if len(w.Lines) == limit {
			break
		}
		if matches[i] == 0 || passed+int(matches[i]) <= w.Skipped {
			passed, number = passed+int(matches[i]), number+int(c.lines)
			continue
		}
		err := t.scan(c, search, func(index int, text string) {
			passed++
			if passed > w.Skipped && len(w.Lines) < limit {
				w.Lines = append(w.Lines, t.line(c, number+index, text))
			}
		})
		if err != nil {
			return w, err
		}
		number += int(c.lines)
	}
	return w, nil
}

// Each calls see with every line.
func (t Text) Each(see func(Line)) error {
	number := 1
	for _, c := range t.chunks {
		err := t.scan(c, "", func(index int, text string) { see(t.line(c, number+index, text)) })
		if err != nil {
			return err
		}
		number += int(c.lines)
	}
	return nil
}

func (t Text) line(c chunk, number int, text string) Line {
	return Line{number, t.node(c), c.stream, printable.Text(text)}
}

func (t Text) node(c chunk) string {
	if t.isLive {
		return t.snapshot.names[c.target]
	}
	return ""
}

// scan calls see with each line of a chunk that matches.
func (t Text) scan(c chunk, search string, see func(index int, text string)) error {
	text, err := t.snapshot.texts.read(c)
	if err != nil {
		return err
	}
	allMatch, index := contains(t.node(c), search), 0
	for line := range strings.Lines(text) {
		if allMatch || contains(line, search) {
			see(index, strings.TrimSuffix(line, "\n"))
		}
		index++
	}
	return nil
}
