package runner

import (
	"slices"
	"sync"
)

const mostWarnings = 10

// Warnings collects the client's first different warnings for a page. It is safe for concurrent use.
type Warnings struct {
	mu    sync.Mutex
	texts []string
}

// Add is the function for [client.Client.Fork].
func (w *Warnings) Add(text string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.texts) < mostWarnings && !slices.Contains(w.texts, text) {
		w.texts = append(w.texts, text)
	}
}

// All returns the warnings so far.
func (w *Warnings) All() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.texts)
}
