// Package watched keeps a value that is derived from files current, with no
// goroutine and no timer: the files are looked at when the value is used.
package watched

import (
	"slices"
	"sync"
	"time"

	"example.org/muster/internal/base/textfile"
)

// Interval is the longest that Get goes without looking at the files.
const Interval = time.Second

// A Value is the result of loading some files. It is safe for concurrent use.
type Value[T any] struct {
	paths []string
	load  func() (T, error)

	mu      sync.Mutex
	stamps  []textfile.Stamp
	checked time.Time
	value   T
	err     error
}

// New returns a Value that calls load on first use, and again whenever one of
// paths has changed. Calls of load never overlap.
func New[T any](load func() (T, error), paths ...string) *Value[T] {
	return &Value[T]{paths: paths, load: load}
}

// Get returns what load last returned. A failed load is tried again on the
// next look even if nothing changed, since its cause may have been passing.
func (v *Value[T]) Get() (T, error) { return v.get(Interval) }

// Fresh is Get, but looks at the files now.
func (v *Value[T]) Fresh() (T, error) { return v.get(0) }

func (v *Value[T]) get(maxAge time.Duration) (T, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	first := v.checked.IsZero()
	if !first && time.Since(v.checked) < maxAge {
		return v.value, v.err
	}
	v.checked = time.Now()
	stamps := make([]textfile.Stamp, len(v.paths))
	for i, path := range v.paths {
		stamps[i] = textfile.Stat(path)
	}
	if first || v.err != nil || !slices.EqualFunc(stamps, v.stamps, textfile.Stamp.Same) {
		v.stamps = stamps
		v.value, v.err = v.load()
	}
	return v.value, v.err
}
