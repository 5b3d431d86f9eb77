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

// A lineLabeller prints live output in whole lines, each under the name of its
// node and stream. It is safe for concurrent use.
type lineLabeller struct {
	out     *stream
	mu      sync.Mutex
	partial map[lineSource][]byte
}

type lineSource struct {
	node   string
	stderr bool
}

// longestLine bounds what is held for a node that never ends its line.
const longestLine = 1 << 20

func (a *app) newLineLabeller() *lineLabeller {
	return &lineLabeller{out: a.stdout, partial: map[lineSource][]byte{}}
}

func (l *lineLabeller) write(o client.Output) {
	l.mu.Lock()
	defer l.mu.Unlock()
	source := lineSource{o.Sender, o.Stderr}
	held := append(l.partial[source], o.Data...)
	whole := 0
	if i := bytes.LastIndexByte(o.Data, '\n'); i >= 0 {
		whole = len(held) - len(o.Data) + i + 1
	} else if len(held) > longestLine {
		for whole = len(held) - 1; whole > len(held)-utf8.UTFMax && !utf8.RuneStart(held[whole]); {
			whole--
		}
	}
	if whole > 0 {
		l.print(source, held[:whole])
		held = bytes.Clone(held[whole:])
	}
	l.partial[source] = held
}

// flush prints a node's last lines, if they had no end.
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
