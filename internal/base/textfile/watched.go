package textfile

import (
	"slices"
	"sync"
	"time"
)

// WatchInterval is how long [Watched.Get] returns a result before it checks the files
// again.
const WatchInterval = time.Second

// A Watched caches the result of loading some files, and reloads it when they change.
// It is safe for concurrent use.
type Watched[T any] struct {
	paths []string
	load  func() (T, error)

	mu      sync.Mutex
	stamps  []Stamp
	checked time.Time
	value   T
	err     error
}

// Watch returns a Watched that calls load on first use, and again whenever one of
// paths has changed. Calls of load never overlap.
func Watch[T any](load func() (T, error), paths ...string) *Watched[T] {
	return &Watched[T]{paths: paths, load: load}
}

// Get returns what load last returned. A failed load is retried at the next check even
// if no file changed, because the cause may have been temporary.
func (v *Watched[T]) Get() (T, error) { return v.get(WatchInterval) }

// Fresh is like Get, but always checks the files first.
func (v *Watched[T]) Fresh() (T, error) { return v.get(0) }

func (v *Watched[T]) get(maxAge time.Duration) (T, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	first := v.checked.IsZero()
	if !first && time.Since(v.checked) < maxAge {
		return v.value, v.err
	}
	v.checked = time.Now()
	stamps := make([]Stamp, len(v.paths))
	for i, path := range v.paths {
		stamps[i] = Stat(path)
	}
	if first || v.err != nil || !slices.EqualFunc(stamps, v.stamps, Stamp.Same) {
		v.stamps = stamps
		v.value, v.err = v.load()
	}
	return v.value, v.err
}
