package mco

import (
	"fmt"

	"example.org/muster/internal/base/printable"
)

// warn prints a warning, unless it has already printed the same text. It escapes the text, and may
// be called concurrently.
func (a *app) warn(text string) { a.printWarning(text, true) }

// alert is warn for a warning that is never held back.
func (a *app) alert(text string) { a.printWarning(text, false) }

func (a *app) printWarning(text string, mayHold bool) {
	w := &a.warnings
	w.Lock()
	defer w.Unlock()
	if w.seen[text] {
		return
	}
	if w.seen == nil {
		w.seen = map[string]bool{}
	}
	w.seen[text] = true
	line := a.stderr.paint(yellow, "warning:") + " " + printable.Text(text)
	if w.hold && mayHold {
		w.held = append(w.held, line)
	} else {
		fmt.Fprintln(a.stderr, line)
	}
}

// holdWarnings makes warn collect its warnings. They are printed only if the command fails.
func (a *app) holdWarnings() {
	a.warnings.Lock()
	defer a.warnings.Unlock()
	a.warnings.hold = true
}

// releaseWarnings prints the warnings that are being held.
func (a *app) releaseWarnings() {
	a.warnings.Lock()
	defer a.warnings.Unlock()
	for _, line := range a.warnings.held {
		fmt.Fprintln(a.stderr, line)
	}
	a.warnings.held = nil
}

// dropWarnings discards the warnings that are being held.
func (a *app) dropWarnings() {
	a.warnings.Lock()
	defer a.warnings.Unlock()
	a.warnings.held = nil
}
