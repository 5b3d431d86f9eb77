package mco

import (
	"bytes"
	"fmt"
	"strings"
	"sync"
	"unicode/utf8"

	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
)

// A lineLabeller prints live output in whole lines, each labelled with its node and stream. It is
// safe for concurrent use.
type lineLabeller struct {
	out     *stream
	warn    func(string)
	mu      sync.Mutex
	partial map[lineSource][]byte
}

type lineSource struct {
	node   string
	stderr bool
}

// maxLineBytes limits how much is buffered for a node that never ends its line.
const maxLineBytes = 1 << 20

func (a *app) newLineLabeller() *lineLabeller {
	return &lineLabeller{out: a.stdout, warn: a.warn, partial: map[lineSource][]byte{}}
}

func (l *lineLabeller) write(o client.Output) {
	if o.AfterGap {
		l.reportLoss(o.Sender, "some lines were lost on their way")
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	source := lineSource{o.Sender, o.Stderr}
	buffered := append(l.partial[source], o.Data...)
	whole := 0
	if i := bytes.LastIndexByte(o.Data, '\n'); i >= 0 {
		whole = len(buffered) - len(o.Data) + i + 1
	} else if len(buffered) > maxLineBytes {
		// Split the line before its last character, which may be incomplete.
		whole = len(buffered) - 1
		for whole > len(buffered)-utf8.UTFMax && !utf8.RuneStart(buffered[whole]) {
			whole--
		}
	}
	if whole > 0 {
		l.print(source, buffered[:whole])
		buffered = bytes.Clone(buffered[whole:])
	}
	l.partial[source] = buffered
}

// finish ends a node's live output, given its result.
func (l *lineLabeller) finish(r client.Result) {
	l.flush(r.Sender)
	if r.OutputCut {
		l.reportLoss(r.Sender, "the rest was past the limit of 64 MiB of live output, or was lost on its way")
	}
}

// reportLoss marks the place where a node's lines are missing. It also warns, because
// nobody may be reading stdout.
func (l *lineLabeller) reportLoss(node, why string) {
	l.flush(node) // The text on the two sides of the gap must not form one line.
	fmt.Fprintln(l.out, l.out.paint(cyan, node), l.out.paint(red, "missing output:"), why)
	l.warn("the output of " + node + " is incomplete: " + why)
}

// flush prints what remains of a node's output, if it did not end with a newline.
func (l *lineLabeller) flush(node string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, source := range []lineSource{{node, false}, {node, true}} {
		l.print(source, l.partial[source])
		delete(l.partial, source)
	}
}

func (l *lineLabeller) print(source lineSource, text []byte) {
	label := l.out.paint(faint, "stdout:")
	if source.stderr {
		label = l.out.paint(yellow, "stderr:")
	}
	label = l.out.paint(cyan, source.node) + " " + label + " "
	var b strings.Builder
	for line := range strings.Lines(string(text)) {
		b.WriteString(label + printable.Line(strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")) + "\n")
	}
	fmt.Fprint(l.out, b.String())
}

// tailed adds the nodes' live output to a view.
func (a *app) tailed(v view) view {
	lines, add := a.newLineLabeller(), v.result
	v.output = lines.write
	v.result = func(r client.Result) {
		lines.finish(r)
		add(r)
	}
	return v
}
